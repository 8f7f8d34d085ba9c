"""Which patches of a scene respond to the air, learned from aligned photos, and their reading.

A patch's *veil* is its darkest point as a share of the sky's light, which gives its optical depth.
That is extinction times distance. So its log, less its usual value, is the log of today's
extinction over the usual, as far as the veil is air and not the patch's own light.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from statistics import fmean
from typing import Self

import numpy as np

from visionair_client.features.frame import exact_quantile, shrunk
from visionair_client.features.patches import BLUE, Patches, row_height, shares_of
from visionair_client.features.sky import skyline_rows
from visionair_model.arrays import Floats, Ints, Mask
from visionair_model.model.inputs import LEAST_AIR_DEPTH, ZONES, optical_depth

_DISTANT, _NEAR = ZONES.index("distant"), ZONES.index("near")
_RED, _GREEN = 0, 1
# A zone is read as the mean of these weighted quantiles, so a crane or a flare's ghost drops out.
_MIDDLE, _UPPER = np.linspace(0.2, 0.8, 7), np.linspace(0.7, 0.95, 6)
_LEAST_SEEN = 1 / 3
_FEWEST_PATCHES = 12
# A lens's flare and black level add about this much optical depth, which drifts.
_STRAY_DEPTH = 0.02
_THICKEST_VEIL = 0.97
# Far things stand within about this of the horizon, as a share of the frame's long side.
_NEAR_THE_HORIZON = 0.05
# The prior of the haze's scatter, which counts as one more day of photos.
_PRIOR_SCATTER = 0.3
# Red over blue, as shares of the sky's light: of a veil that is all air, and of a sunlit surface.
_REDNESS = (0.9, 1.5)
# A roof, a wall or a lake can pass for sky, but is never as smooth. Each pair is a share of a real
# sky, and a contrast that it falls under at some time. The second is for photos of few days, which
# may all be cloudy.
_SMOOTH_SKY, _SMOOTH_CLOUDS, _DAYS_OF_ANY_SKY = (0.5, 0.008), (0.2, 0.016), 3
# Ground is dark under the first share of the sky's light, and snow is whiter by the second.
_DARK, _WHITER_BY = 0.3, 0.25


@dataclass(frozen=True, eq=False)
class HazeZones:
    """The patches of a scene's ground, what they usually show, and how each zone weighs them."""

    patches: Ints
    """The patches' flat indices. The arrays below have a row for each."""
    usual_veil: Floats
    usual_log_contrast: Floats
    usual_log_sharpness: Floats
    usual_light: Floats
    veil_weights: Floats
    """Each zone's weight on each patch, as zones x patches."""
    contrast_weights: Floats
    usual_sky_tint: Floats
    sight: Floats
    """Two logs: of the distant zone's optical depth that is air, and of its noise in clean air."""

    @classmethod
    def learn(cls, photos: Sequence[Patches], sky: Mask, covered: Mask, days: int) -> Self | None:
        """Learn the zones from photos of so many `days`, or return None for too little ground."""
        veils, contrasts, sharpnesses, lights = (
            np.array([photo[part] for photo in photos]) for part in range(4)
        )
        veil = _median(veils) + 1e-3
        skyline = skyline_rows(sky)
        under_sky = shares_of((np.arange(len(sky))[:, None] >= skyline) & covered) > 0.6
        ground = under_sky & np.isfinite(veil[..., BLUE])
        if ground.sum() < _FEWEST_PATCHES:
            return None
        horizon = exact_quantile(skyline[skyline > 0], 0.8) / max(sky.shape)
        off_horizon = np.abs((np.arange(len(ground)) + 0.5) * row_height(sky.shape) - horizon)
        patches = np.flatnonzero(ground).astype(np.int32)

        def on_ground(stack: Floats) -> Floats:
            return stack.reshape(len(stack), -1, *stack.shape[3:]).take(patches, axis=1)

        zones = on_ground(_zone_weights(veil, ground, off_horizon[:, None]))
        depths, contrasts_seen = _log_depth(on_ground(veils)[..., BLUE]), on_ground(contrasts)
        (usual_veil,) = on_ground(veil[None])
        usual_contrast = _median(contrasts_seen)
        # A patch that the light changes less counts more, but few photos cannot show which do.
        doubt = 0.15 + 0.6 / len(photos)
        veil_weights = zones / (_scatter(depths) + doubt) ** 2
        has_pattern = np.clip(usual_contrast - math.log(0.006), 0.01, 1)
        contrast_weights = zones * has_pattern / (_scatter(contrasts_seen) + doubt * 2 / 3) ** 2

        distant = veil_weights[_DISTANT]
        hazes = np.array([_reading(one, distant) for one in depths - _median(depths)])
        hazes = hazes[np.isfinite(hazes)]
        scatter = math.sqrt((days * hazes.var() + _PRIOR_SCATTER**2) / (days + 1))
        is_open = _is_real_sky(contrasts, sky, days)
        return cls(
            patches=patches,
            usual_veil=usual_veil,
            usual_log_contrast=usual_contrast,
            usual_log_sharpness=_median(on_ground(sharpnesses)),
            usual_light=_median(on_ground(lights)) + 1e-3,
            veil_weights=veil_weights.astype(np.float32),
            contrast_weights=contrast_weights.astype(np.float32),
            usual_sky_tint=_median(np.array([[_sky_tint(photo)] for photo in photos])),
            sight=_sight(usual_veil, distant, scatter) if is_open else _NO_SIGHT,
        )

    def distant_veil(self, photo: Patches) -> float:
        """Return the share of the sky's light that the distant zone shows."""
        return _reading(self._own(photo.veil)[:, BLUE], self.veil_weights[_DISTANT])

    def distant_haze(self, photo: Patches) -> float:
        """Return that one of `read`'s features, or NaN where `read` would return None."""
        by_zone = _readings(self._haze_by_colour(photo)[:, BLUE], self.veil_weights[:_NEAR])
        return math.nan if np.isnan(by_zone).any() else by_zone[_DISTANT]

    def read(self, photo: Patches) -> dict[str, float] | None:
        """Return a photo's features against the usual look, or None if too little of it shows."""
        red_haze, green_haze, haze = self._haze_by_colour(photo).T
        fading = self.usual_log_contrast - self._own(photo.log_contrast)
        by_zone = {
            "haze": _readings(haze, self.veil_weights),
            "fading": _readings(fading, self.contrast_weights),
            # Fine particles veil the shadows in blue; sunlit ground and grey fog do not.
            "tint": _readings(haze - (red_haze + green_haze) / 2, self.veil_weights),
            "veil": _readings(self._own(photo.veil)[:, BLUE], self.veil_weights),
        }
        if np.isnan(by_zone["haze"][:_NEAR]).any():
            return None
        blur = self.usual_log_sharpness - self._own(photo.log_sharpness)
        light = self._own(photo.light)
        brighter = np.log(light[:, _GREEN] / self.usual_light[:, _GREEN] + 1e-3)
        features = {
            f"{zone}_{what}": value
            for what, values in by_zone.items()
            for zone, value in zip(ZONES, values, strict=True)
        }
        features |= {
            # In a near view, the few patches that are farthest away.
            "upper_haze": _reading(haze, self.veil_weights[_DISTANT], _UPPER),
            "upper_fading": _reading(fading, self.contrast_weights[_DISTANT], _UPPER),
            "horizon_tint": _sky_tint(photo) - self.usual_sky_tint[0],
            "near_blur": _reading(blur, self.contrast_weights[_NEAR]),
            "ground_light": _reading(brighter, np.ones(len(brighter))),
            "white_ground": self._whitened_share(light),
            "view_log_air_depth": self.sight[0],
            "view_log_blank_noise": self.sight[1],
        }
        return {name: float(value) for name, value in features.items() if math.isfinite(value)}

    def _own(self, measure: Floats) -> Floats:
        """Return a row for each of `patches`, from a measure of all the frame's patches."""
        return measure.reshape(-1, *measure.shape[2:]).take(self.patches, axis=0)

    def _haze_by_colour(self, photo: Patches) -> Floats:
        return _log_depth(self._own(photo.veil)) - _log_depth(self.usual_veil)

    def _whitened_share(self, light: Floats) -> float:
        """Return the share of the near zone that is usually dark, and now white, as under snow."""
        whiteness, weights = reduce(np.minimum, light.T), self.veil_weights[_NEAR]
        is_white = whiteness > exact_quantile(whiteness[np.isfinite(whiteness)], 0.1) + _WHITER_BY
        was_dark = reduce(np.maximum, self.usual_light.T) < _DARK
        return float(weights[is_white & was_dark].sum() / weights.sum())

    @property
    def distant_patches(self) -> Ints:
        """The patches that carry most of the distant zone's weight."""
        weights = self.veil_weights[_DISTANT]
        return np.asarray(self.patches[weights > 0.2 * np.quantile(weights, 0.99)])


_NO_SIGHT = np.log([LEAST_AIR_DEPTH, 1.0])


def _zone_weights(veil: Floats, ground: Mask, off_horizon: Floats) -> Floats:
    """Return each zone's weight on each patch, as zones x rows x columns, from far to near.

    Nothing far away is dark (He et al. 2009), and what is lower in a column is nearer. So a patch
    that is paler than anything above it, such as a roof under trees, is pale by its own light.
    """
    blue = np.where(ground, veil[..., BLUE], 9)
    purity = np.minimum.accumulate(blue, axis=0) / blue
    blueness = np.fmin(veil[..., BLUE] / veil[..., _RED], 1)
    darkness = np.maximum(1 - blue, 0.01)
    usable = ground * np.minimum(darkness / 0.15, 1)
    level = usable * np.exp(-off_horizon / _NEAR_THE_HORIZON)
    # The top row of patches is partly sky, which looks like air.
    inner = level * np.where(np.roll(ground, 1, axis=0), 1, 0.1)
    return np.array(
        [
            level * (purity * blue * blueness**2) ** 2,
            inner * purity * blueness**2 * darkness,
            inner * purity / (blue + 0.05),
            usable * -np.expm1(-off_horizon / (2 * _NEAR_THE_HORIZON)) / (blue + 0.05),
        ]
    )


def _sight(veil: Floats, weights: Floats, scatter: float) -> Floats:
    """Compute `HazeZones.sight`. Air is the sky-coloured veil beyond the darkest patches'."""
    blue = veil[:, BLUE]
    depth, least_depth = _depth(np.array([_reading(blue, weights), exact_quantile(blue, 0.02)]))
    redness = _reading(veil[:, _RED] / blue, weights)
    air = max(depth - least_depth, 0) * np.interp(redness, _REDNESS, (1, 0))
    return np.asarray(np.log([air + LEAST_AIR_DEPTH, scatter * (depth - air + _STRAY_DEPTH)]))


def _is_real_sky(log_contrasts: Floats, sky: Mask, days: int) -> bool:
    inside = shares_of(shrunk(sky, max(sky.shape) // 60)) > 0.99
    smoothest = np.fmin.reduce(log_contrasts[:, inside])
    share, contrast = _SMOOTH_SKY if days >= _DAYS_OF_ANY_SKY else _SMOOTH_CLOUDS
    return bool(np.sum(smoothest < math.log(contrast)) >= share * np.isfinite(smoothest).sum())


def _sky_tint(photo: Patches) -> float:
    return float(np.log(photo.airlight[:, BLUE] / photo.airlight[:, _RED]).mean())


_depth = partial(optical_depth, thickest_veil=_THICKEST_VEIL)


def _log_depth(veil: Floats) -> Floats:
    return np.asarray(np.log(_depth(veil) + _STRAY_DEPTH))


def _readings(values: Floats, weights: Floats, shares: Floats = _MIDDLE) -> list[float]:
    """Return the mean of weighted quantiles for each row of `weights`, or NaN for few values."""
    known = np.flatnonzero(np.isfinite(values))  # With a NaN, NumPy sorts far more slowly.
    order = known[values[known].argsort()]
    ordered, own = values[order].astype(float), weights.take(order, axis=1)
    below = own.cumsum(axis=1) - own / 2
    totals = own.sum(axis=1).tolist(), (_LEAST_SEEN * weights.sum(axis=1)).tolist()
    return [
        fmean(np.interp(shares * seen, passed, ordered).tolist()) if seen > least else math.nan
        for passed, seen, least in zip(below, *totals, strict=True)
    ]


def _reading(values: Floats, weights: Floats, shares: Floats = _MIDDLE) -> float:
    """Return `_readings` for one row of weights."""
    return _readings(values, weights[None], shares)[0]


def _median(stack: Floats) -> Floats:
    """Return the median along the first axis, ignoring NaN, ten times as fast as `np.nanmedian`."""
    if len(stack) == 1:
        return np.asarray(stack[0])
    ordered, count = np.sort(stack, axis=0), np.isfinite(stack).sum(axis=0, keepdims=True)
    lower, upper = (np.take_along_axis(ordered, at // 2, axis=0)[0] for at in (count - 1, count))
    return np.asarray((lower + upper) / 2)


def _scatter(stack: Floats) -> Floats:
    """Estimate a standard deviation from the median absolute deviation."""
    return 1.48 * _median(np.abs(stack - _median(stack)))
