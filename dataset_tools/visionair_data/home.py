"""Where this device keeps its state."""

import os
from pathlib import Path

from platformdirs import user_data_path

CAPTURE_SECRET_FILE = "capture.secret"
"""By this, `dataset capture` knows the frames that this device wrote."""


def device_home() -> Path:
    return Path(os.environ.get("VISIONAIR_HOME") or user_data_path("visionair", appauthor=False))
