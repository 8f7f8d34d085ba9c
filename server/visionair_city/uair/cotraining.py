"""Co-training: each classifier labels the cells that it is surest of, and both learn again."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from visionair_city.interpolation.targets import StationContext, Targets
from visionair_city.stations.aqi_classes import AqiClasses
from visionair_city.stations.geometry import KM_PER_DEGREE
from visionair_city.stations.signals import to_pm25
from visionair_city.uair.spatial import SpatialClassifier, pairings
from visionair_city.uair.surroundings import Surroundings
from visionair_city.uair.temporal import RUN_H, TemporalClassifier, observed
from visionair_model.arrays import Floats, Ints, Mask

CO_TRAINED = "co-trained"
_MAX_RUNS = 600
_MIN_RUNS = 8
_ROUNDS = 2
_SHARE_PER_ROUND = 0.05
_SCATTER_KM = 5.0


def labelled_runs(known: Mask, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Return the hours and stations of up to a third of the unbroken runs, sorted by hour."""
    blocks = known[: len(known) // RUN_H * RUN_H].reshape(-1, RUN_H, known.shape[1]).all(axis=1)
    block, station = np.nonzero(blocks)
    chosen = rng.permutation(len(block))[: min(_MAX_RUNS, len(block) // 3)]
    taken = np.zeros_like(blocks)
    taken[block[chosen], station[chosen]] = True
    hour, station = np.nonzero(np.repeat(taken, RUN_H, axis=0))
    return hour, station


@dataclass(frozen=True, eq=False)
class UAir:
    classes: AqiClasses
    surroundings: Surroundings
    class_levels: Floats
    spatial: SpatialClassifier
    temporal: TemporalClassifier

    @classmethod
    def fit(
        cls,
        runs: StationContext,
        classes: AqiClasses,
        surroundings: Surroundings,
        rng: np.random.Generator,
    ) -> Self | None:
        """Train on the hours of `labelled_runs`, or return None if they are too few."""
        stations = runs.targets
        if len(stations) < _MIN_RUNS * RUN_H:
            return None
        by_run = np.lexsort((stations.hour, stations.without)).reshape(-1, RUN_H)
        levels = runs.signals.level[stations.hour, stations.without][by_run]
        labels = classes.of(to_pm25(levels))
        counts = np.bincount(labels.ravel(), minlength=len(classes))
        class_levels = np.bincount(labels.ravel(), levels.ravel(), len(classes)) / counts.clip(1)

        # The unlabelled cells lie around the labelled ones, in the same hours.
        north, east = np.zeros((2, len(stations)))
        north[by_run], east[by_run] = rng.normal(
            0, _SCATTER_KM / KM_PER_DEGREE, (2, len(by_run), 1)
        )
        east /= np.cos(np.radians(stations.lat))
        cells = Targets.at(stations.hour, stations.lat + north, stations.lon + east)
        both = (runs, replace(runs, targets=cells))
        paired = np.concatenate([pairings(o, classes, surroundings)[by_run] for o in both])
        seen = np.concatenate([observed(o, surroundings, [0])[by_run, 0] for o in both])
        labels = np.r_[labels, np.full(labels.shape, -1)]

        spatial = SpatialClassifier(len(classes))
        for rounds_done in range(_ROUNDS + 1):
            known = labels[:, 0] >= 0
            inputs = paired[known].reshape(-1, *paired.shape[2:])
            spatial.learn(inputs, labels[known].ravel(), 4 if rounds_done else 12, rng)
            temporal = TemporalClassifier.fit(seen[known], labels[known], len(classes))
            if rounds_done < _ROUNDS:
                for shares in (temporal.probabilities(seen), spatial.probabilities(paired)):
                    sureness = np.where(labels[:, 0] < 0, shares.max(axis=2).mean(axis=1), 0)
                    surest = np.argsort(-sureness)[: 1 + int(_SHARE_PER_ROUND * len(by_run))]
                    labels[surest] = shares[surest].argmax(axis=2)
        return cls(classes, surroundings, class_levels, spatial, temporal)

    def probabilities(self, context: StationContext) -> dict[str, Floats]:
        """Return targets × classes from each classifier, and from their product: U-Air's answer."""
        spatial = self.spatial.probabilities(pairings(context, self.classes, self.surroundings))
        runs = observed(context, self.surroundings, range(RUN_H - 1, -1, -1))
        temporal = self.temporal.probabilities(runs)[:, -1]
        both = spatial * (temporal + 1e-6)
        both /= both.sum(axis=1, keepdims=True)
        return {"spatial": spatial, "temporal": temporal, CO_TRAINED: both}

    def features(self, context: StationContext) -> Floats:
        """Return the level that each classifier implies, less the kriged one."""
        implied = [shares @ self.class_levels for shares in self.probabilities(context).values()]
        return np.column_stack(implied) - context.kriged[:, None]
