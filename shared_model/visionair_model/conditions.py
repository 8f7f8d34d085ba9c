"""The vocabulary: one name, one unit and one believable range per quantity."""

from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Self

from visionair_model.errors import InputError

WEATHER = (
    "temperature_c",
    "humidity_pct",
    "wind_speed_ms",
    "wind_dir_deg",
    "pressure_hpa",
    "precip_mm",
)
PAST = ("past_pm25", "past_age_h", "past_km")

# Inclusive, and wider than anything measured where people live: outside means a wrong unit or a
# missing-value code.
RANGES: dict[str, tuple[float, float]] = {
    "lat": (-90, 90),
    "lon": (-180, 180),
    "pm25": (0, 5000),
    "temperature_c": (-70, 60),
    "humidity_pct": (0, 100),
    "wind_speed_ms": (0, 80),
    "wind_dir_deg": (0, 360),
    "pressure_hpa": (450, 1100),
    "precip_mm": (0, 500),
    "past_pm25": (0, 5000),
    "past_age_h": (0, 8784),
    "past_km": (0, 20040),
    "typical_pm25": (1, 500),
}


def check_range(name: str, value: float) -> float:
    """Return `value`, or refuse it if the quantity `name` cannot have it."""
    low, high = RANGES[name]
    if not low <= value <= high:
        raise InputError(f"{name} is {value:g}, outside {low:g} to {high:g}; check its unit")
    return value


def check_per_cent(humidity_pct: float | None, called: str = "humidity_pct") -> None:
    """Refuse a humidity that someone typed as a fraction. Stored values are not asked again."""
    if humidity_pct is not None and 0 < humidity_pct <= 1:
        raise InputError(
            f"{called} is {humidity_pct:g}, which is drier than any outdoor air and looks like "
            f"a fraction; give it in per cent, as {100 * humidity_pct:g}"
        )


@dataclass(frozen=True)
class Conditions:
    """What is known about a photo besides its pixels. None means unknown."""

    taken_at: datetime | None = None
    lat: float | None = None
    lon: float | None = None
    temperature_c: float | None = None
    humidity_pct: float | None = None
    wind_speed_ms: float | None = None
    wind_dir_deg: float | None = None
    pressure_hpa: float | None = None
    precip_mm: float | None = None
    past_pm25: float | None = None
    past_age_h: float | None = None
    past_km: float | None = None
    typical_pm25: float | None = None
    """The place's usual level: its median PM2.5, in µg/m³."""

    def __post_init__(self) -> None:
        if not isinstance(self.taken_at, datetime | None):
            raise InputError(f"taken_at is {self.taken_at!r}; give a datetime with a zone")
        if self.taken_at is not None and self.taken_at.utcoffset() is None:
            raise InputError(
                f"the time {self.taken_at.isoformat()} has no offset; add one, such as +05:30"
            )
        for name in ("lat", "lon", *WEATHER, *PAST, "typical_pm25"):
            if (value := getattr(self, name)) is not None:
                check_range(name, value)

    def filled_from(self, fallback: "Conditions") -> Self:
        """Take from `fallback` whatever is unknown here."""
        unknown = (field.name for field in fields(self) if getattr(self, field.name) is None)
        return replace(self, **{name: getattr(fallback, name) for name in unknown})
