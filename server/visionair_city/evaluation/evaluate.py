"""The map's accuracy at stations that it has never seen, beside that of simple interpolation."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from visionair_city.evaluation.folds import Fold
from visionair_city.interpolation.model import CityMap, MapSettings
from visionair_city.interpolation.parts import Part
from visionair_city.interpolation.targets import Targets, normalised, weighted
from visionair_city.stations.aqi_classes import AqiClasses
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.uair import CO_TRAINED
from visionair_model.arrays import Floats, Ints
from visionair_model.errors import InputError
from visionair_model.progress import OnProgress, no_progress

MAP = "city map"
INVERSE_DISTANCE = "inverse distance"
CITY_MEAN = "city mean"
_WITH_UAIR = f"with {Part.UAIR}"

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
    variants = [(MAP, settings), *(_ablations(settings) if ablate else ())]
    found = defaultdict(list)
    for number, fold in enumerate(folds):
        on_progress("Holding stations out", number, len(folds))
        for variant in variants:
            for method, scores in _score_fold(fold, *variant):
                found[method].append(scores)
    if not found:
        raise InputError("no held-out station has another in reach; map one city at a time")
    return {method: _pooled(scores, settings.classes) for method, scores in found.items()}


def _ablations(settings: MapSettings) -> Iterator[tuple[str, MapSettings]]:
    yield "kriging alone", replace(settings, parts=frozenset())
    for part in Part:
        if part is not Part.SURROUNDINGS or settings.surroundings.layers:
            word = "without" if part in settings.parts else "with"
            yield f"{word} {part}", replace(settings, parts=settings.parts ^ {part})
    for kind in settings.surroundings.kinds:
        parts, fewer = settings.parts | {Part.UAIR}, settings.surroundings.without(kind)
        yield f"{_WITH_UAIR}, no {kind}", replace(settings, parts=parts, surroundings=fewer)


def _score_fold(fold: Fold, variant: str, settings: MapSettings) -> Iterator[tuple[str, Scores]]:
    """Yield the scores of one variant of the map, and of the methods that are listed under it."""
    city, classes = CityMap(fold.known, settings), settings.classes
    pm25, low, high, _ = city.estimate(fold.targets)
    if not (answered := np.isfinite(pm25)).any():
        return
    truth, targets = fold.truth[answered], fold.targets[answered]
    own = {
        "coverage": np.mean(((low <= fold.truth) & (fold.truth <= high))[answered]),
        "width": np.mean((high - low)[answered]),
        "unanswered": int((~answered).sum()),
        "kept": list(city.fit_for(int(targets.hour.max())).corrections),
    }
    yield variant, _errors(pm25[answered], truth, classes) | own
    if variant == MAP:
        for baseline, estimates in _baselines(fold.known, targets).items():
            yield baseline, _errors(estimates, truth, classes)
    if Part.UAIR in settings.parts and variant.startswith((MAP, _WITH_UAIR)):
        lacking_source = variant.partition(_WITH_UAIR)[2]
        for classifier, estimated in city.uair_classes(targets).items():
            if classifier == CO_TRAINED or not lacking_source:
                scores = _class_scores(estimated[estimated >= 0], truth[estimated >= 0], classes)
                yield f"U-Air {classifier}{lacking_source}", scores


def _baselines(hourly: HourlyReadings, targets: Targets) -> dict[str, Floats]:
    """Return simple interpolations of the same hour's readings, or of the last hour with any."""
    reported = hourly.reported_hours
    pm25 = hourly.pm25[reported[np.searchsorted(reported, targets.hour, side="right") - 1]]
    km = hourly.distances_km(targets.lat, targets.lon)
    weights = normalised(np.isfinite(pm25) / np.maximum(km, 0.01) ** 2)
    by_distance = weighted(weights, np.nan_to_num(pm25))
    return {INVERSE_DISTANCE: by_distance, CITY_MEAN: np.nanmean(pm25, axis=1)}


def _errors(pm25: Floats, truth: Floats, classes: AqiClasses) -> Scores:
    errors = {"rmse": np.sqrt(np.mean((pm25 - truth) ** 2)), "mae": np.mean(np.abs(pm25 - truth))}
    return errors | _class_scores(classes.classify(pm25), truth, classes)


def _class_scores(estimated: Ints, truth: Floats, classes: AqiClasses) -> Scores:
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (classes.classify(truth), estimated), 1)
    return {"right_class": np.trace(confusion) / len(truth), "confusion": confusion}


def _pooled(folds: list[Scores], classes: AqiClasses) -> Scores:
    confusion = np.sum([fold["confusion"] for fold in folds], axis=0)
    scores: Scores = {"readings": int(confusion.sum())}
    for name in ("rmse", "mae", "right_class", "coverage", "width"):
        scores[name] = float(np.mean([f[name] for f in folds])) if name in folds[0] else None
    if "unanswered" in folds[0]:
        scores["unanswered"] = sum(fold["unanswered"] for fold in folds)
        scores["folds_that_kept"] = dict(Counter(part for fold in folds for part in fold["kept"]))
    counts = np.c_[confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1)].tolist()
    scores["classes"] = {
        name: {
            "precision": right / estimated if estimated else None,
            "recall": right / measured if measured else None,
        }
        for name, (right, estimated, measured) in zip(classes.names, counts, strict=True)
    }
    return scores | {"confusion": confusion.tolist()}
