"""Co-training: each classifier labels the cells that it is surest of, and both learn again."""

from collections.abc import Callable

import numpy as np

from visionair_city.interpolation.model import MapSettings
from visionair_city.interpolation.targets import StationContext, Targets
from visionair_city.stations.geometry import KM_PER_DEGREE
from visionair_city.stations.series import to_pm25
from visionair_city.uair import CO_TRAINED
from visionair_city.uair.spatial import SpatialClassifier, spatial_inputs
from visionair_city.uair.temporal import TemporalClassifier, temporal_inputs
from visionair_model.arrays import Floats, Ints, Mask

_RUN_H = 12  # A run is this many consecutive hours at one place.
MIN_EXAMPLES = 8 * _RUN_H
_MAX_RUNS = 600
_ROUNDS = 2
_SHARE_LABELLED_PER_ROUND = 0.05
_SCATTER_KM = 5.0
_UNLABELLED = -1


def choose_runs(known: Mask, rng: np.random.Generator) -> tuple[Ints, ...]:
    """Return the hours and stations of up to a third of the complete runs, sorted by hour."""
    runs = known[: len(known) // _RUN_H * _RUN_H].reshape(-1, _RUN_H, known.shape[1]).all(axis=1)
    run, station = np.nonzero(runs)
    chosen = rng.permutation(len(run))[: min(_MAX_RUNS, len(run) // 3)]
    taken = np.zeros_like(runs)
    taken[run[chosen], station[chosen]] = True
    return np.nonzero(np.repeat(taken, _RUN_H, axis=0))


class UAir:
    def __init__(
        self,
        examples: Targets,
        context_of: Callable[[Targets], StationContext],
        settings: MapSettings,
        rng: np.random.Generator,
    ) -> None:
        """Train on left-out stations in the hours of `choose_runs`."""
        self._settings, classes, sources = settings, settings.classes, settings.surroundings
        by_run = np.lexsort((examples.hour, examples.without)).reshape(-1, _RUN_H)
        at_stations = context_of(examples)
        values = at_stations.series.sqrt_pm25[examples.hour, examples.without][by_run]
        labels = classes.classify(to_pm25(values))
        counts = np.bincount(labels.ravel(), minlength=len(classes)).clip(1)
        self._class_means = np.bincount(labels.ravel(), values.ravel(), len(classes)) / counts

        # Each labelled run gets an unlabelled one at a place nearby, in the same hours.
        north, east = np.zeros((2, len(examples)))
        scatter_deg = _SCATTER_KM / KM_PER_DEGREE
        north[by_run], east[by_run] = rng.normal(0, scatter_deg, (2, len(by_run), 1))
        east /= np.cos(np.radians(examples.lat))
        nearby = context_of(Targets(examples.hour, examples.lat + north, examples.lon + east))
        both = (at_stations, nearby)
        in_space = np.concatenate([spatial_inputs(each, classes, sources)[by_run] for each in both])
        in_time = np.concatenate([temporal_inputs(each, sources, 0)[by_run] for each in both])
        labels = np.r_[labels, np.full(labels.shape, _UNLABELLED)]

        self._spatial = SpatialClassifier(len(classes))
        for rounds_done in range(_ROUNDS + 1):
            known = labels[:, 0] != _UNLABELLED
            inputs = in_space[known].reshape(-1, *in_space.shape[2:])
            self._spatial.learn(inputs, labels[known].ravel(), 4 if rounds_done else 12, rng)
            self._temporal = TemporalClassifier(in_time[known], labels[known], len(classes))
            if rounds_done == _ROUNDS:
                break
            for shares in self._temporal.predict(in_time), self._spatial.predict(in_space):
                confidence = (labels[:, 0] == _UNLABELLED) * shares.max(axis=2).mean(axis=1)
                surest = np.argsort(-confidence)[: 1 + int(_SHARE_LABELLED_PER_ROUND * len(by_run))]
                labels[surest] = shares[surest].argmax(axis=2)

    def probabilities(self, context: StationContext) -> dict[str, Floats]:
        """Return targets × classes from each classifier, and from their product: U-Air's answer."""
        classes, sources = self._settings.classes, self._settings.surroundings
        spatial = self._spatial.predict(spatial_inputs(context, classes, sources))
        run = [temporal_inputs(context, sources, lag) for lag in reversed(range(_RUN_H))]
        temporal = self._temporal.predict(np.stack(run, axis=1))[:, -1]
        product = spatial * (temporal + 1e-6)
        product /= product.sum(axis=1, keepdims=True)
        return {"spatial": spatial, "temporal": temporal, CO_TRAINED: product}

    def features(self, context: StationContext) -> Floats:
        """Return the value that each classifier implies, minus the kriged one."""
        implied = [shares @ self._class_means for shares in self.probabilities(context).values()]
        return np.asarray(np.column_stack(implied) - context.kriged.estimate[:, None])
