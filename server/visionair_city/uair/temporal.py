"""The temporal classifier: a linear-chain CRF on a cell's weather, traffic and mobility."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import softmax

from visionair_city.extra import needs_extra
from visionair_city.interpolation.targets import StationContext
from visionair_city.uair.surroundings import LayerKind, Surroundings
from visionair_model.arrays import Floats, Ints

with needs_extra("U-Air"):
    import pycrfsuite

RUN_H = 12
TRAINING = {"c2": 3.0, "max_iterations": 40, "feature.possible_transitions": True}
_BINS = 6
_UNKNOWN = _BINS
_WEATHER = (
    *("temperature_c", "humidity_pct", "pressure_hpa", "precip_mm"),
    *("wind_speed_ms", "wind_east_ms", "wind_north_ms"),
)


def observed(context: StationContext, surroundings: Surroundings, lags_h: Sequence[int]) -> Floats:
    """Return targets × lags × features. The weather is that of the nearest station."""
    hourly, targets, weather = context.hourly, context.targets, context.signals.weather
    nearest = np.where(context.visible, context.distance_km, np.inf).argmin(axis=1)

    def at(hour: Ints) -> Floats:
        return np.column_stack(
            [
                hourly.solar_hours(hour) % 24,
                *(weather[name][hour, nearest] for name in _WEATHER if name in weather),
                *(
                    surroundings.logs(kind, targets.lat, targets.lon, hourly.end_s(hour))
                    for kind in (LayerKind.TRAFFIC, LayerKind.MOBILITY)
                ),
            ]
        )

    return np.stack([at(np.maximum(targets.hour - lag, 0)) for lag in lags_h], axis=1)


@dataclass(frozen=True, eq=False)
class TemporalClassifier:
    edges: Floats
    """Features × the limits between bins."""
    emissions: Floats
    """Features × bins × classes."""
    transitions: Floats
    """From class × to class."""
    possible: Floats
    """A score of 0 for each class that occurred in training, and -inf for the others."""

    @classmethod
    def fit(cls, runs: Floats, labels: Ints, classes: int) -> Self:
        """Train on runs × hours × features, and the class of each of those hours."""
        cuts = np.arange(1, _BINS) / _BINS
        columns = (column[np.isfinite(column)] for column in runs.reshape(-1, runs.shape[-1]).T)
        edges = np.array([np.quantile(known, cuts) if len(known) else cuts for known in columns])
        trainer = pycrfsuite.Trainer(params=TRAINING, verbose=False)
        for run, run_labels in zip(attributes(runs, edges), labels.tolist(), strict=True):
            trainer.append(run, list(map(str, run_labels)))
        with tempfile.TemporaryDirectory() as folder:
            trainer.train(path := str(Path(folder, "crf")))
            tagger = pycrfsuite.Tagger()
            with tagger.open(path):
                weights = tagger.info()

        emissions = np.zeros((len(edges) * (_BINS + 1), classes))
        transitions = np.zeros((classes, classes))
        for table, found in (
            (emissions, weights.state_features),
            (transitions, weights.transitions),
        ):
            for (row, label), weight in found.items():
                table[int(row), int(label)] = weight
        possible = np.where(np.isin(range(classes), labels), 0, -np.inf)
        return cls(edges, emissions.reshape(len(edges), -1, classes), transitions, possible)

    def probabilities(self, runs: Floats) -> Floats:
        """Return runs × hours × classes, each hour's from that hour and the ones before.

        This is the forward pass alone. CRFsuite's own marginals also look ahead, and take one run
        at a time.
        """
        bins = _binned(runs, self.edges)
        scores = sum(table[bins[..., feature]] for feature, table in enumerate(self.emissions))
        shares = softmax(scores + self.possible, axis=-1)
        for hour in range(1, runs.shape[1]):
            shares[:, hour] *= shares[:, hour - 1] @ np.exp(self.transitions)
            shares[:, hour] /= shares[:, hour].sum(axis=1, keepdims=True)
        return np.asarray(shares)


def attributes(runs: Floats, edges: Floats) -> list[list[list[str]]]:
    """Return CRFsuite's input: for each hour of each run, a name for each feature's bin."""
    codes = _binned(runs, edges) + (_BINS + 1) * np.arange(len(edges))
    return list(codes.astype(str).tolist())


def _binned(runs: Floats, edges: Floats) -> Ints:
    return np.where(np.isnan(runs), _UNKNOWN, (runs[..., None] > edges).sum(axis=-1))
