"""Changing the library from the page. Tuning needs TensorFlow, so it runs in a child process."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from visionair_client.device import Device
from visionair_client.training.learning import DAYS_TO_PERSONALISE


class Editor:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._one_change_at_a_time = threading.Lock()
        self._tuning: subprocess.Popen[bytes] | None = None

    @contextmanager
    def changing(self) -> Iterator[Device]:
        with self._one_change_at_a_time, Device(self._home, personalises=False) as device:
            # Or it could finish later, with a model that learned from a photo deleted now.
            self.stop_tuning()
            try:
                yield device
            finally:
                if len(set(device.examples().day)) >= DAYS_TO_PERSONALISE:
                    command = [sys.executable, "-P", "-m", __name__, str(self._home)]
                    self._tuning = subprocess.Popen(command)

    def stop_tuning(self) -> None:
        """Safe at any moment: the shared model answers until a tuned one is stored."""
        if self._tuning:
            self._tuning.kill()
            self._tuning.wait()


if __name__ == "__main__":
    from contextlib import suppress

    with suppress(KeyboardInterrupt), Device(Path(sys.argv[1])) as tuned:
        tuned.personalise()
