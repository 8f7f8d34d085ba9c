"""The city map: fit on the past, then estimate any place at any hour."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from visionair_city.interpolation import features, hot_spots
from visionair_city.interpolation.kriging import Kernel
from visionair_city.interpolation.parts import DEFAULT_PARTS, Part
from visionair_city.interpolation.residual import Residual
from visionair_city.interpolation.spread import ErrorPredictors, Spread
from visionair_city.interpolation.targets import StationContext, Targets, weighted
from visionair_city.stations.aqi_classes import AqiClasses
from visionair_city.stations.geometry import Projection
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.stations.signals import MAX_AGE_H, SET_ASIDE, Signals, to_pm25
from visionair_city.uair.count_features import CountTables
from visionair_city.uair.surroundings import Surroundings
from visionair_data.readings.series import distance_km
from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.progress import OnProgress, no_progress

if TYPE_CHECKING:
    from visionair_city.uair.cotraining import UAir

MAX_DISTANCE_KM = 75.0
NO_READING = f"no station has a reading for that hour or the {MAX_AGE_H} before it"
TOO_FAR = f"more than {MAX_DISTANCE_KM:.0f} km from every station that was reporting"

_HISTORY_H = 365 * 24
_EARLY_FITS_H = 24 * np.array([0, 1, 2, 4, 8, 16, 32])
_TRAINING_ROWS = 40_000
_PAIRS_AT_ONCE = 300_000
# A share of the level: the air 10 km from the station that is right usually differs by this much.
_BEYOND_DISPUTE = 0.2
_FEATURES = {
    Part.RECENT: features.recent,
    Part.CONTRAST: features.contrast,
    Part.WIND: features.wind,
    Part.WEATHER: features.weather,
}


@dataclass(frozen=True)
class MapSettings:
    parts: frozenset[Part] = DEFAULT_PARTS
    surroundings: Surroundings = field(default_factory=Surroundings)
    classes: AqiClasses = field(default_factory=AqiClasses.of_scale)
    """The classes that U-Air tells apart."""


@dataclass(frozen=True, eq=False)
class MapEstimates:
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


@dataclass(frozen=True, eq=False)
class Fit:
    """All that was learned from the hours before one cut-off."""

    projection: Projection
    kernel: Kernel
    residual: Residual = field(default_factory=Residual)
    spread: Spread = field(default_factory=Spread)
    uair: "UAir | None" = None


class CityMap:
    """An estimate uses nothing later than its hour, and does not depend on what else is asked.

    That includes the fitted parameters. They are learned anew at the start of each month, and more
    often in the readings' first month, whenever an estimate first needs them.
    """

    def __init__(self, hourly: HourlyReadings, settings: MapSettings | None = None) -> None:
        self.hourly, self.settings = hourly, settings or MapSettings()
        self.signals = Signals.of(hourly)
        self._fitted = cache(self._fit)

    def estimate(self, targets: Targets, on_progress: OnProgress = no_progress) -> MapEstimates:
        found = np.full((4, len(targets)), np.nan)
        found[3] = np.inf
        done = 0
        for rows, fit, context in self._batches(targets):
            found[3, rows] = context.nearest_km
            if (near := context.nearest_km <= MAX_DISTANCE_KM).any():
                found[:3, rows[near]] = self._answer(fit, _only(context, near)).round(1)
            done += len(rows)
            on_progress("Estimating", done, len(targets))
        return MapEstimates(*found)

    def uair_probabilities(self, targets: Targets) -> dict[str, Floats]:
        """Return targets × classes from each of U-Air's classifiers, with NaN for no answer."""
        found: dict[str, Floats] = {}
        for rows, fit, context in self._batches(targets):
            if fit.uair and (near := context.nearest_km <= MAX_DISTANCE_KM).any():
                for name, shares in fit.uair.probabilities(_only(context, near)).items():
                    blank = np.full((len(targets), shares.shape[1]), np.nan)
                    found.setdefault(name, blank)[rows[near]] = shares
        return found

    def doubted_hours(self, hours: Ints) -> Counter[str]:
        """Count the hours in which each station was set aside, except as a possible hot spot."""
        return self._count(
            hours, (self.signals.doubt >= SET_ASIDE) & ~self.signals.possible_hot_spot
        )

    def cautions(self, hours: Ints) -> list[str]:
        """Return the warnings that a user should get about the stations in these hours."""

        def listed(counts: Counter[str]) -> str:
            return ", ".join(f"{name} ({count:,} h)" for name, count in counts.most_common(5))

        lines = []
        if doubted := self.doubted_hours(hours):
            lines.append(f"far out of line with their neighbours, and set aside: {listed(doubted)}")
        if hot := self._count(hours, self.signals.possible_hot_spot):
            lines.append(
                "far above their neighbours, from a hot spot or a fault, and followed only close "
                f"by: {listed(hot)}"
            )
        disputed = np.intersect1d(hours, np.flatnonzero(self.signals.disputed))
        if len(disputed):
            last = int(disputed[-1])
            level = np.where(self.signals.broken[last], np.nan, self.signals.level[last])
            low, high = (
                f"{self.hourly.names[station]} {to_pm25(level)[station]:.0f}"
                for station in (np.nanargmin(level), np.nanargmax(level))
            )
            lines.append(
                f"the stations disagree grossly in {len(disputed):,} h, and are too few to tell "
                f"which is right; check them ({self.hourly.time_of(last):%Y-%m-%d %H:%M}: {low}, "
                f"{high} µg/m³)"
            )
        return lines

    def screened(self) -> HourlyReadings:
        """Return the readings without faulty PM2.5. It uses hindsight, so is not for estimates."""
        return self.hourly.without_pm25(self.signals.faulty())

    def borne_out(self) -> "CityMap":
        """Return the map of only the readings that are not set aside, contested or outlying."""
        unsure = self.signals.contested() | self.signals.outlying()
        return CityMap(self.screened().without_pm25(unsure), self.settings)

    def cannot_tell(self, targets: Targets) -> Mask:
        """Mark the targets whose estimate depends on which station is right."""
        km = distance_km(
            targets.lat[:, None], targets.lon[:, None], self.hourly.lat, self.hourly.lon
        )
        beside = (km <= hot_spots.REACH_KM) & self._unproven_highs[targets.hour]
        return np.asarray(self._undecided_hours[targets.hour] | beside.any(axis=1))

    def silencing(self, stations: Mask) -> "CityMap":
        """Return the map as if these stations had never reported, but with the same fit."""
        values = {name: np.where(stations, np.nan, v) for name, v in self.hourly.values.items()}
        silenced = CityMap(replace(self.hourly, values=values), self.settings)
        silenced._fitted = self._fitted
        return silenced

    def fit_for(self, hour: int) -> Fit:
        return self._fitted(int(self._cutoffs(np.array([hour]))[0]))

    def context(self, fit: Fit, targets: Targets) -> StationContext:
        return StationContext(self.hourly, self.signals, fit.projection, fit.kernel, targets)

    @cached_property
    def _undecided_hours(self) -> Mask:
        signals = self.signals
        contested = signals.contested() & np.isfinite(signals.level) & ~signals.broken
        return np.asarray(signals.disputed | contested.any(axis=1))

    @cached_property
    def _unproven_highs(self) -> Mask:
        signals = self.signals
        return np.asarray((signals.faulty() | signals.outlying()) & (signals.prominence > 0))

    @cached_property
    def _counts(self) -> CountTables:
        return CountTables.of(self.hourly, self.signals)

    def _count(self, hours: Ints, marked: Mask) -> Counter[str]:
        known = np.intersect1d(hours, range(self.hourly.hours))
        return Counter(self.hourly.names[np.nonzero(marked[known])[1]])

    def _cutoffs(self, hour: Ints) -> Ints:
        solar = self.hourly.solar_hours(hour)
        month_start = solar.astype("datetime64[h]").astype("datetime64[M]").astype("datetime64[h]")
        early = _EARLY_FITS_H[np.searchsorted(_EARLY_FITS_H, hour, side="right") - 1]
        return np.asarray(np.maximum(hour - (solar - month_start.astype(int)), early))

    def _batches(self, targets: Targets) -> Iterator[tuple[Ints, Fit, StationContext]]:
        reported = np.flatnonzero(np.isfinite(self.signals.level).any(axis=1))
        order = np.argsort(targets.hour, kind="stable")
        order = order[np.isin(targets.hour[order], reported)]
        cutoffs = self._cutoffs(targets.hour[order])
        for cutoff in np.unique(cutoffs):
            for rows in self._chunks(order[cutoffs == cutoff]):
                fit = self.fit_for(int(targets.hour[rows[0]]))
                yield rows, fit, self.context(fit, targets[rows])

    def _chunks(self, rows: Ints) -> list[Ints]:
        return np.array_split(rows, 1 + len(rows) * len(self.hourly.names) // _PAIRS_AT_ONCE)

    def _fit(self, cutoff: int) -> Fit:
        hourly, first = self.hourly, max(0, cutoff - _HISTORY_H)
        levels = self.signals.trusted(slice(first, cutoff))
        known = np.isfinite(levels)
        if not (active := known.any(axis=0)).any():
            active = np.isfinite(hourly.pm25[np.isfinite(hourly.pm25).any(axis=1).argmax()])
        projection = Projection.around(hourly.lat[active], hourly.lon[active])
        fit = Fit(projection, Kernel.fit(projection.km(hourly.lat, hourly.lon), levels))
        known &= known.sum(axis=1, keepdims=True) >= 2
        rng = np.random.default_rng(0)
        if Part.UAIR in self.settings.parts:
            from visionair_city.uair.cotraining import UAir, labelled_runs

            hour, station = labelled_runs(known, rng)
            # U-Air's answers for the readings that it learned from would be too good.
            known[hour, station] = False
            runs = self.context(fit, Targets.stations(hourly, first + hour, station))
            uair = UAir.fit(runs, self.settings.classes, self.settings.surroundings, rng)
            fit = replace(fit, uair=uair)

        shuffled = rng.permutation(len(known))
        known[shuffled[known.sum(axis=1)[shuffled].cumsum() > _TRAINING_ROWS]] = False
        hour, station = np.nonzero(known)
        if not len(hour):
            return fit
        targets = Targets.stations(hourly, first + hour, station)
        parts = [part for part in Part if part in self.settings.parts]
        batches = []
        for rows in self._chunks(np.arange(len(hour))):
            context = self.context(fit, targets[rows])
            found = self._features(fit, context, parts).values()
            batches.append((context.kriged, *found, *ErrorPredictors.of(context)))
        kriged, *joined = map(np.concatenate, zip(*batches, strict=True))
        columns = dict(zip(parts, joined, strict=False))
        predictors = ErrorPredictors(*joined[len(parts) :])
        residuals = levels[hour, station] - kriged
        residual = Residual.fit(columns, residuals, kriged, hour, station)
        spread = Spread.fit(predictors, residuals - residual.correction(columns), station)
        return replace(fit, residual=residual, spread=spread)

    def _features(
        self, fit: Fit, context: StationContext, parts: list[Part]
    ) -> Mapping[Part, Floats]:
        def of(part: Part) -> Floats:
            if part in _FEATURES:
                return _FEATURES[part](context)
            if part is Part.COUNTS:
                return self._counts.features(context)
            if part is Part.SURROUNDINGS and self.settings.surroundings.layers:
                return features.surroundings(context, self.settings.surroundings)
            if part is Part.UAIR and fit.uair:
                return fit.uair.features(context)
            return np.empty((len(context.targets), 0))

        return {part: of(part) for part in parts}

    def _answer(self, fit: Fit, context: StationContext) -> Floats:
        columns = self._features(fit, context, list(fit.residual.coefficients))
        level = context.bounded(context.kriged + fit.residual.correction(columns))
        below, above = fit.spread.margins(ErrorPredictors.of(context))
        usual_above = above.copy()
        # A doubted station may be right about a fire next door, so the interval allows for that.
        if (doubtful := context.now(self.signals.doubt).max(axis=1) > 0).any():
            some = _only(context, doubtful)
            weights, _ = some.kriging(np.broadcast_to(0.0, self.signals.doubt.shape))
            shift = some.bounded(weighted(weights, some.levels)) - context.kriged[doubtful]
            below[doubtful] = np.hypot(below[doubtful], np.minimum(shift, 0))
            above[doubtful] = np.hypot(above[doubtful], np.maximum(shift, 0))
        low, high = level - below, level + above
        level = hot_spots.lifted(context, level)
        high = np.maximum(high, level + usual_above)
        # In a dispute any station may be the one that is right, so the interval spans them all.
        if (disputed := self.signals.unsettled[context.targets.hour]).any():
            sides = context.visible & disputed[:, None]
            sides &= ~self.signals.broken[context.targets.hour]
            lowest = context.levels.min(axis=1, where=sides, initial=np.inf)
            highest = context.levels.max(axis=1, where=sides, initial=0)
            low = np.minimum(low, (1 - _BEYOND_DISPUTE) * lowest)
            high = np.maximum(high, (1 + _BEYOND_DISPUTE) * highest)
        return to_pm25(np.stack([level, low, high]))


def _only(context: StationContext, rows: Mask) -> StationContext:
    return context if rows.all() else replace(context, targets=context.targets[rows])
