"""The city map: fit on the past, then estimate any place at any hour."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from visionair_city.interpolation import features
from visionair_city.interpolation.adjustments import adjusted
from visionair_city.interpolation.corrections import fit_corrections
from visionair_city.interpolation.counts import CountTables
from visionair_city.interpolation.intervals import ErrorPredictors, IntervalModel
from visionair_city.interpolation.kriging import Kernel
from visionair_city.interpolation.parts import DEFAULT_PARTS, Part
from visionair_city.interpolation.targets import StationContext, Targets
from visionair_city.stations.aqi_classes import AqiClasses
from visionair_city.stations.geometry import Projection
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.stations.screening import Screening
from visionair_city.stations.series import MAX_AGE_H, to_pm25
from visionair_city.surroundings.layers import Surroundings
from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.progress import OnProgress, no_progress

if TYPE_CHECKING:
    from visionair_city.uair.cotraining import UAir

MAX_DISTANCE_KM = 75.0
NO_READING = f"no station has a reading for that hour or the {MAX_AGE_H} before it"
TOO_FAR = f"more than {MAX_DISTANCE_KM:.0f} km from every station that was reporting"

_HISTORY_H = 365 * 24
_EARLY_CUTOFFS_H = 24 * np.array([0, 1, 2, 4, 8, 16, 32])
_MAX_TRAINING_ROWS = 40_000
_PAIRS_PER_BATCH = 300_000  # of a target and a station; this bounds the memory


@dataclass(frozen=True)
class MapSettings:
    parts: frozenset[Part] = DEFAULT_PARTS
    surroundings: Surroundings = field(default_factory=Surroundings)
    classes: AqiClasses = field(default_factory=AqiClasses.of_scale)


class MapEstimates(NamedTuple):
    """PM2.5 and its 90% interval in µg/m³, to a tenth. They are NaN where there is no answer."""

    pm25: Floats
    low: Floats
    high: Floats
    nearest_km: Floats
    """The distance to a reporting station, which is infinite if there is none."""

    def refusals(self) -> dict[str, int]:
        """Count the targets that have no answer, by reason."""
        silent = np.isinf(self.nearest_km)
        counts = {NO_READING: silent.sum(), TOO_FAR: (np.isnan(self.pm25) & ~silent).sum()}
        return {reason: int(count) for reason, count in counts.items() if count}


@dataclass(eq=False)
class Fit:
    """All that was learned from the hours before one cut-off."""

    projection: Projection
    kernel: Kernel
    corrections: dict[Part, Floats] = field(default_factory=dict)
    intervals: IntervalModel = field(default_factory=IntervalModel)
    uair: "UAir | None" = None


class CityMap:
    """A map whose estimates use nothing later than their hour, not even in fitted parameters.

    The parameters are fitted anew for each month, and more often in the readings' first month,
    when an estimate first needs them. So no estimate depends on what else is asked.
    """

    def __init__(self, hourly: HourlyReadings, settings: MapSettings | None = None) -> None:
        self.hourly, self.settings = hourly, settings or MapSettings()
        self.screening = Screening(hourly)
        self._cached_fit = cache(self._fit)

    def estimate(self, targets: Targets, on_progress: OnProgress = no_progress) -> MapEstimates:
        found, nearest_km = np.full((3, len(targets)), np.nan), np.full(len(targets), np.inf)
        done = 0
        for rows, fit, context in self._batches(targets):
            features_of = self._feature_functions(fit)
            correction = sum(features_of[p](context) @ c for p, c in fit.corrections.items())
            estimate = context.clipped(context.kriged.estimate + correction)
            margins = fit.intervals.margins(ErrorPredictors.of(context))
            found[:, rows] = to_pm25(adjusted(context, estimate, margins)).round(1)
            nearest_km[rows] = context.nearest_km
            done += len(rows)
            on_progress("Estimating", done, len(targets))
        pm25, low, high = np.where(nearest_km <= MAX_DISTANCE_KM, found, np.nan)
        return MapEstimates(pm25, low, high, nearest_km)

    def uair_classes(self, targets: Targets) -> dict[str, Ints]:
        """Return each target's class by each of U-Air's classifiers, or -1 if it has no fit."""
        found: dict[str, Ints] = {}
        for rows, fit, context in self._batches(targets):
            for name, shares in fit.uair.probabilities(context).items() if fit.uair else ():
                found.setdefault(name, np.full(len(targets), -1))[rows] = shares.argmax(axis=1)
        return found

    def silencing(self, stations: Mask) -> "CityMap":
        """Return the map as if these stations had never reported, but with the same fits."""
        silenced = CityMap(self.hourly.masked(stations), self.settings)
        silenced._cached_fit = self._cached_fit
        return silenced

    def fit_for(self, hour: int) -> Fit:
        return self._cached_fit(int(self._cutoffs(np.array([hour]))[0]))

    def _cutoffs(self, hour: Ints) -> Ints:
        """Return, for each hour, the first hour that its fit must not see."""
        solar = self.hourly.solar_hours(hour)
        month_start = solar.astype("datetime64[h]").astype("datetime64[M]").astype("datetime64[h]")
        early = _EARLY_CUTOFFS_H[np.searchsorted(_EARLY_CUTOFFS_H, hour, side="right") - 1]
        return np.asarray(np.maximum(hour - (solar - month_start.astype(int)), early))

    def _batches(self, targets: Targets) -> Iterator[tuple[Ints, Fit, StationContext]]:
        """Yield the rows of the targets whose hour has a reading, in groups that share a fit."""
        reported = np.flatnonzero(np.isfinite(self.screening.series.sqrt_pm25).any(axis=1))
        order = np.argsort(targets.hour, kind="stable")
        order = order[np.isin(targets.hour[order], reported)]
        cutoffs = self._cutoffs(targets.hour[order])
        for cutoff in np.unique(cutoffs):
            fit = self._cached_fit(int(cutoff))
            for rows in self._split(order[cutoffs == cutoff]):
                yield rows, fit, self._context(fit, targets[rows])

    def _split(self, rows: Ints) -> list[Ints]:
        return np.array_split(rows, 1 + len(rows) * len(self.hourly.names) // _PAIRS_PER_BATCH)

    def _context(self, fit: Fit, targets: Targets) -> StationContext:
        return StationContext(self.screening, fit.projection, fit.kernel, targets)

    def _fit(self, cutoff: int) -> Fit:
        hourly, first = self.hourly, max(0, cutoff - _HISTORY_H)
        values = self.screening.training_values(slice(first, cutoff))
        known = np.isfinite(values)
        if not (active := known.any(axis=0)).any():
            active = np.isfinite(hourly.pm25[hourly.reported_hours[0]])
        projection = Projection.around(hourly.lat[active], hourly.lon[active])
        fit = Fit(projection, Kernel.fit(projection.km(hourly.lat, hourly.lon), values))
        # A training example is a reading that is estimated from the other stations of its hour.
        known &= known.sum(axis=1, keepdims=True) >= 2
        rng = np.random.default_rng(0)
        if Part.UAIR in self.settings.parts:
            from visionair_city.uair.cotraining import MIN_EXAMPLES, UAir, choose_runs

            hour, station = choose_runs(known, rng)
            known[hour, station] = False  # U-Air's answers would be too good for its own examples.
            if len(hour) >= MIN_EXAMPLES:
                examples = Targets.left_out(hourly, first + hour, station)
                fit.uair = UAir(examples, partial(self._context, fit), self.settings, rng)

        shuffled = rng.permutation(len(known))
        known[shuffled[known.sum(axis=1)[shuffled].cumsum() > _MAX_TRAINING_ROWS]] = False
        hour, station = np.nonzero(known)
        if len(hour):
            examples = Targets.left_out(hourly, first + hour, station)
            kriged, columns, predictors = self._training_inputs(fit, examples)
            residuals: Floats = values[hour, station] - kriged
            fit.corrections, residuals = fit_corrections(columns, residuals, kriged, hour, station)
            fit.intervals = IntervalModel.fit(predictors, residuals, station)
        return fit

    def _training_inputs(
        self, fit: Fit, examples: Targets
    ) -> tuple[Floats, dict[Part, Floats], ErrorPredictors]:
        """Return the examples' kriged estimates, their features, and their errors' predictors."""
        kriged, columns, predictors = [], [], []
        features_of = self._feature_functions(fit)
        for rows in self._split(np.arange(len(examples))):
            context = self._context(fit, examples[rows])
            kriged.append(context.kriged.estimate)
            columns.append({part: function(context) for part, function in features_of.items()})
            predictors.append(ErrorPredictors.of(context))
        return (
            np.concatenate(kriged),
            {part: np.concatenate([batch[part] for batch in columns]) for part in features_of},
            ErrorPredictors(*map(np.concatenate, zip(*predictors, strict=True))),
        )

    def _feature_functions(self, fit: Fit) -> dict[Part, Callable[[StationContext], Floats]]:
        """Return the function for each part that was asked for and has something to work on."""
        functions: dict[Part, Callable[[StationContext], Floats]] = {
            Part.RECENT: features.recent,
            Part.CONTRAST: features.contrast,
            Part.WIND: features.wind,
            Part.WEATHER: features.weather,
        }
        if (sources := self.settings.surroundings).layers:
            functions[Part.SURROUNDINGS] = partial(features.surroundings, sources=sources)
        functions[Part.COUNTS] = lambda context: self._count_tables.features(context)
        if fit.uair:
            functions[Part.UAIR] = fit.uair.features
        return {part: each for part, each in functions.items() if part in self.settings.parts}

    @cached_property
    def _count_tables(self) -> CountTables:
        return CountTables(self.screening)
