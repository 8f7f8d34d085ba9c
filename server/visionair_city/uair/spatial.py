"""The spatial classifier: a network that sees three stations, and how far and how alike each is."""

from itertools import combinations

import numpy as np
from sklearn.neural_network import MLPClassifier

from visionair_city.interpolation.targets import StationContext
from visionair_city.stations.aqi_classes import AqiClasses
from visionair_city.stations.series import to_pm25
from visionair_city.surroundings.layers import LayerKind, Surroundings
from visionair_model.arrays import Floats, Ints

# The paper draws stations at random. Taking every three of the nearest five is the same idea, but
# the answer then depends neither on chance nor on stations 100 km away.
_NEAREST = 5
_TRIPLES = np.array(list(combinations(range(_NEAREST), 3)))


def spatial_inputs(context: StationContext, classes: AqiClasses, sources: Surroundings) -> Floats:
    """Return the classifier's inputs, as targets × triples of stations × inputs."""
    hourly, targets = context.hourly, context.targets
    ranking_km = context.distance_km + 1e3 * context.screening.set_aside[context.hour]
    by_distance = np.argsort(np.where(context.usable, ranking_km, np.inf))
    rank = np.arange(_NEAREST) % context.usable.sum(axis=1, keepdims=True)
    station = np.take_along_axis(by_distance, rank, axis=1)
    their_classes = classes.classify(to_pm25(np.take_along_axis(context.values, station, axis=1)))
    their_km = np.take_along_axis(context.distance_km, station, axis=1)
    inputs = [np.eye(len(classes))[their_classes], np.log1p(their_km) - 2.5]
    for kind in (LayerKind.PLACES, LayerKind.ROADS):
        if kind in sources.kinds:
            own, theirs = (
                _standardised(sources.features(kind, lat, lon, np.zeros(len(lat), int)))
                for lat, lon in ((targets.lat, targets.lon), (hourly.lat, hourly.lon))
            )
            inputs.append(np.einsum("tf,tsf->ts", own, theirs[station]))  # Pearson's correlation
    by_triple = np.dstack(inputs).astype(np.float32)[:, _TRIPLES]
    return by_triple.reshape(len(targets), len(_TRIPLES), -1)


class SpatialClassifier:
    def __init__(self, classes: int) -> None:
        self._classes = np.arange(classes)
        self._network = MLPClassifier(32, learning_rate_init=0.01, alpha=0.01, random_state=0)

    def learn(self, inputs: Floats, labels: Ints, epochs: int, rng: np.random.Generator) -> None:
        """Continue training, on one random triple for each target in each epoch."""
        self._network.batch_size = min(200, len(inputs))
        for _ in range(epochs):
            drawn = inputs[np.arange(len(inputs)), rng.integers(len(_TRIPLES), size=len(inputs))]
            self._network.partial_fit(drawn, labels, classes=self._classes)

    def predict(self, inputs: Floats) -> Floats:
        """Return each class's probability, averaged over the triples."""
        shares = self._network.predict_proba(inputs.reshape(-1, inputs.shape[-1]))
        return np.asarray(shares.reshape(*inputs.shape[:-1], -1).mean(axis=-2))


def _standardised(features: Floats) -> Floats:
    centred = np.nan_to_num(features - features.mean(axis=1, keepdims=True))
    return np.asarray(centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9))
