"""Cameras beside UCI Beijing's 12 stations. Labels and weather are real; the haze is made up."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

STATIONS = 12
HOURS = (10, 14)
_WINDS = ("N", "NNE", "NE", "ENE", "E", "ESE", "SE", "SSE")
_WINDS += ("S", "SSW", "SW", "WSW", "W", "WNW", "NW", "NNW")
_HAZES = ("far_haze", "distant_haze", "middle_haze", "far_fading")
_DAYS_ON_RECORD = 1461


@dataclass(frozen=True)
class Camera:
    station: int
    first_day: int
    """Of its photos, and of its rounds."""
    paused: range
    forgets: int | None
    """The day whose photos it forgets, if any."""


@dataclass(frozen=True)
class Season:
    """One round a day. All that is here but the stations and the forgotten days is public."""

    data: Path
    seed: int
    days: int
    cameras: tuple[Camera, ...]

    @classmethod
    def drawn(cls, data: Path, seed: int, devices: int, days: int = 60) -> "Season":
        rng, blank = np.random.default_rng([seed, devices]), cls(data, seed, days, ())
        cameras = tuple(
            Camera(
                int(rng.integers(STATIONS)),
                number % 3 * days // 12,
                range(pause := int(rng.integers(days // 5, days * 3 // 5)), pause + 2),
                int(rng.choice(blank.forgettable)),
            )
            for number in range(devices)
        )
        return cls(data, seed, days, cameras)

    @property
    def forgettable(self) -> range:
        """Twelve days that every camera has, or as many as a short season allows."""
        return range(self.days // 6, min(self.days // 6 + 12, self.forgotten_on))

    @property
    def forgotten_on(self) -> int:
        return self.days * 2 // 3

    def online(self, day: int) -> list[int]:
        return [n for n, c in enumerate(self.cameras) if day >= c.first_day and day not in c.paused]

    def photos(self, station: int, lens: int | None) -> pd.DataFrame:
        """A season's. Each `lens` but None errs in its own way, the same at any station."""
        first = int(np.random.default_rng(self.seed).integers(_DAYS_ON_RECORD - self.days))
        rows = _readings(self.data)[station]
        rows = rows[rows["day"].between(first, first + self.days - 1)]
        rng = np.random.default_rng([self.seed, lens or 0, 1])
        errors = rng.normal(0, 0.1 * (lens is not None), (5, 24 * self.days))
        shared, *own = errors[:, rows.index - 24 * first]
        haze = 0.7 * (np.log(rows["pm25"] + 5) - 4.2) + 2 * shared
        zones = {name: haze + error for name, error in zip(_HAZES, own, strict=True)}
        return rows.assign(day=rows["day"] - first, **zones)

    def held(self, camera: Camera, days: np.ndarray, today: int) -> np.ndarray:
        """Which of the photos of these `days` it has."""
        forgotten = (days == camera.forgets) & (today >= self.forgotten_on)
        return (camera.first_day <= days) & (days <= today) & ~forgotten


@cache
def _readings(data: Path) -> list[pd.DataFrame]:
    return [_as_inputs(pd.read_csv(path)) for path in sorted(data.glob("beijing-uci/PRSA_*"))]


def _as_inputs(table: pd.DataFrame) -> pd.DataFrame:
    table = table[table["hour"].isin(HOURS) & table["PM2.5"].notna()]
    dew, air = (17.625 * table[name] / (243.04 + table[name]) for name in ("DEWP", "TEMP"))
    wind = np.radians(table["wd"].map({name: 22.5 * n for n, name in enumerate(_WINDS)}))
    return pd.DataFrame(
        {
            "day": table.index // 24,
            "pm25": table["PM2.5"],
            "solar_hour": table["hour"],
            "temperature_c": table["TEMP"],
            # Relative humidity by Magnus's formula (Alduchov and Eskridge 1996).
            "humidity_growth": -np.log(1 - np.exp(dew - air).clip(upper=0.97)),
            "log_wind_speed": np.log(table["WSPM"] + 0.5),
            "wind_from_east": np.sin(wind),
            "wind_from_north": np.cos(wind),
            "pressure_hpa": table["PRES"],
            "log_precip": np.log1p(5 * table["RAIN"]),
        }
    )
