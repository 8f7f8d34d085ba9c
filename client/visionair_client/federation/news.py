"""Fetching the server's checkpoint and bulletin, and putting them to use."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from visionair_client.device import BULLETIN_FILE, LIBRARY_FILE, Device
from visionair_client.estimating.predictor import Predictor
from visionair_client.federation.connection import Announcement, Connection, printable
from visionair_client.library.bulletin_lookup import completed, out_of_reach
from visionair_client.membership import Membership
from visionair_data.bulletin.bulletin import Bulletin
from visionair_data.bulletin.staleness import newest_pm25_at, stale_in_words
from visionair_model.errors import InputError, UnavailableError
from visionair_model.estimator.scale import to_log
from visionair_model.model.checkpoint import MAX_BYTES, Checkpoint
from visionair_model.model.network import evidence_of
from visionair_model.progress import Say
from visionair_model.protocol import wire
from visionair_model.storage.files import change_stamps
from visionair_model.storage.private_files import write_privately

OTHER_VERSION = {
    "older": "the server runs an older version of VisionAir; ask its operator to upgrade",
    "newer": "the server runs a newer version of VisionAir; upgrade this device",
}
_DAYS_TO_JUDGE = 5
# A checkpoint is refused if its error in log PM2.5 is higher by this share, plus this much.
_CLEARLY_WORSE, _NEGLIGIBLE = 0.1, 0.02
# For average inputs a model says about 3.4; this is from clean air to far beyond the worst smog.
_BELIEVABLE_LOG_PM25 = (-2, 10)


class News:
    def __init__(self, membership: Membership, connection: Connection, say: Say) -> None:
        self._membership, self._connection, self._say = membership, connection, say
        self._home = membership.home
        self._fetched: dict[str, str] = {}
        self._checkpoint: bytes | None = None
        self._reviewed: object = None
        self._warned: str | None = None
        self.has_labels = False

    def fetch(self, server: Announcement) -> None:
        """Download what has changed, without opening the library: the time would tell its size."""
        downloads = (
            (wire.CHECKPOINT, "the checkpoint", MAX_BYTES),
            (wire.BULLETIN, "the bulletin", wire.MAX_BULLETIN_BYTES),
        )
        for digest, (route, what, most) in zip(server.edition.split(","), downloads, strict=False):
            if digest in (self._fetched.get(route), wire.NO_BULLETIN, ""):
                continue
            if route == wire.CHECKPOINT and server.version_difference:
                continue
            try:
                content = self._connection.download(route, digest, what, most)
                if route == wire.CHECKPOINT:
                    self._checkpoint = content
                else:
                    Bulletin.from_bytes(content)
                    write_privately(self._home / BULLETIN_FILE, content)
            except InputError as error:
                self._say(f"warning: refused a download: {printable(str(error))}")
            self._fetched[route] = digest

    def take_checkpoint(self) -> None:
        """Use the checkpoint that was fetched last, unless it is unfit. The server is not told."""
        if self._checkpoint is None:
            return
        try:
            receive(checkpoint := Checkpoint.from_bytes(self._checkpoint), self._home)
        except UnavailableError:
            raise
        except InputError as error:
            self._say(f"warning: refused a download: {printable(str(error))}")
        else:
            number = printable(str(checkpoint.provenance.round))
            self._say(f"Now using the checkpoint of round {number} ({checkpoint.id}).")
        self._checkpoint = None

    def review_library(self) -> None:
        """Label what the bulletin can, whenever it or the library has changed."""
        stamp = change_stamps(self._home / name for name in (LIBRARY_FILE, BULLETIN_FILE))
        if stamp == self._reviewed:
            return
        with Device(self._home) as device:
            if news := self._stored_bulletin():
                self._label(device, news)
            self.has_labels = _labels_in(device) > 0
        self._reviewed = stamp

    def _label(self, device: Device, news: Bulletin) -> None:
        labelled, max_km = _labels_in(device), self._membership.max_km
        since = datetime.fromtimestamp(news.columns["time"].min(), UTC)
        device.complete(completed(device.entries(since=since), news, max_km))
        if (gained := _labels_in(device) - labelled) > 0:
            self._say(f"The bulletin labelled {gained} photos.")
        why = out_of_reach(device.entries(since=since), news, max_km)
        if not why and (stale := stale_in_words(newest_pm25_at(news))):
            why = f"{stale}; tell the server's operator"
        if why and why != self._warned:
            self._warned = why
            self._say(f"warning: {printable(why)}")

    def _stored_bulletin(self) -> Bulletin | None:
        """Return the stored bulletin. A damaged one is deleted, so that it is fetched again."""
        path = self._home / BULLETIN_FILE
        try:
            return Bulletin.from_bytes(path.read_bytes()) if path.exists() else None
        except InputError:
            path.unlink()
            self._fetched.pop(wire.BULLETIN, None)
            return None


def receive(checkpoint: Checkpoint, home: Path) -> None:
    """Put a checkpoint to use on this device. Raises InputError if it is unfit."""
    spec = checkpoint.spec
    with np.errstate(all="ignore"):
        average = np.zeros((1, len(spec.inputs)))
        typical = evidence_of(spec, checkpoint.weights, average).log_pm25.mean()
    if not _BELIEVABLE_LOG_PM25[0] < typical < _BELIEVABLE_LOG_PM25[1]:
        raise InputError("the checkpoint gives absurd estimates; tell the server's operator")
    with Device(home) as device:
        if device.shared_model().to_bytes() == checkpoint.to_bytes():
            return
        if _is_clearly_worse(checkpoint, device):
            raise InputError(
                "the checkpoint does clearly worse on this device's labelled days, so the "
                "earlier one stays in use"
            )
        device.receive(checkpoint)


def _is_clearly_worse(checkpoint: Checkpoint, device: Device) -> bool:
    """Return whether its held-out error is over 10% above that of the model in use."""

    def error(model: Checkpoint) -> float:
        own = device.examples(model.spec.inputs)
        if len(np.unique(own.day)) < _DAYS_TO_JUDGE:
            return 0
        errors = np.abs(to_log(Predictor(model, own).held_out().pm25) - own.log_pm25)
        return float(np.average(errors, weights=own.weight))

    return error(checkpoint) > (1 + _CLEARLY_WORSE) * error(device.shared_model()) + _NEGLIGIBLE


def _labels_in(device: Device) -> int:
    return sum(view.labels for view in device.summary().views)
