"""Sending alerts through Apprise, which knows e-mail, webhooks and most chat services."""

import time
from collections.abc import Sequence
from datetime import datetime, timedelta

from visionair_client.monitor.alerts import ALERT_VARIABLE, Alert
from visionair_client.monitor.outputs.apprise_process import Message, send
from visionair_model.errors import InputError

_RETRY_S = (2.0, 600.0)
# Older news would mislead, unless its alert still stands.
_WORTH_SENDING = timedelta(days=1)


class Notifier:
    def __init__(self, urls: str, sender: str) -> None:
        """`urls` are Apprise's, with spaces or commas between them. `sender` begins each title."""
        self._sender, self._urls, self._addresses = sender, urls, send(urls, [])
        if not self._addresses:
            raise InputError(f"{ALERT_VARIABLE}: Apprise cannot be run; install VisionAir again")
        for number, address in enumerate(self._addresses, 1):
            if address.service is None:
                raise InputError(
                    f"{ALERT_VARIABLE}: address {number} is not one that Apprise knows"
                )
        self._pause_s, self._due_s = 0.0, 0.0
        self.problem = ""

    def deliver(self, alerts: Sequence[Alert], now: datetime) -> list[Alert]:
        """Returns those that must be tried again. Each target gets them once, and in order."""
        standing = [one for one in {a.subject: a for a in alerts}.values() if one.begins]
        alerts = [one for one in alerts if now - one.at < _WORTH_SENDING or one in standing]
        if not alerts or time.monotonic() < self._due_s:
            return alerts
        send(self._urls, list(map(self._message, alerts)))
        failed = [
            f"address {number} ({address.service})"
            for number, address in enumerate(self._addresses, 1)
            if any(address.digest not in alert.delivered_to for alert in alerts)
        ]
        self.problem = f"an alert did not reach {', '.join(failed)}" if failed else ""
        self._pause_s = min(max(2 * self._pause_s, _RETRY_S[0]), _RETRY_S[1]) if failed else 0
        self._due_s = time.monotonic() + self._pause_s
        everyone = {address.digest for address in self._addresses}
        return [alert for alert in alerts if everyone.difference(alert.delivered_to)]

    def _message(self, alert: Alert) -> Message:
        title = f"{self._sender}: {alert.title}"
        return Message(title, alert.body, alert.begins, alert.delivered_to)
