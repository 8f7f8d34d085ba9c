"""Accuracy at stations that the map has never seen, beside simple interpolation."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix

from visionair_city.evaluation.folds import Fold
from visionair_city.interpolation.model import CityMap, MapSettings
from visionair_city.interpolation.parts import Part
from visionair_city.interpolation.targets import Targets, normalised, weighted
from visionair_city.stations.aqi_classes import AqiClasses
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_data.readings.series import distance_km
from visionair_model.arrays import Floats, Ints
from visionair_model.errors import InputError
from visionair_model.progress import OnProgress, no_progress

MAP = "city map"
INVERSE_DISTANCE = "inverse distance"
CITY_MEAN = "city mean"

Scores = dict[str, Any]


def evaluate(
    folds: Sequence[Fold],
    settings: MapSettings,
    *,
    ablate: bool = False,
    on_progress: OnProgress = no_progress,
) -> dict[str, Scores]:
    """Return the scores by method. Errors are means over the folds, and class counts are pooled.

    All methods are scored on the same readings: those for which the map has an answer.
    """
    variants = {MAP: settings} | (dict(_ablations(settings)) if ablate else {})
    found: dict[str, list[Scores]] = {}
    for number, fold in enumerate(folds):
        on_progress("Holding stations out", number, len(folds))
        for name, scores in _of_fold(fold, variants):
            found.setdefault(name, []).append(scores)
    if not found:
        raise InputError("no held-out station has another in reach; map one city at a time")
    return {name: _combined(scores, settings.classes) for name, scores in found.items()}


def _ablations(settings: MapSettings) -> Iterator[tuple[str, MapSettings]]:
    yield "kriging alone", replace(settings, parts=frozenset())
    for part in Part:
        if part is not Part.SURROUNDINGS or settings.surroundings.layers:
            word = "without" if part in settings.parts else "with"
            yield f"{word} {part}", replace(settings, parts=settings.parts ^ {part})
    for kind in settings.surroundings.kinds:
        fewer = settings.surroundings.without(kind)
        parts = settings.parts | {Part.UAIR}
        yield f"with uair, no {kind}", replace(settings, parts=parts, surroundings=fewer)


def _of_fold(fold: Fold, variants: Mapping[str, MapSettings]) -> Iterator[tuple[str, Scores]]:
    for name, settings in variants.items():
        city, classes = CityMap(fold.known, settings), settings.classes
        estimates = city.estimate(fold.targets)
        if not (answered := np.isfinite(estimates.pm25)).any():
            return
        truth, targets = fold.truth[answered], fold.targets[answered]
        low, high = estimates.low[answered], estimates.high[answered]
        interval = {
            "coverage": np.mean((low <= truth) & (truth <= high)),
            "width": np.mean(high - low),
            "unanswered": int((~answered).sum()),
            "kept": list(city.fit_for(int(targets.hour.max())).residual.coefficients),
        }
        yield name, _errors(estimates.pm25[answered], truth, classes) | interval
        if name == MAP:
            for baseline, pm25 in _baselines(fold.known, targets).items():
                yield baseline, _errors(pm25, truth, classes)
        if Part.UAIR in settings.parts and (name == MAP or name.startswith("with uair")):
            lacking = name.partition("with uair")[2]
            for classifier, shares in city.uair_probabilities(targets).items():
                if not lacking or classifier == "co-trained":
                    known = np.isfinite(shares[:, 0])
                    scores = _classes(shares[known].argmax(axis=1), truth[known], classes)
                    yield f"U-Air {classifier}{lacking}", scores


def _baselines(hourly: HourlyReadings, targets: Targets) -> dict[str, Floats]:
    """Return simple interpolations of the same hour's readings, or of the last hour with any."""
    reported = np.flatnonzero(np.isfinite(hourly.pm25).any(axis=1))
    pm25 = hourly.pm25[reported[np.searchsorted(reported, targets.hour, side="right") - 1]]
    km = distance_km(targets.lat[:, None], targets.lon[:, None], hourly.lat, hourly.lon)
    weights = normalised(np.isfinite(pm25) / np.maximum(km, 0.01) ** 2)
    return {
        INVERSE_DISTANCE: weighted(weights, np.nan_to_num(pm25)),
        CITY_MEAN: np.nanmean(pm25, axis=1),
    }


def _errors(pm25: Floats, truth: Floats, classes: AqiClasses) -> Scores:
    errors = {"rmse": np.sqrt(np.mean((pm25 - truth) ** 2)), "mae": np.mean(np.abs(pm25 - truth))}
    return errors | _classes(classes.of(pm25), truth, classes)


def _classes(estimated: Ints, truth: Floats, classes: AqiClasses) -> Scores:
    confusion = confusion_matrix(classes.of(truth), estimated, labels=range(len(classes)))
    return {"right_class": np.trace(confusion) / len(truth), "confusion": confusion}


def _combined(folds: list[Scores], classes: AqiClasses) -> Scores:
    confusion = np.sum([fold["confusion"] for fold in folds], axis=0)
    scores: Scores = {"readings": int(confusion.sum())}
    for name in ("rmse", "mae", "right_class", "coverage", "width"):
        scores[name] = float(np.mean([f[name] for f in folds])) if name in folds[0] else None
    if "unanswered" in folds[0]:
        scores["unanswered"] = sum(fold["unanswered"] for fold in folds)
        scores["folds_that_kept"] = dict(Counter(part for fold in folds for part in fold["kept"]))

    def share(right: int, of: int) -> float | None:
        return float(right / of) if of else None

    scores["classes"] = {
        name: {
            "precision": share(confusion[index, index], confusion[:, index].sum()),
            "recall": share(confusion[index, index], confusion[index].sum()),
        }
        for index, name in enumerate(classes.names)
    }
    return scores | {"confusion": confusion.tolist()}
