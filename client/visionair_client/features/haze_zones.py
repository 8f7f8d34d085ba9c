"""Which patches of a scene respond to the air, learned from aligned photos, and their reading.

A patch's *veil* is its darkest point as a share of the sky's light, which gives its optical depth.
That is extinction times distance. So its log, less its usual value, is the log of today's
extinction over the usual, as far as the veil is air and not the patch's own light.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from visionair_client.features.frame import shrunk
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
        horizon = np.percentile(skyline[skyline > 0], 80) / max(sky.shape)
        off_horizon = np.abs((np.arange(len(ground)) + 0.5) * row_height(sky.shape) - horizon)
        zones = _zone_weights(veil, ground, off_horizon[:, None])[:, ground]
        depths, contrasts_seen = _log_depth(veils[:, ground, BLUE]), contrasts[:, ground]
        usual_contrast = _median(contrasts_seen)
        # A patch that the light changes less counts more, but few photos cannot show which do.
        doubt = 0.15 + 0.6 / len(photos)
        veil_weights = zones / (_scatter(depths) + doubt) ** 2
        has_pattern = np.clip(usual_contrast - math.log(0.006), 0.01, 1)
        contrast_weights = zones * has_pattern / (_scatter(contrasts_seen) + doubt * 2 / 3) ** 2

        distant = veil_weights[_DISTANT, None]
        hazes = np.ravel([_reading(one, distant) for one in depths - _median(depths)])
        hazes = hazes[np.isfinite(hazes)]
        scatter = math.sqrt((days * hazes.var() + _PRIOR_SCATTER**2) / (days + 1))
        is_open = _is_real_sky(contrasts, sky, days)
        return cls(
            patches=np.flatnonzero(ground).astype(np.int32),
            usual_veil=veil[ground],
            usual_log_contrast=usual_contrast,
            usual_log_sharpness=_median(sharpnesses[:, ground]),
            usual_light=_median(lights[:, ground]) + 1e-3,
            veil_weights=veil_weights.astype(np.float32),
            contrast_weights=contrast_weights.astype(np.float32),
            usual_sky_tint=np.median([_sky_tint(photo) for photo in photos], keepdims=True),
            sight=_sight(veil[ground], distant, scatter) if is_open else _NO_SIGHT,
        )

    def veil(self, photo: Patches) -> Floats:
        """Return the share of the sky's light that each zone shows."""
        return _reading(photo.veil[..., BLUE].ravel()[self.patches], self.veil_weights)

    def read(self, photo: Patches) -> dict[str, float] | None:
        """Return a photo's features against the usual look, or None if too little of it shows."""
        veil, light = (part.reshape(-1, 3)[self.patches] for part in (photo.veil, photo.light))
        by_colour = _log_depth(veil) - _log_depth(self.usual_veil)
        haze = by_colour[:, BLUE]
        fading = self.usual_log_contrast - photo.log_contrast.ravel()[self.patches]
        blur = self.usual_log_sharpness - photo.log_sharpness.ravel()[self.patches]
        by_zone = {
            "haze": _reading(haze, self.veil_weights),
            "fading": _reading(fading, self.contrast_weights),
            # Fine particles veil the shadows in blue; sunlit ground and grey fog do not.
            "tint": _reading(haze - by_colour[:, :BLUE].mean(axis=1), self.veil_weights),
            "veil": self.veil(photo),
        }
        if np.isnan(by_zone["haze"][:_NEAR]).any():
            return None
        brighter = np.log(light[:, _GREEN] / self.usual_light[:, _GREEN] + 1e-3)
        features = {
            f"{zone}_{what}": value
            for what, values in by_zone.items()
            for zone, value in zip(ZONES, values, strict=True)
        }
        features |= {
            # In a near view, the few patches that are farthest away.
            "upper_haze": _reading(haze, self.veil_weights, _UPPER)[_DISTANT],
            "upper_fading": _reading(fading, self.contrast_weights, _UPPER)[_DISTANT],
            "horizon_tint": _sky_tint(photo) - self.usual_sky_tint[0],
            "near_blur": _reading(blur, self.contrast_weights)[_NEAR],
            "ground_light": _reading(brighter, np.ones((1, len(brighter))))[0],
            "white_ground": self._whitened_share(light),
            "view_log_air_depth": self.sight[0],
            "view_log_blank_noise": self.sight[1],
        }
        return {name: float(value) for name, value in features.items() if np.isfinite(value)}

    def _whitened_share(self, light: Floats) -> float:
        """Return the share of the near zone that is usually dark, and now white, as under snow."""
        whiteness = light.min(axis=1)
        is_white = whiteness > np.nanquantile(whiteness, 0.1) + _WHITER_BY
        was_dark = self.usual_light.max(axis=1) < _DARK
        return float(np.average(is_white & was_dark, weights=self.veil_weights[_NEAR]))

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
    depth, darkest = _depth(_reading(veil[:, BLUE], weights)[0]), np.quantile(veil[:, BLUE], 0.02)
    redness = _reading(veil[:, _RED] / veil[:, BLUE], weights)[0]
    air = max(depth - _depth(darkest), 0) * np.interp(redness, _REDNESS, (1, 0))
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


def _reading(values: Floats, weights: Floats, shares: Floats = _MIDDLE) -> Floats:
    """Return the mean of weighted quantiles for each row of `weights`, or NaN for few values."""
    order = np.argsort(values)[: np.isfinite(values).sum()]
    ordered, own = values[order], weights[:, order]
    below = np.cumsum(own, axis=1) - own / 2
    return np.array(
        [
            np.interp(shares * seen, passed, ordered).mean() if seen > least else np.nan
            for passed, seen, least in zip(
                below, own.sum(axis=1), _LEAST_SEEN * weights.sum(axis=1), strict=True
            )
        ]
    )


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
