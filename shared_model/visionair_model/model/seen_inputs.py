"""Which inputs a model has seen, from histograms of those that it was trained on.

Only whoever holds all the photos counts them, in central training or a simulation: a real device's
counts could be matched with public records, and never leave it.
"""

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.model.inputs import LIMIT, Inputs, without
from visionair_model.model.network import in_use

INPUT_EDGES = np.linspace(-LIMIT, LIMIT, 33)
"""The edges of the bins in a scaled input's histogram."""
# An input counts as learned if this share of the photos had it, within these numbers of rows.
_SHARE_SEEN = 0.05
_ROWS_SEEN = (3, 200)


def no_counts(inputs: Inputs) -> Floats:
    """Return empty histograms, as inputs x bins."""
    return np.zeros((len(inputs), len(INPUT_EDGES) - 1), np.float32)


def bin_of(values: Floats) -> Ints:
    return INPUT_EDGES[1:-1].searchsorted(values, side="right")


def quantile(counts: Floats, share: float) -> Floats:
    """Return a quantile of each input, taking the rows in a bin to be spread evenly over it."""
    below = np.cumsum(counts, axis=-1) - counts
    wanted = share * counts.sum(axis=-1, keepdims=True)
    passed = np.clip((wanted - below) / np.maximum(counts, 1e-9), 0, 1)
    return np.asarray(INPUT_EDGES[0] + passed @ np.diff(INPUT_EDGES))


class SeenInputs:
    def __init__(self, inputs: Inputs, counts: Floats) -> None:
        rows = counts.sum(axis=1)
        self.photos = float(rows.max())
        too_seldom = rows < np.clip(_SHARE_SEEN * self.photos, *_ROWS_SEEN)
        self.unlearned = too_seldom & ~too_seldom.all()
        """The inputs that the model has met too seldom to learn, and so must not be shown."""
        self._low, self._high = quantile(counts, 0.005), quantile(counts, 0.995)
        # Thicker haze than any in training is what a model must still report.
        self._unjudged = too_seldom | inputs.in_blocks("view", "clouds", "past")
        self._inputs = inputs

    def novelty(self, rows: Floats, is_calibrated: Mask) -> Floats:
        """Return how far each row lies outside the central 99% of the inputs seen in training.

        It is 0 inside that range, and 1 from a whole range away. The unusual look of a calibrated
        view does not count, because its labels have corrected for it.
        """
        corrected = is_calibrated[:, None] & self._inputs.in_blocks("usual")
        shown = without(in_use(self._inputs, rows), corrected | self._unjudged)
        low, high = self._low, self._high
        spans = np.fmax(np.maximum(low - shown, shown - high), 0) / (high - low + 0.5)
        return np.asarray(np.minimum(np.linalg.norm(spans, axis=1), 1), np.float32)
