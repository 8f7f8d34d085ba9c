"""What a network of some size and mix can expect to learn, and what it has gained."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from visionair_model.model.checkpoint import Checkpoint
from visionair_model.protocol.masking import MIN_HELPERS
from visionair_model.protocol.update import MAX_COHORT, MIN_DEVICES
from visionair_server.deployment.roster import Kind
from visionair_server.deployment.validation import Validation
from visionair_server.rounds.private.budget import Budget
from visionair_server.rounds.private.denoising import trust_in
from visionair_server.rounds.private.queries import due_round
from visionair_server.rounds.public_photos import public_photos
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.settings import Settings

_PHOTOS_COMPARED = 1000
# These are fitted to `benchmarks/deployed.py sizes`, from scratch and from the starter.
_MOST_SHARE_FROM_SCRATCH, _MOST_SHARE_IF_TRAINED, _HALF_SHARE_SIGNAL = 0.67, 0.36, 10
_TRUST_EXPONENT = 0.7


@dataclass(frozen=True)
class Outlook:
    always_on: int
    calling_in: int
    open_cameras: int
    expected_share: float | None
    """Of the gain that exact rounds would give the private devices in a year. Synthetic."""
    contributions_waiting: int
    next_sum_round: int | None
    """None on a server that makes no private queries."""
    moved_by: float
    """How far the published model's evidence is from the first one's, as a share of it."""
    first_rmse: float | None
    rmse: float | None
    """Of the first model and the published one, on the validation table."""
    in_words: list[str]


def expected_share(private_devices: int, helpers: int, first: Checkpoint) -> float:
    """Return the share of exact rounds' gain in log PM2.5, as `benchmarks/deployed.py` found it.

    The noise of n devices adds up to the root of n, unless helpers mask them.
    """
    if private_devices < MIN_DEVICES:
        return 0
    is_masked = helpers >= MIN_HELPERS and private_devices <= MAX_COHORT
    signal = private_devices if is_masked else math.sqrt(private_devices)
    most = _MOST_SHARE_IF_TRAINED if first.seen_inputs.photos else _MOST_SHARE_FROM_SCRATCH
    trust: float = float(trust_in(private_devices)) ** _TRUST_EXPONENT
    return most * trust * signal / (signal + _HALF_SHARE_SIGNAL)


def outlook_of(store: RunStore, settings: Settings, kinds: Counter[Kind]) -> Outlook:
    always_on, calling_in, open_cameras = (kinds[kind] for kind in Kind)
    first, published = store.checkpoint(0), store.latest().checkpoint
    table = Validation.kept_in(store)
    first_rmse, rmse = (table.rmse(one) if table else None for one in (first, published))
    moved_by = _moved_by(first.to_bytes(), published.to_bytes())
    share = next_sum = None
    words = []
    if settings.private:
        private = always_on + calling_in
        share = expected_share(private, always_on + open_cameras, first)
        next_sum = max(due_round(store, Budget.of(settings)), store.rounds_run() + 1)
        words = _expected(share, private, open_cameras, first)
        if share:
            waiting = f"Contributions waiting: {len(store.inbox)}"
            words.append(f"{waiting}; the next private sum is due in round {next_sum}.")
    if published.id == first.id:
        words.append("The model has not changed yet.")
    elif first_rmse is not None:
        words.append(
            f"The RMSE on the validation table has gone from {first_rmse:.1f} to {rmse:.1f} µg/m³."
        )
    else:
        words.append(
            f"So far the rounds have moved the model's readings by {moved_by:.0%}. It takes "
            "--validation to measure how much better they are."
        )
    counts = always_on, calling_in, open_cameras
    return Outlook(*counts, share, len(store.inbox), next_sum, moved_by, first_rmse, rmse, words)


def _expected(share: float, private: int, open_cameras: int, first: Checkpoint) -> list[str]:
    percent, with_helpers = (
        5 * round(20 * one) for one in (share, expected_share(private, MIN_HELPERS, first))
    )
    if percent:
        words = [
            f"In a year, {private} private devices can expect about {percent}% of what they would "
            "gain without noise, judging by rendered cities. Cities differ widely."
        ]
    elif share:
        words = [f"{private} private devices teach the model next to nothing; 30 teach it more."]
    else:
        words = [f"Private learning needs {MIN_DEVICES} private devices, and has {private}."]
    if with_helpers > percent:
        words.append(f"With {MIN_HELPERS} always-on members to mask them, it is {with_helpers}%.")
    if open_cameras:
        return [*words, f"Open cameras, which teach the model in full: {open_cameras}."]
    return [*words, "A camera whose place is public can teach in full: see `server allow-open`."]


@lru_cache(1)
def _moved_by(*checkpoints: bytes) -> float:
    first, published = map(Checkpoint.from_bytes, checkpoints)
    rows = public_photos(first.spec.inputs).examples.inputs
    some = rows[:: len(rows) // _PHOTOS_COMPARED]
    before, after = (one.evidence(some).averaged().log_pm25 for one in (first, published))
    return float(np.expm1(np.mean(np.abs(after - before))))
