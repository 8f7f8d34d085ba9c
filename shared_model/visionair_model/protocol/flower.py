"""Flower, with its telemetry, update check and run-time installs off. Import it from here only."""

import logging
import os

os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1",
)

from flwr.app import (
    Array,
    ArrayRecord,
    ConfigRecord,
    Context,
    Error,
    Message,
    MetricRecord,
    RecordDict,
)
from flwr.app.exception import AppExitException
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import Mod
from flwr.common.serde import recorddict_to_proto
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp import strategy as stock
from flwr.supercore import telemetry
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

# Flower reads the switch once, and a researcher's script may have imported it before us.
telemetry.FLWR_TELEMETRY_ENABLED = "0"
logging.getLogger("flwr").setLevel(logging.ERROR)
