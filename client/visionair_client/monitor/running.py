"""Running a monitor together with its outputs: the page, a static site, MQTT and alerts."""

import os
import secrets
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from visionair_client.device import Device
from visionair_client.monitor.feeds import Tick
from visionair_client.monitor.monitor import Monitor
from visionair_client.monitor.outputs import mqtt
from visionair_client.monitor.outputs.notifier import notifier_from_environment
from visionair_client.monitor.page.content import PageContent
from visionair_client.monitor.page.site import monitor_page
from visionair_client.monitor.page.static_site import StaticSite
from visionair_client.monitor.readings import ReadingSource
from visionair_client.monitor.report import Playing
from visionair_client.monitor.settings import MonitorSettings
from visionair_client.monitor_files import ID_FILE
from visionair_model.storage.database import PASSING_ERRORS
from visionair_model.storage.private_files import held, write_privately
from visionair_web.access import Access
from visionair_web.serving import serving

_CHECK_EVERY_S = 5
_HISTORY_PATIENCE = timedelta(minutes=15)
_ALWAYS_CHANGING: Any = {"updated_at": True, "valid_until": True, "last": {"age_s"}}


class RunningMonitor:
    """A monitor whose page is served at `link` until it is closed."""

    def __init__(
        self,
        home: Path,
        settings: MonitorSettings,
        sources: Sequence[ReadingSource] = (),
        playing: Playing | None = None,
        *,
        sends: bool = False,
    ) -> None:
        """Start it. If it `sends`, it uses the alert addresses and broker in the environment."""
        name = f"{settings.name} ({playing})" if playing else settings.name
        self._notifier = notifier_from_environment(name) if sends else None
        self._broker: mqtt.MqttPublisher | None = None
        self._published: object = None
        self._published_s, self._publishing = 0.0, threading.Lock()
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        twice = f"{home}: a monitor is already running for this device; stop that first"
        with ExitStack() as stack:
            stack.enter_context(held(home / "monitor.lock", twice))
            device = stack.enter_context(Device(home))
            self.monitor = monitor = Monitor(home, settings, device, sources, playing)
            stack.enter_context(closing(monitor.history))
            content, warn = PageContent(monitor), monitor.log.trouble
            self._site = settings.static_site and StaticSite(settings.static_site, content)
            if sends and (url := os.environ.get(mqtt.VARIABLE, "").strip()):
                monitor_id = playing or self._lasting_id(home)
                self._broker = mqtt.MqttPublisher(
                    url, monitor_id, name, lambda: monitor.report, partial(warn, "MQTT")
                )
            access = Access(settings.host, settings.port, public=settings.is_public)
            page = monitor_page(content, access, partial(warn, "the page"))
            self.link = stack.enter_context(serving(page, access))
            if self._broker:
                stack.enter_context(self._broker)
            if not playing:
                stack.callback(self._publish_that_it_has_stopped)
            self._stopped = threading.Event()
            (publisher := threading.Thread(target=self._keep_publishing, daemon=True)).start()
            stack.callback(publisher.join)
            stack.callback(self._stopped.set)
            self.close = stack.pop_all().close

    def follow(self, feed: Iterable[Tick]) -> None:
        for tick in feed:
            self.take(tick)
        self.publish(at_once=True)

    def take(self, tick: Tick) -> None:
        """Take one step of the monitor, publish its report, and send its alerts."""
        monitor, alerts, notifier, trouble = self.monitor, self.monitor.alerts, self._notifier, ""
        try:
            monitor.step(tick)
        except PASSING_ERRORS as error:
            trouble = f"It cannot be read, so the air is not watched: {error}."
            monitor.withdraw_report()
        monitor.log.trouble("the history", trouble and f"the history: {trouble}")
        alerts.watch_trouble("history", trouble, tick.now, _HISTORY_PATIENCE)
        self.publish()
        if alerts.unsent:
            alerts.unsent = notifier.deliver(alerts.unsent, tick.now) if notifier else []
            monitor.save()
            monitor.log.trouble("alerts", notifier.problem if notifier else "")

    def publish(self, *, at_once: bool = False) -> None:
        """Give the broker and the static site the report, if it has changed or they are due."""
        with self._publishing:
            if (report := self.monitor.report) is None:
                return
            gist = report.model_dump(exclude=_ALWAYS_CHANGING), bool(self.monitor.picture)
            is_due = time.monotonic() > self._published_s + mqtt.PUBLISH_EVERY_S
            if is_news := gist != self._published or is_due:
                self._published, self._published_s = gist, time.monotonic()
                if self._broker:
                    self._broker.publish()
            if self._site:
                self._site.update(has_changed=is_news, at_once=at_once)
                self.monitor.log.trouble("--static-site", self._site.problem)

    def _keep_publishing(self) -> None:
        """Publish from another thread, so that a report also expires while the steps stall."""
        while not self._stopped.wait(_CHECK_EVERY_S):
            self.publish()

    def _publish_that_it_has_stopped(self) -> None:
        self.monitor.withdraw_report()
        self.publish(at_once=True)

    def _lasting_id(self, home: Path) -> str:
        """Return the id for MQTT. It has its own file, and so outlasts a deleted history."""
        if not (file := home / ID_FILE).exists():
            stored_by_release_2 = self.monitor.history.note("id")
            write_privately(file, (stored_by_release_2 or secrets.token_hex(4)).encode())
            self.monitor.history.keep_note("id", "")
        return file.read_text("utf-8").strip()
