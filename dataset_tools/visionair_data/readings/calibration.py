"""Fitting a portable sensor to the station that it stood beside."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np
import pandas as pd

from visionair_data.readings.series import Doubles, Series, columns_of, distance_km, measured
from visionair_data.tables.files import read_text
from visionair_model.conditions import RANGES
from visionair_model.errors import InputError
from visionair_model.storage.files import refuse_newer, write_atomically

FORMAT_VERSION = 1
MIN_DAYS = 3
MIN_PAIRS = 12
MIN_USABLE_R2 = 0.5
"""Below this, held out, a sensor's labels would be more the fit's mean than the air."""
EPA_DAYS = 23
"""Three quarters of the 30 days that EPA's field test lasts."""

_MAX_APART_KM = 1.0
_MIN_COVERAGE = 0.75
_FOLDS = 5
_DAY_S = 86400

HumidityFrom = Literal["sensor", "weather", "nowhere"]


@dataclass(frozen=True)
class Calibration:
    """pm25 = intercept + gain * raw + (per_humidity + gain_per_humidity * raw) * humidity_pct.

    This is EPA's form for PurpleAir, plus a term by which damp air, which swells particles,
    changes the gain.
    """

    intercept: float
    gain: float
    per_humidity: float
    gain_per_humidity: float
    min_humidity_pct: float
    max_humidity_pct: float
    """Humidity is held to the range that the fit saw."""
    humidity_from: HumidityFrom
    held_out_r2: float = 0.0

    def apply(self, raw: Doubles, humidity_pct: Doubles) -> Doubles:
        """Return the corrected PM2.5, or NaN where the fit uses humidity and there is none."""
        if self.humidity_from == "nowhere":
            humidity_pct = np.zeros_like(raw)
        humidity_pct = np.clip(humidity_pct, self.min_humidity_pct, self.max_humidity_pct)
        weights = [self.intercept, self.gain, self.per_humidity, self.gain_per_humidity]
        return np.clip(_terms(raw, humidity_pct) @ weights, *RANGES["pm25"])

    def save(self, path: Path) -> None:
        content = {"format": FORMAT_VERSION, **asdict(self)}
        write_atomically(path, f"{json.dumps(content, indent=2)}\n".encode())

    @classmethod
    def load(cls, path: Path) -> Self:
        text = read_text(path)
        try:
            content = json.loads(text)
            refuse_newer(path, "a calibration", content.pop("format"), FORMAT_VERSION)
            source = content.pop("humidity_from")
            numbers = {name: float(value) for name, value in content.items()}
            if source in get_args(HumidityFrom) and all(map(math.isfinite, numbers.values())):
                return cls(humidity_from=source, **numbers)
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            pass
        raise InputError(f"{path}: not a calibration, or a damaged one; run `dataset calibrate`")


@dataclass(frozen=True)
class Agreement:
    """EPA's measures of a sensor against a reference (EPA/600/R-20/280, 2021)."""

    count: int
    slope: float
    intercept: float
    r2: float
    rmse: float
    nrmse_pct: float

    @classmethod
    def of(cls, sensor: "pd.Series[float]", reference: "pd.Series[float]") -> Self:
        spread, covariance = reference.var(), reference.cov(sensor)
        slope = covariance / spread if spread else math.nan
        r2 = slope * covariance / sensor.var() if sensor.var() else 0.0
        rmse = math.sqrt(((sensor - reference) ** 2).mean())
        mean = reference.mean()
        nrmse_pct = 100 * rmse / mean if mean else math.inf
        return cls(len(sensor), slope, sensor.mean() - slope * mean, r2, rmse, nrmse_pct)

    def missed_targets(self) -> list[str]:
        met = {
            "slope": abs(self.slope - 1) <= 0.35,
            "intercept": abs(self.intercept) <= 5,
            "R²": self.r2 >= 0.7,
            "error": self.rmse <= 7 or self.nrmse_pct <= 30,
        }
        return [name for name, is_met in met.items() if not is_met]


@dataclass(frozen=True)
class CalibrationReport:
    calibration: Calibration
    station: str
    days: int
    raw: Agreement
    held_out: Agreement
    """Over the station's periods, each predicted by a fit to other days."""
    raw_daily: Agreement | None
    held_out_daily: Agreement | None
    """The same as 24-hour means, for which EPA's targets are set; None with too few full days."""


def calibrate(
    sensor: pd.DataFrame, reference: pd.DataFrame, station: str | None = None
) -> CalibrationReport:
    """Fit the readings of one sensor to those of a station, named if there are several."""
    sensor, reference = measured(sensor), measured(reference)
    raw = _one_series(sensor, None, "the sensor's files", "give the files of one sensor")
    truth = _one_series(reference, station, "the station's files", "choose one with --station")
    apart_km = distance_km(raw.lat, raw.lon, truth.lat[0], truth.lon[0])
    if (apart_km > _MAX_APART_KM).all():
        raise InputError(
            f"the sensor is {apart_km.min():.1f} km from {truth.station}; "
            "calibrate with readings taken beside the station"
        )
    # A carried sensor's file also holds the times when it was elsewhere.
    there = ~(apart_km > _MAX_APART_KM)
    raw = Series(
        raw.station, *(a[there] for a in (raw.start_s, raw.end_s, raw.values, raw.lat, raw.lon))
    )
    pairs, humidity_from = _pairs(raw, truth, sensor, reference)
    days = pairs["day"].unique()
    if len(days) < MIN_DAYS or len(pairs) < MIN_PAIRS:
        raise InputError(
            f"the sensor and {truth.station} share {len(pairs)} periods on {len(days)} days; "
            f"calibration needs {MIN_PAIRS} on {MIN_DAYS} days, and 30 days is best"
        )
    _check_clocks(raw, truth)

    # Runs of whole days are held out, since neighbouring hours are nearly the same air.
    for block in np.array_split(days, min(_FOLDS, len(days))):
        held = pairs["day"].isin(block)
        fit = _fit(pairs[~held], humidity_from)
        pairs.loc[held, "held_out"] = fit.apply(*pairs.loc[held, ["raw", "humidity"]].to_numpy().T)
    by_day = pairs.groupby("day")
    daily = by_day.mean()[by_day["length_s"].sum() >= _MIN_COVERAGE * _DAY_S]
    before, after = (Agreement.of(pairs[name], pairs["truth"]) for name in ("raw", "held_out"))
    before_daily, after_daily = (
        Agreement.of(daily[name], daily["truth"]) if len(daily) >= MIN_DAYS else None
        for name in ("raw", "held_out")
    )
    # A fit that has learnt nothing predicts the other days' mean, which correlates negatively.
    calibration = _fit(pairs, humidity_from, after.r2 if after.slope > 0 else 0.0)
    return CalibrationReport(
        calibration, truth.station, len(days), before, after, before_daily, after_daily
    )


def _one_series(readings: pd.DataFrame, station: str | None, files: str, remedy: str) -> Series:
    found = list(Series.each(columns_of(readings), "pm25"))
    if not found:
        raise InputError(f"{files} hold no measured PM2.5; check them with `dataset read`")
    chosen = [s for s in found if station is None or s.station.casefold() == station.casefold()]
    if len(chosen) != 1:
        raise InputError(f"{files} hold {'; '.join(s.station for s in found[:20])}: {remedy}")
    return chosen[0]


def _pairs(
    raw: Series, truth: Series, sensor: pd.DataFrame, reference: pd.DataFrame
) -> tuple[pd.DataFrame, HumidityFrom]:
    """Pair each of the station's readings with the sensor's mean over the same period."""
    spans = (truth.start_s, truth.end_s, _MIN_COVERAGE)
    pairs = pd.DataFrame({"truth": truth.values, "raw": raw.mean_over(*spans)})
    pairs["length_s"] = truth.end_s - truth.start_s
    pairs["start_s"] = truth.start_s
    pairs = pairs.dropna()
    # Counted from the first pair, so that no zone is needed.
    pairs["day"] = (pairs["start_s"] - pairs["start_s"].min()) // _DAY_S
    places: dict[HumidityFrom, pd.DataFrame] = {"sensor": sensor, "weather": reference}
    for source, readings in places.items():
        candidates = Series.each(columns_of(readings), "humidity_pct")
        for series in sorted(candidates, key=lambda series: series.station != truth.station):
            damp = pairs.assign(humidity=pd.Series(series.mean_over(*spans))).dropna()
            if len(damp) > len(pairs) / 2:
                return damp, source
    return pairs.assign(humidity=0.0), "nowhere"


def _check_clocks(raw: Series, truth: Series) -> None:
    """Refuse if shifting the sensor's times would fit far better, as with a wrong time zone."""

    def r2(shift_h: float) -> float:
        start_s, end_s = truth.start_s + 3600 * shift_h, truth.end_s + 3600 * shift_h
        both = pd.DataFrame({0: raw.mean_over(start_s, end_s, _MIN_COVERAGE), 1: truth.values})
        both = both.dropna()
        return Agreement.of(both[0], both[1]).r2 if len(both) >= MIN_PAIRS else 0.0

    best_h = max((half_hours / 2 for half_hours in range(-28, 29)), key=r2)
    if abs(best_h) >= 1 and r2(best_h) > 0.7 and r2(0) < min(0.9, r2(best_h) - 0.15):
        raise InputError(
            f"the sensor's times seem {abs(best_h):g} h {'ahead of' if best_h > 0 else 'behind'} "
            f"the station's (R² {r2(best_h):.2f} if moved, {r2(0):.2f} as they are); "
            "check --timezone and --stamp"
        )


def _terms(raw: Doubles, humidity_pct: Doubles) -> Doubles:
    return np.column_stack([np.ones_like(raw), raw, humidity_pct, raw * humidity_pct])


def _fit(pairs: pd.DataFrame, humidity_from: HumidityFrom, held_out_r2: float = 0.0) -> Calibration:
    raw, humidity_pct, truth = pairs[["raw", "humidity", "truth"]].to_numpy().T
    intercept, gain, per_humidity, gain_per_humidity = np.linalg.lstsq(
        _terms(raw, humidity_pct), truth
    )[0].tolist()
    seen = float(humidity_pct.min()), float(humidity_pct.max())
    return Calibration(
        intercept, gain, per_humidity, gain_per_humidity, *seen, humidity_from, float(held_out_r2)
    )
