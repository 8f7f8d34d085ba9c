"""The monitor's log: a line for each frame, and one when a trouble begins, changes or ends."""

import sys
from contextlib import suppress
from datetime import UTC, datetime, tzinfo


class Log:
    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._troubles: dict[str, str] = {}

    def say(self, text: str, when: datetime | None = None) -> None:
        local = (when or datetime.now(UTC)).astimezone(self._zone)
        with suppress(OSError):  # Its file may be on the disk that is full.
            sys.stderr.write(f"{local:%Y-%m-%d %H:%M:%S}  {text}\n")

    def trouble(self, subject: str, text: str, when: datetime | None = None) -> None:
        """Log what is wrong with `subject`, if that has changed. An empty `text` means nothing."""
        if text != self._troubles.get(subject, ""):
            self._troubles[subject] = text
            self.say(f"warning: {text}" if text else f"In order again: {subject}.", when)
