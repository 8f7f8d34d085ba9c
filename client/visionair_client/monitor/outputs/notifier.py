"""Sending alerts through Apprise, which knows e-mail, webhooks and most chat services."""

import os
import time
from collections.abc import Sequence
from datetime import datetime, timedelta

from visionair_client.monitor.alerts import Alert
from visionair_client.monitor.outputs.apprise_process import Message, send
from visionair_model.errors import InputError

ALERT_VARIABLE = "VISIONAIR_ALERT_URLS"
_RETRY_S = (2.0, 600.0)
# Older news would mislead, unless its alert still stands.
_WORTH_SENDING = timedelta(days=1)


class Notifier:
    def __init__(self, urls: str, sender: str) -> None:
        """Check Apprise's `urls`, which spaces or commas separate. `sender` begins each title."""
        self._sender, self._urls, self._addresses = sender, urls, send(urls, [])
        if not self._addresses:
            raise InputError(f"{ALERT_VARIABLE}: Apprise cannot be run; install VisionAir again")
        for number, service in enumerate(self._addresses.values(), 1):
            if service is None:
                raise InputError(f"{ALERT_VARIABLE}: Apprise does not know address {number}")
        self._pause_s, self._due_s, self.problem = 0.0, 0.0, ""

    def deliver(self, alerts: Sequence[Alert], now: datetime) -> list[Alert]:
        """Send the alerts to each target once and in order, and return those to try again."""
        standing = [one for one in {a.subject: a for a in alerts}.values() if one.begins]
        alerts = [one for one in alerts if now - one.at < _WORTH_SENDING or one in standing]
        if not alerts or time.monotonic() < self._due_s:
            return alerts
        messages = [
            Message(f"{self._sender}: {one.title}", one.body, one.begins, one.delivered_to)
            for one in alerts
        ]
        send(self._urls, messages)
        failed = [
            f"address {number} ({service})"
            for number, (digest, service) in enumerate(self._addresses.items(), 1)
            if any(digest not in alert.delivered_to for alert in alerts)
        ]
        self.problem = f"an alert did not reach {', '.join(failed)}" if failed else ""
        self._pause_s = min(max(2 * self._pause_s, _RETRY_S[0]), _RETRY_S[1]) if failed else 0
        self._due_s = time.monotonic() + self._pause_s
        return [alert for alert in alerts if self._addresses.keys() - alert.delivered_to]


def notifier_from_environment(sender: str) -> Notifier | None:
    urls = os.environ.get(ALERT_VARIABLE, "").strip()
    return Notifier(urls, sender) if urls else None
