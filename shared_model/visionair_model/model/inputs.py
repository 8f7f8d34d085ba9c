"""The network's inputs and their scaling.

Every centre and scale is a fixed physical constant, so scaling needs nobody's statistics.
A row holds scaled values in the order of a model's `Inputs`, with NaN for what is unknown.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property

import numpy as np

from visionair_model.arrays import Floats, Mask
from visionair_model.conditions import Conditions
from visionair_model.estimator import assumptions as assumed

ZONES = ("far", "distant", "middle", "near")
LEAST_AIR_DEPTH = 0.01
"""This is added to an optical depth of air before its log is taken."""
LIMIT = 6.0
"""Scaled values are clipped to this, either way."""


@dataclass(frozen=True)
class Input:
    """Stored models and tables know an input by its name: a new meaning or scale needs another."""

    name: str
    block: str
    centre: float
    scale: float


@dataclass(frozen=True)
class Inputs:
    """The inputs of one model, in the order of its rows' columns."""

    items: tuple[Input, ...]

    def __iter__(self) -> Iterator[Input]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(item.name for item in self)

    @cached_property
    def column(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def centres(self) -> Floats:
        return np.array([item.centre for item in self], np.float32)

    @cached_property
    def scales(self) -> Floats:
        return np.array([item.scale for item in self], np.float32)

    def in_blocks(self, *blocks: str) -> Mask:
        """Return a mask of the columns that belong to any of `blocks`."""
        return self._where("block", blocks)

    def named(self, *names: str) -> Mask:
        """Return a mask of the columns that have any of `names`."""
        return self._where("name", names)

    @cached_property
    def _masks(self) -> dict[tuple[str, tuple[str, ...]], Mask]:
        return {}

    def _where(self, field: str, values: tuple[str, ...]) -> Mask:
        if (mask := self._masks.get((field, values))) is None:
            mask = np.array([getattr(item, field) in values for item in self])
            mask.flags.writeable = False
            self._masks[field, values] = mask
        return mask

    def scaled(self, photos: Iterable[Mapping[str, float]]) -> Floats:
        """Return a scaled row for each result of `input_values`."""
        values = [[photo.get(name, np.nan) for name in self.names] for photo in photos]
        table = np.array(values, np.float32).reshape(-1, len(self))
        return np.clip((table - self.centres) / self.scales, -LIMIT, LIMIT)

    def unscaled(self, rows: Floats, name: str) -> Floats:
        """Return one column in its own unit. It is all NaN if this model lacks that input."""
        if (column := self.column.get(name)) is None:
            return np.full(len(rows), np.nan, np.float32)
        return np.asarray(rows[:, column] * self.scales[column] + self.centres[column])


SCENE = (
    Input("haze_degree", "scene", 0.3, 0.25),
    Input("contrast", "scene", 55, 25),
    Input("entropy", "scene", 7, 1),
    Input("dark_channel", "scene", 0.15, 0.12),
    Input("saturation", "scene", 0.35, 0.2),
    Input("sky_blueness", "scene", 0.7, 0.6),
    Input("sky_gradient", "scene", 0.3, 0.35),
    Input("skyline_haze", "scene", -1.0, 0.7),
)
"""These are measured in any photo. At a known view, the view's own measures replace them."""

MEASURABLE = (
    *SCENE,
    Input("sky_texture", "sky", 0.01, 0.015),
    # How well the scene could show the air: see `HazeZones.sight`.
    Input("log_air_depth", "scene", -2.7, 1.3),
    Input("log_blank_noise", "scene", -3.0, 1.0),
    Input("scenery_veil", "scene", 0.3, 0.25),
    Input("view_log_air_depth", "view", -2.7, 1.3),
    Input("view_log_blank_noise", "view", -3.0, 1.0),
    Input("distant_veil", "view", 0.3, 0.25),
    # Against the view's usual look.
    *(Input(f"{zone}_haze", "view", 0, 0.35) for zone in ZONES),
    *(Input(f"{zone}_fading", "view", 0, 0.4) for zone in ZONES),
    Input("upper_haze", "view", 0.2, 0.5),
    Input("upper_fading", "view", 0.2, 0.5),
    *(Input(f"{zone}_tint", "view", 0, 0.3) for zone in ZONES),
    Input("horizon_tint", "view", 0, 0.3),
    Input("near_blur", "view", 0, 0.2),
    Input("ground_light", "view", 0, 0.4),
    # The sky of a known view, which tells water from particles.
    Input("cloud_texture", "clouds", -4, 1),
    Input("cloudiness", "clouds", 0.7, 0.9),
    Input("sky_colour_spread", "clouds", -2.4, 1),
    Input("sky_warmth", "clouds", -0.3, 0.45),
    Input("glare", "clouds", 0.35, 0.3),
    Input("burnt_out_sky", "clouds", 0, 0.4),
    # The usual look itself, judged as a single photo is.
    *(Input(f"usual_{item.name}", "usual", item.centre, item.scale) for item in SCENE),
    Input("sun_elevation_deg", "time", 35, 20),
    Input("solar_hour", "time", 12, 4),
    Input("temperature_c", "weather", 18, 10),
    Input("humidity_growth", "weather", 1, 0.7),
    Input("log_wind_speed", "weather", 0.9, 1.5),
    Input("wind_from_east", "weather", 0, 1.5),
    Input("wind_from_north", "weather", 0, 1.5),
    Input("pressure_hpa", "weather", 1005, 12),
    Input("log_precip", "weather", 0, 0.4),
    # The estimator weighs these two itself, and the network never sees them.
    Input("log_past_pm25", "past", 3.5, 0.6),
    Input("past_trust", "past", 0, 1),
)
"""Every input that this release can work out."""

OF_A_KNOWN_VIEW = ("view", "clouds", "usual")
"""The blocks that a photo of an unknown view lacks."""


def without(rows: Floats, hidden: Mask | bool) -> Floats:
    """Return `rows` with NaN, which means unknown, wherever `hidden` is true."""
    return np.where(hidden, np.float32(np.nan), rows)


def input_values(features: Mapping[str, float], conditions: Conditions) -> dict[str, float]:
    """Return the known inputs by name, unscaled."""
    return {**features, **_from_conditions(conditions)}


def optical_depth(veil: Floats | np.floating, thickest_veil: float) -> Floats:
    """Return the depth at which black shows this share of the sky's light (Koschmieder's law)."""
    return np.asarray(-np.log1p(-np.minimum(veil, thickest_veil)))


def humidity_growth(humidity_pct: float) -> float:
    """Return -log(1 - RH). Wet particles scatter as a power of 1 / (1 - RH) (Kasten 1969)."""
    return -math.log(1 - min(humidity_pct, 97) / 100)


def _from_conditions(known: Conditions) -> dict[str, float]:
    values = {}
    if known.taken_at is not None:
        clock = known.taken_at if known.lon is None else known.taken_at.astimezone(UTC)
        values["solar_hour"] = (clock.hour + clock.minute / 60 + (known.lon or 0) / 15) % 24
    if known.temperature_c is not None:
        values["temperature_c"] = known.temperature_c
    if known.humidity_pct is not None:
        values["humidity_growth"] = humidity_growth(known.humidity_pct)
    if known.wind_speed_ms is not None:
        values["log_wind_speed"] = math.log(known.wind_speed_ms + 0.5)
    if known.wind_dir_deg is not None:
        values["wind_from_east"] = math.sin(math.radians(known.wind_dir_deg))
        values["wind_from_north"] = math.cos(math.radians(known.wind_dir_deg))
    if known.pressure_hpa is not None:
        values["pressure_hpa"] = known.pressure_hpa
    if known.precip_mm is not None:
        values["log_precip"] = math.log1p(5 * known.precip_mm)
    if known.past_pm25 is not None:
        faded = sum(
            assumed.UNSTATED_DECAY_LENGTHS if apart is None else apart / fades_in
            for apart, fades_in in (
                (known.past_age_h, assumed.PAST_FADES_IN_H),
                (known.past_km, assumed.PAST_FADES_IN_KM),
            )
        )
        values["log_past_pm25"] = math.log(known.past_pm25 + assumed.CLEAN_AIR_PM25)
        values["past_trust"] = math.exp(-faded)
    return values
