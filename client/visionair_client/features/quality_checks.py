"""Measurements that tell a daylit view of the horizon from everything else."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import cv2
import numpy as np

from visionair_client.features.frame import (
    Frame,
    Plane,
    grown,
    magnitude,
    mean_in,
    quantile,
    resized_mask,
    shrunk,
)
from visionair_client.features.sky import skyline_rows
from visionair_data.photos.srgb import to_linear
from visionair_model.arrays import Floats, Ints, Mask, Pixels

_FLOOR = 1e-3
# The share of a frame that is left when all but a few lines across it are taken away.
_ALL_BUT_EDGES = 0.995
_WHITE, _BAR_BLACK = 250, 20


@dataclass(frozen=True, eq=False)
class QualityChecks:
    """A frame and its sky. Each cue is worked out when it is first asked for.

    Levels are sRGB values, 0 to 255. Slopes are in levels per pixel of the frame.
    """

    frame: Frame
    sky: Mask

    @cached_property
    def sky_share(self) -> float:
        return float(np.count_nonzero(self.sky) / np.count_nonzero(self.frame.inside))

    @cached_property
    def top_cover(self) -> float:
        """The share of sky in the top tenth of the picture."""
        inside = self.frame.inside
        first = int(inside.any(axis=1).argmax())
        top = slice(first, first + len(inside) // 10)
        return float(np.count_nonzero(self.sky[top]) / np.count_nonzero(inside[top]))

    @cached_property
    def top_is_black(self) -> bool:
        """Whether the top of the frame is black, as a night sky is away from a city's glow."""
        return quantile(self.frame.brightest[: len(self.sky) // 6].ravel(), 0.4) < 25

    @cached_property
    def horizon_width(self) -> float:
        """The share of columns that have ground under their sky, or no sky."""
        lowest_inside = skyline_rows(self.frame.inside)
        return float(np.mean(lowest_inside - self._skyline >= 0.03 * len(self.sky)))

    @cached_property
    def level_width(self) -> float:
        """The share of columns whose skyline lies in one level band, a sixth of the frame deep.

        Distant things all stand at the horizon. Near ones reach any height.
        """
        height, width = self.sky.shape
        counts = np.bincount(self._skyline, minlength=height + 1)[height // 12 : -height // 30]
        return float(np.convolve(counts, np.ones(height // 6)).max() / width)

    @cached_property
    def subject_height(self) -> float:
        """How far the middle of the skyline stands above both its ends, as a share of the frame."""
        height, width = self.sky.shape
        ends = min(self._skyline[: width // 4].max(), self._skyline[-width // 4 :].max())
        return float((ends - quantile(self._skyline[width // 3 : -width // 3], 0.5)) / height)

    @cached_property
    def skyline_detail(self) -> float:
        """The usual slope just under the skyline, against that of the skyline itself."""
        band = self._ground & grown(self.sky, 14) & ~grown(self.sky, 4)
        rim = self._ground & grown(self.sky, 3)
        return quantile(self._slopes[band], 0.5) / max(quantile(self._slopes[rim], 0.8), _FLOOR)

    @cached_property
    def sky_level(self) -> float:
        """The level of the sky's brighter part, in its brightest channel."""
        return quantile(self.frame.brightest[self._overhead][::4], 0.8)

    @cached_property
    def sky_is_burnt_out(self) -> bool:
        return quantile(self.frame.grey[self._overhead][::4], 0.05) >= _WHITE

    @cached_property
    def sky_roughness(self) -> float:
        """The sky's usual slope, as a share of its level."""
        return quantile(self._slopes[self.sky][::4], 0.5) / max(self.sky_level, 1)

    @cached_property
    def sky_warmth(self) -> float:
        """Log of red over blue: about -1 for clear sky, 0 for cloud or smog, more for dust."""
        return float(self._sky_colour[0] - self._sky_colour[2])

    @cached_property
    def sky_tint(self) -> float:
        """How far green lies outside the range from red to blue, in logs.

        Scattering changes steadily with wavelength, so no daytime sky is green or magenta.
        """
        red, green, blue = self._sky_colour
        return float(max(green - max(red, blue), min(red, blue) - green, 0))

    @cached_property
    def sky_warmth_range(self) -> tuple[float, float]:
        """`sky_warmth` where the sky is bluest and warmest, leaving out a tenth at each end."""
        red, _, blue = self._sky_colours
        return quantile(red - blue, 0.1), quantile(red - blue, 0.9)

    @cached_property
    def sky_purple(self) -> float:
        """How far green falls short of the mean of red and blue, in logs, in the purplest tenth."""
        red, green, blue = self._sky_colours
        return quantile((red + blue) / 2 - green, 0.9)

    @cached_property
    def highlight_warmth(self) -> float:
        """Log of red over blue in the ground's brightest tenth, which shows what lights it."""
        highlights = self._under_skyline & (self.frame.grey >= self.ground_level(0.9))
        red, _, blue = np.log(mean_in(self.frame.linear, highlights) + _FLOOR)
        return float(red - blue)

    def ground_level(self, share: float) -> float:
        """Return the grey level that `share` of the ground lies below."""
        return float(np.searchsorted(self._ground_levels, share * self._ground_levels[-1]))

    def ground_over_sky(self, share: float) -> float:
        """Return that level's light as a multiple of the sky's, so that exposure cancels."""
        return float(((self.ground_level(share) + 14) / (self.sky_level + 14)) ** 2.4)

    @cached_property
    def bright_spots(self) -> int:
        """How many separate places are brighter than the sky."""
        spots = (self.frame.grey > self.sky_level) & ~self._overhead
        return cv2.connectedComponents(spots.view(np.uint8))[0] - 1

    @cached_property
    def lamps(self) -> int:
        """How many warm points outshine both the sky and all that is around them."""
        sky_red = float(np.median(self.frame.linear[..., 0][self._overhead]))
        return self._warm_points(~self._overhead, least_red=1.5 * sky_red, red_over_blue=2)

    @cached_property
    def faint_lamps(self) -> int:
        """How many orange points far outshine the ground, though the sky may be brighter."""
        ground_red = quantile(self.frame.linear[..., 0][self._under_skyline], 0.95)
        # In a black ground, noise would pass for lamps.
        least_red = max(3 * ground_red, 0.1)
        return self._warm_points(self._under_skyline, least_red, red_over_blue=4)

    @cached_property
    def plain_share(self) -> float:
        """The least share that has the frame's main colour, of the whole or of any one edge."""
        pixels = self.frame.pixels
        colour = np.median(pixels[::4, ::4].reshape(-1, 3), axis=0)
        plain = cv2.inRange(pixels, colour - 2, colour + 2) > 0
        return float(min(part.mean() for part in (plain, *plain[[0, -1]], *plain.T[[0, -1]])))

    @cached_property
    def bar_share(self) -> float:
        """The share that black bars cover on two opposite sides. They may hold a few symbols."""
        black = self.frame.brightest < _BAR_BLACK
        shares = [0.0]
        for lines in (black.mean(axis=0), black.mean(axis=1)):
            picture = np.flatnonzero(lines < 0.3)
            if len(picture) and picture[0] > 2 and picture[-1] < len(lines) - 3:
                bars = np.r_[lines[: picture[0] - 1], lines[picture[-1] + 2 :]]
                if min(lines[picture[0] - 2], lines[picture[-1] + 2], np.median(bars)) > 0.98:
                    shares.append(len(bars) / len(lines))
        return max(shares)

    @cached_property
    def strongest_slope(self) -> float:
        return max(self._strongest_by_axis)

    @cached_property
    def sharpness(self) -> float:
        """The share of their slope that the strongest edges lose when blurred once more.

        A blurred edge has little left to lose (Crete et al. 2007), while haze scales both slopes
        alike. A shaken camera blurs along one axis, so the worse axis counts, unless it has no
        edges to judge by, as across a sea horizon.
        """
        blurred = cast("Plane", cv2.GaussianBlur(self.frame.grey.astype(np.float32), (7, 7), 1.5))
        return min(
            1 - self._strongest(after) / max(before, _FLOOR)
            for before, after in zip(self._strongest_by_axis, _gradient(blurred), strict=True)
            if before >= 0.12 * self.strongest_slope
        )

    @cached_property
    def colourfulness(self) -> float:
        """The mean distance of red and blue from green, in levels."""
        red, green, blue = self.frame.channels
        return cv2.mean(cv2.absdiff(red, green))[0] + cv2.mean(cv2.absdiff(blue, green))[0]

    @cached_property
    def _ground(self) -> Mask:
        return self.frame.inside & ~self.sky

    @cached_property
    def _under_skyline(self) -> Mask:
        """The ground, without the rim into which the sky's light bleeds."""
        return self.frame.inside & ~grown(self._overhead, 2)

    @cached_property
    def _skyline(self) -> Ints:
        return skyline_rows(self.sky)

    @cached_property
    def _overhead(self) -> Mask:
        """The sky or, where hardly any was found, the top of the frame."""
        if self.sky_share > 0.03:
            return self.sky
        return self.frame.inside & (np.arange(len(self.sky))[:, None] < len(self.sky) // 6)

    @cached_property
    def _sky_colour(self) -> Floats:
        return cast("Floats", np.log(mean_in(self.frame.linear, self._overhead) + _FLOOR))

    @cached_property
    def _sky_colours(self) -> Floats:
        """Rows of log red, green and blue, for a sample of the sky's pixels."""
        return cast("Floats", np.log(self.frame.linear[self._overhead][::4].T + _FLOOR))

    @cached_property
    def _ground_levels(self) -> Floats:
        """The cumulative histogram of the ground's grey."""
        ground = (self.frame.inside & ~self._overhead).view(np.uint8)
        return np.cumsum(cv2.calcHist([self.frame.grey], [0], ground, [256], [0, 256]), dtype=float)

    @cached_property
    def _slopes_by_axis(self) -> list[Plane]:
        return _gradient(self.frame.grey)

    @cached_property
    def _slopes(self) -> Plane:
        return magnitude(*self._slopes_by_axis)

    @cached_property
    def _clear_of_border(self) -> Mask:
        return shrunk(self.frame.inside, 3)[::2, 1::2]

    @cached_property
    def _strongest_by_axis(self) -> list[float]:
        return [self._strongest(slopes) for slopes in self._slopes_by_axis]

    def _warm_points(self, within: Mask, least_red: float, red_over_blue: float) -> int:
        """Count lamp-like points in the original photo, as the frame averages them away."""
        pixels = self.frame.original
        red, blue = to_linear(pixels[..., 0]), to_linear(pixels[..., 2])
        around = cv2.blur(red, (max(9, max(red.shape) // 42),) * 2)
        lit = (red > least_red) & (red > 5 * around) & (red > red_over_blue * blue)
        lit &= resized_mask(within, red.shape)
        return cv2.connectedComponents(lit.view(np.uint8))[0] - 1

    def _strongest(self, slopes: Plane) -> float:
        return quantile(np.abs(slopes[::2, 1::2][self._clear_of_border]), _ALL_BUT_EDGES)


def _gradient(grey: Pixels | Plane) -> list[Plane]:
    """Return the slopes across and down."""
    return [cast("Plane", cv2.Sobel(grey, cv2.CV_32F, x, 1 - x, scale=1 / 8)) for x in (1, 0)]
