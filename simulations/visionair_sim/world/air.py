"""How much light the air removes from a line of sight."""

from dataclasses import dataclass

import numpy as np

from visionair_model.arrays import Floats

# Where a camera's red, green and blue filters pass most, relative to 550 nm.
_WAVELENGTHS = np.array([610.0, 545.0, 465.0]) / 550

# Clean air at sea level (Bucholtz 1995, Applied Optics 34, 2765).
RAYLEIGH_PER_KM = 0.0115 * _WAVELENGTHS**-4.08

# The IMPROVE equation's value for coarse mass (Pitchford et al. 2007, JAWMA 57, 1326).
_DUST_M2_PER_G = 0.6
_GROWTH_LIMIT_PCT = 96.0
# Smoke absorbs more blue than red (Kirchstetter et al. 2004, JGR 109, D21208).
_SMOKE_COLOUR = _WAVELENGTHS**-2.0


@dataclass(frozen=True)
class Air:
    """The air in front of a camera. The defaults are typical of a dry day in a town."""

    pm25: float
    humidity_pct: float = 40.0
    mass_extinction_m2_per_g: float = 4.0
    angstrom_exponent: float = 1.3
    hygroscopicity: float = 0.15
    dust_ug_m3: float = 0.0
    fog_per_km: float = 0.0
    precip_mm: float = 0.0
    mixing_height_km: float = 1.0
    cloud_cover: float = 0.0
    aloft_optical_depth: float = 0.03
    snow_share: float = 0.0
    """The share of `precip_mm` that falls as snow."""
    mist_per_km: float = 0.0
    """Sea spray, and the drizzle and scud around rain, which no gauge records."""
    cloud_base_km: float = np.inf
    """Whatever rises higher than this above the camera is inside the cloud."""
    smoke_absorption: float = 0.0
    """The part of `haze_optical_depth` that smoke absorbs. It adds colour, and no extinction."""

    def particles_per_km(self) -> Floats:
        """Return extinction by fine particles in red, green and blue.

        They take up water as 1 + κ RH / (100 − RH) (Brock et al. 2016, ACP 16, 4987), and swollen
        particles scatter all colours more alike.
        """
        humidity = min(self.humidity_pct, _GROWTH_LIMIT_PCT)
        growth = 1 + self.hygroscopicity * humidity / (100 - humidity)
        colour = _WAVELENGTHS ** -(self.angstrom_exponent * growth**-0.25)
        return np.asarray(self.pm25 * self.mass_extinction_m2_per_g * 1e-3 * growth * colour)

    def grey_per_km(self) -> float:
        """Return extinction by dust, fog, mist, rain and snow, which has no colour."""
        return self.dust_ug_m3 * _DUST_M2_PER_G * 1e-3 + self.fog_per_km + self.rain_per_km()

    def rain_per_km(self) -> float:
        """Return extinction by what falls: rain, drizzle and snow.

        Rain follows Atlas (1953, Journal of Meteorology 10, 486). Snow hides about eight times
        as much: 1 mm of water an hour leaves some 2 km of visibility, give or take a factor of
        three (Rasmussen et al. 1999, Journal of Applied Meteorology 38, 1542).
        """
        rain_per_km = 0.25 * float((self.precip_mm - self.snow_mm) ** 0.63)
        snow_per_km = 2 * float(self.snow_mm**0.8)
        return rain_per_km + snow_per_km + self.mist_per_km

    @property
    def snow_mm(self) -> float:
        return self.precip_mm * self.snow_share

    def extinction_per_km(self) -> Floats:
        return np.asarray(RAYLEIGH_PER_KM + self.particles_per_km() + self.grey_per_km())

    def transmission(self, distance_km: Floats, height_km: Floats) -> Floats:
        """Return the share of red, green and blue that arrives from each of several surfaces.

        Particles thin out by e every `mixing_height_km`, so a summit is clearer than its foot.
        """
        climb = np.maximum(height_km, 0) / self.mixing_height_km
        density = np.divide(-np.expm1(-climb), climb, out=np.ones_like(climb), where=climb > 0)
        spared = np.outer(distance_km * (1 - density), self.particles_per_km())
        return np.asarray(np.exp(spared - np.outer(distance_km, self.extinction_per_km())))

    def smoke_tint(self) -> Floats:
        """Return what smoke leaves of diffuse daylight, which crosses it about three times."""
        return np.asarray(np.exp(-3 * min(self.smoke_absorption, 0.7) * _SMOKE_COLOUR))

    def haze_optical_depth(self) -> Floats:
        """Return the optical depth straight up through the mixed layer and any smoke above it."""
        mixed = (self.particles_per_km() + self.grey_per_km()) * self.mixing_height_km
        return np.asarray(mixed + self.aloft_optical_depth / _WAVELENGTHS)
