"""The temporal classifier: a linear-chain CRF on a place's weather, traffic and mobility."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.special import softmax

from visionair_city.interpolation.targets import StationContext
from visionair_city.surroundings.layers import LayerKind, Surroundings
from visionair_model.arrays import Floats, Ints
from visionair_model.errors import missing_extra

try:
    import pycrfsuite
except ModuleNotFoundError as error:
    raise missing_extra("U-Air", error.name, "city") from None

TRAINING = {"c2": 3.0, "max_iterations": 40, "feature.possible_transitions": True}
_BINS = 6  # One more bin holds the unknown values.
_WEATHER = (
    *("temperature_c", "humidity_pct", "pressure_hpa", "precip_mm"),
    *("wind_speed_ms", "wind_east_ms", "wind_north_ms"),
)


def temporal_inputs(context: StationContext, sources: Surroundings, lag_h: int) -> Floats:
    """Return targets × features, `lag_h` hours earlier. The weather is the nearest station's."""
    hourly, targets, weather = context.hourly, context.targets, context.series.weather
    hour = np.maximum(targets.hour - lag_h, 0)
    nearest = np.where(context.usable, context.distance_km, np.inf).argmin(axis=1)
    columns = [weather[name][hour, nearest] for name in _WEATHER if name in weather]
    for kind in (LayerKind.TRAFFIC, LayerKind.MOBILITY):
        columns.append(sources.features(kind, targets.lat, targets.lon, hourly.end_s(hour)))
    return np.column_stack([hourly.solar_hours(hour) % 24, *columns])


class TemporalClassifier:
    def __init__(self, runs: Floats, labels: Ints, classes: int) -> None:
        """Train on runs × hours × features, and the class of each of those hours."""
        cuts = np.arange(1, _BINS) / _BINS
        columns = (column[np.isfinite(column)] for column in runs.reshape(-1, runs.shape[-1]).T)
        self._edges = np.array([np.quantile(one, cuts) if len(one) else cuts for one in columns])
        trainer = pycrfsuite.Trainer(params=TRAINING, verbose=False)
        for run, run_labels in zip(self.attributes(runs), labels, strict=True):
            trainer.append(run.astype(str).tolist(), run_labels.astype(str).tolist())
        with tempfile.TemporaryDirectory() as folder:
            trainer.train(path := str(Path(folder, "crf")))
            tagger = pycrfsuite.Tagger()
            with tagger.open(path):
                weights = tagger.info()

        self._emissions = np.zeros((len(self._edges) * (_BINS + 1), classes))
        for (attribute, label), weight in weights.state_features.items():
            self._emissions[int(attribute), int(label)] = weight
        self._emissions[:, ~np.isin(range(classes), labels)] = -np.inf  # These never occurred.
        self._transitions = np.zeros((classes, classes))
        for (earlier, later), weight in weights.transitions.items():
            self._transitions[int(earlier), int(later)] = weight

    def attributes(self, runs: Floats) -> Ints:
        """Replace each feature by the number of its bin. No two features share a number."""
        bins = np.where(np.isnan(runs), _BINS, (runs[..., None] > self._edges).sum(axis=-1))
        return bins + (_BINS + 1) * np.arange(len(self._edges))

    def predict(self, runs: Floats) -> Floats:
        """Return probabilities as runs × hours × classes, each from its hour and earlier ones.

        This is the forward pass alone. CRFsuite's own marginals also look ahead, and take one run
        at a time.
        """
        by_feature = np.moveaxis(self.attributes(runs), -1, 0)
        shares = softmax(sum(self._emissions[attribute] for attribute in by_feature), axis=-1)
        for hour in range(1, runs.shape[1]):
            shares[:, hour] *= shares[:, hour - 1] @ np.exp(self._transitions)
            shares[:, hour] /= shares[:, hour].sum(axis=1, keepdims=True)
        return np.asarray(shares)
