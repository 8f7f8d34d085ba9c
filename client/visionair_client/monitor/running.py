"""Running a monitor: its page, its outputs and its loop."""

import secrets
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from visionair_client.device import Device
from visionair_client.monitor.feeds import Tick
from visionair_client.monitor.history import History
from visionair_client.monitor.log import Log
from visionair_client.monitor.monitor import Monitor
from visionair_client.monitor.outputs.mqtt import ID_FILE, PUBLISH_EVERY_S, MqttPublisher
from visionair_client.monitor.outputs.notifier import Notifier
from visionair_client.monitor.page.content import PageContent
from visionair_client.monitor.page.site import neighbourhood_page
from visionair_client.monitor.page.static_site import StaticSite
from visionair_client.monitor.place import Place
from visionair_client.monitor.readings import ReadingSource
from visionair_client.monitor.report import Playing
from visionair_client.monitor.settings import Settings
from visionair_model.storage.database import PASSING_ERRORS
from visionair_model.storage.private_files import held, write_privately
from visionair_web.access import Access
from visionair_web.serving import serving

LOCK_FILE = "monitor.lock"
_CHECK_EVERY_S = 5
_HISTORY_PATIENCE = timedelta(minutes=15)


@dataclass(frozen=True)
class Setup:
    home: Path
    settings: Settings
    place: Place
    sources: list[ReadingSource] = field(default_factory=list)
    playing: Playing | None = None
    mqtt_url: str | None = field(default=None, repr=False)
    notifier: Notifier | None = None


class Running:
    def __init__(self, setup: Setup, log: Log, stack: ExitStack) -> None:
        settings, self._log, self._notifier = setup.settings, log, setup.notifier
        history = History(
            setup.home, setup.place.is_daylight, shows_readings=settings.publishes_readings
        )
        stack.enter_context(closing(history))
        device = stack.enter_context(Device(setup.home))
        self.monitor = monitor = Monitor(
            settings, setup.place, device, history, setup.sources, log, setup.playing
        )
        self._content = PageContent(monitor)
        self._site = settings.static_site and StaticSite(settings.static_site, self._content)
        self._broker: MqttPublisher | None = None
        if setup.mqtt_url:
            self._broker = MqttPublisher(
                setup.mqtt_url,
                setup.playing or _monitor_id(setup.home, history),
                settings.name + f" ({setup.playing})" * bool(setup.playing),
                lambda: monitor.report,
                partial(log.trouble, "MQTT"),
            )
        access = Access(settings.host, settings.port, public=settings.is_public)
        page = neighbourhood_page(self._content, access, partial(log.trouble, "the page"))
        self.link = stack.enter_context(serving(page, access))
        if self._broker:
            stack.enter_context(self._broker)
        self._published: object = None
        self._published_s, self._publishing = 0.0, threading.Lock()
        if not setup.playing:
            stack.callback(self._say_that_it_has_stopped)
        stack.enter_context(self._publishing_while_steps_stall())

    def follow(self, feed: Iterable[Tick]) -> None:
        for tick in feed:
            self.take(tick)
        self._content.read_again()
        self.publish(at_once=True)

    def take(self, tick: Tick) -> None:
        alerts, notifier, trouble = self.monitor.alerts, self._notifier, ""
        try:
            self.monitor.step(tick)
        except PASSING_ERRORS as error:
            trouble = f"It cannot be read, so the air is not watched: {error}."
            self.monitor.withdraw_report()
        self._log.trouble("the history", trouble and f"the history: {trouble}")
        alerts.watch_trouble("history", trouble, tick.now, _HISTORY_PATIENCE)
        self.publish()
        if alerts.unsent:
            alerts.unsent = notifier.deliver(alerts.unsent, tick.now) if notifier else []
            self.monitor.save()
            self._log.trouble("alerts", notifier.problem if notifier else "")

    def publish(self, *, at_once: bool = False) -> None:
        """Gives the broker and the static site the report, if it has changed or they are due."""
        with self._publishing:
            if (report := self.monitor.report) is None:
                return
            ticking: Any = {"updated_at": True, "valid_until": True, "last": {"age_s"}}
            gist = report.model_dump(exclude=ticking), bool(self.monitor.picture)
            is_due = time.monotonic() > self._published_s + PUBLISH_EVERY_S
            if is_news := gist != self._published or is_due:
                self._published, self._published_s = gist, time.monotonic()
                if self._broker:
                    self._broker.publish()
            if self._site:
                self._site.update(has_changed=is_news, at_once=at_once)
                self._log.trouble("--static-site", self._site.problem)

    def _say_that_it_has_stopped(self) -> None:
        self.monitor.withdraw_report()
        self.publish(at_once=True)

    @contextmanager
    def _publishing_while_steps_stall(self) -> Iterator[None]:
        def keep_publishing() -> None:
            while not stopped.wait(_CHECK_EVERY_S):
                self.publish()

        stopped = threading.Event()
        (thread := threading.Thread(target=keep_publishing, daemon=True)).start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()


def _monitor_id(home: Path, history: History) -> str:
    """Kept apart from the history, so that Home Assistant still knows it if that is deleted."""
    if not (file := home / ID_FILE).exists():
        monitor_id = history.note("id") or secrets.token_hex(4)  # The note is release 0.2.0's.
        write_privately(file, monitor_id.encode())
        history.keep_note("id", "")
    return file.read_text("utf-8").strip()


@contextmanager
def running(setup: Setup, log: Log) -> Iterator[Running]:
    """The page is served while the block runs."""
    setup.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    twice = f"{setup.home}: a monitor is already running for this device; stop that first"
    with ExitStack() as stack:
        stack.enter_context(held(setup.home / LOCK_FILE, twice))
        yield Running(setup, log, stack)
