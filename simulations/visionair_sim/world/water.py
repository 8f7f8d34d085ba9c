"""How open water mirrors the sky and the sun."""

import numpy as np

from visionair_model.arrays import Floats

# Waves turn their near sides to a camera, so even the farthest water mirrors sky this high.
WAVE_TILT_DEG = 9.0


def reflectance(cos_incidence: Floats) -> Floats:
    """Return Fresnel's reflectance of water (Schlick 1994, Computer Graphics Forum 13, 233)."""
    return np.asarray(0.02 + 0.98 * (1 - cos_incidence) ** 5)


def glitter(down: Floats, bearing: Floats, sun_up: float, wind_ms: float) -> Floats:
    """Return the radiance of sun glitter, relative to a white surface that faces the sun.

    The camera looks `down` below the horizon and `bearing` away from the sun, all in radians.
    Wave slopes are Gaussian (Cox and Munk 1954, JOSA 44, 838).
    """
    slope_variance = 0.003 + 0.00512 * wind_ms
    cos_between = np.sin(down) * np.sin(sun_up) - np.cos(down) * np.cos(sun_up) * np.cos(bearing)
    cos_incidence = np.sqrt((1 + cos_between) / 2)
    cos2_tilt = ((np.sin(down) + np.sin(sun_up)) / (2 * cos_incidence)) ** 2
    facets = np.exp((1 - 1 / cos2_tilt) / slope_variance) / (slope_variance * cos2_tilt**2)
    # Waves hide one another at a grazing angle, which keeps the horizon's radiance finite.
    seen = np.sin(down) + np.sqrt(slope_variance)
    return np.asarray(reflectance(cos_incidence) * facets / (4 * seen))
