"""The spatial classifier: a network that sees a few stations, and how far and how alike each is."""

from itertools import combinations

import numpy as np
from sklearn.neural_network import MLPClassifier

from visionair_city.interpolation.targets import StationContext
from visionair_city.stations.aqi_classes import AqiClasses
from visionair_city.stations.signals import SET_ASIDE, to_pm25
from visionair_city.uair.surroundings import LayerKind, Surroundings
from visionair_model.arrays import Floats, Ints

# The paper draws stations at random. Every three of the nearest five is the same idea, without the
# answer depending on chance or on stations 100 km away.
_DRAWS = np.array(list(combinations(range(5), 3)))


def pairings(context: StationContext, classes: AqiClasses, surroundings: Surroundings) -> Floats:
    """Return the classifier's inputs for each draw of stations, as targets × draws × inputs."""
    hourly, targets = context.hourly, context.targets
    doubted = context.now(context.signals.doubt) >= SET_ASIDE
    by_distance = np.argsort(np.where(context.visible, context.distance_km + 1e3 * doubted, np.inf))
    rank = np.arange(_DRAWS.max() + 1) % context.visible.sum(axis=1, keepdims=True)
    station = np.take_along_axis(by_distance, rank, axis=1)
    seen = classes.of(to_pm25(np.take_along_axis(context.levels, station, axis=1)))
    inputs = [
        np.eye(len(classes))[seen],
        np.log1p(np.take_along_axis(context.distance_km, station, axis=1)) - 2.5,
    ]
    for kind in (LayerKind.PLACES, LayerKind.ROADS):
        if kind not in surroundings.kinds:
            continue
        own, theirs = (
            _standardised(surroundings.logs(kind, lat, lon, np.zeros(len(lat), int)))
            for lat, lon in ((targets.lat, targets.lon), (hourly.lat, hourly.lon))
        )
        inputs.append(np.einsum("tf,tsf->ts", own, theirs[station]))  # Pearson's correlation
    return np.dstack(inputs).astype(np.float32)[:, _DRAWS].reshape(len(targets), len(_DRAWS), -1)


class SpatialClassifier:
    def __init__(self, classes: int) -> None:
        self._classes = np.arange(classes)
        self._network = MLPClassifier(32, learning_rate_init=0.01, alpha=0.01, random_state=0)

    def learn(self, inputs: Floats, labels: Ints, epochs: int, rng: np.random.Generator) -> None:
        """Carry on from what was learned before, with one draw for each target in each epoch."""
        for _ in range(epochs):
            drawn = inputs[np.arange(len(inputs)), rng.integers(len(_DRAWS), size=len(inputs))]
            self._network.batch_size = min(200, len(inputs))
            self._network.partial_fit(drawn, labels, classes=self._classes)

    def probabilities(self, inputs: Floats) -> Floats:
        shares = self._network.predict_proba(inputs.reshape(-1, inputs.shape[-1]))
        return np.asarray(shares.reshape(*inputs.shape[:-1], -1).mean(axis=-2))


def _standardised(features: Floats) -> Floats:
    centred = np.nan_to_num(features - features.mean(axis=1, keepdims=True))
    return np.asarray(centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9))
