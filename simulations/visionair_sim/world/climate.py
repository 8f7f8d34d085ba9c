"""A year of hourly weather and city-wide pollution."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

import numpy as np

from visionair_model.arrays import Floats, Mask
from visionair_sim.world.air import Air
from visionair_sim.world.noise import evenly, log_uniform, wander
from visionair_sim.world.smoke import random_smoke
from visionair_sim.world.snow import SNOW_BELOW_C, Snow, snow_cover

DAYS = 365
HOURS = 24 * DAYS
_YEAR = 2025
_DAY = np.arange(HOURS) / 24
_HOUR = np.arange(HOURS) % 24 + 0.5
_LAPSE_C_PER_KM = 6.5


@dataclass(frozen=True)
class Climate:
    """What makes one city's year unlike another's."""

    lat: float
    lon: float
    altitude_m: float
    dryness_c: float
    """The usual gap between temperature and dew point."""
    median_pm25: float
    dirtiest_day: float
    seasonality: float
    """The amplitude of log PM2.5 over the year."""
    warmth_effect: float
    pressure_effect: float
    """This and `warmth_effect`: the change in log PM2.5 per standard deviation of the anomaly."""
    dust_ratio: float
    """Coarse mass over PM2.5."""
    chill_c: float = 0.0
    """How much colder it is than its latitude and altitude imply."""
    storminess: float = 0.0
    """More cloud and rain than its dryness implies, in standard deviations of the weather."""
    wet_winter: float = 0.0
    """How much stormier winter is than the year. It is negative under a summer monsoon."""
    damp_winter: float = 0.2
    """The amplitude over the year of the log of the dew point's gap."""
    daily_swing_c: float = 5.0
    fog_share: float = 0.0
    """The share of damp hours in which the air saturates, as under fog from a sea or a valley."""
    low_cloud_share: float = 0.0
    """The share of cloudy hours whose cloud is low enough to hide things."""
    mist_per_km: float = 0.0
    """The usual extinction by drizzle and scud in stormy weather."""
    sea_spray_per_km: float = 0.0
    showeriness: float = 0.0
    """The spread of the log of the rain in view over the rain that is reported."""
    variability: float = 1.0
    """Scales every swing of log PM2.5 but rain's and smoke's."""
    damp_effect: float = 0.0
    """As `warmth_effect`, for moisture. Where it is positive, smog is humid and grey."""
    washout: float = 0.7
    """The most by which rain lowers log PM2.5."""
    mass_extinction_m2_per_g: float = 3.9
    particle_variety: float = 0.13
    """The spread of the log of the mass extinction, from day to day."""
    hygroscopicity: float = 0.14
    smoke_episodes: int = 0

    @property
    def start(self) -> datetime:
        """Return local midnight at the start of the year."""
        return datetime(_YEAR, 1, 1, tzinfo=timezone(timedelta(hours=round(self.lon / 15))))

    def summer(self, day: Floats | float) -> Floats:
        """Return the season, from −1 in the coldest week to 1 in the warmest."""
        return np.asarray(np.sign(self.lat) * np.cos(2 * np.pi * (day - 200) / DAYS))

    def leaf(self, day: float) -> float:
        """Return how green the trees are, from 0 to 1. In the tropics they stay green."""
        deciduous = np.clip((abs(self.lat) - 18) / 22, 0, 1)
        return float(1 - deciduous * np.clip(0.35 - 1.2 * self.summer(day), 0, 1))


DEFAULT_CLIMATE = Climate(
    lat=34.0,
    lon=74.0,
    altitude_m=150,
    dryness_c=8,
    median_pm25=40,
    dirtiest_day=5,
    seasonality=0.4,
    warmth_effect=0.05,
    pressure_effect=0.1,
    dust_ratio=0.8,
)


def random_climate(rng: np.random.Generator, number: int) -> Climate:
    """Draw a climate. Consecutive numbers spread evenly from the cleanest air to the dirtiest."""
    dirtiness = evenly(number, 2) ** 1.1
    lat = rng.triangular(0, 48, 57) * rng.choice([1, -1], p=[0.75, 0.25])
    dryness_c = 3 * (14 / 3) ** evenly(number, 11)
    midwinter = 17 if lat > 0 else 200
    winter_smog = rng.random() < 0.4
    # Heating, crop fires and dust storms each have their season, and a warm spell may bring
    # smog or clear it, so that no rule about temperature or pressure holds in every city.
    return Climate(
        lat=lat,
        lon=rng.uniform(-120, 140),
        altitude_m=log_uniform(rng, 10, 1800),
        chill_c=rng.uniform(0, abs(lat) / 10),
        dryness_c=dryness_c,
        median_pm25=3 * (100 / 3) ** dirtiness,
        dirtiest_day=rng.normal(midwinter, 20) if winter_smog else rng.uniform(0, DAYS),
        seasonality=rng.uniform(0.1, 0.55),
        warmth_effect=rng.uniform(-0.2, 0.2),
        pressure_effect=rng.uniform(-0.2, 0.2),
        dust_ratio=log_uniform(rng, 0.4, 2),
        storminess=rng.uniform(0, 0.6),
        wet_winter=rng.uniform(-0.4, 0.7),
        damp_winter=rng.uniform(0.5, 0.9) if winter_smog else rng.uniform(0, 0.5),
        daily_swing_c=dryness_c**0.7 * rng.uniform(0.8, 1.2),
        fog_share=rng.uniform(0.05, 0.4),
        low_cloud_share=rng.uniform(0.5, 0.95),
        mist_per_km=log_uniform(rng, 0.05, 0.25),
        sea_spray_per_km=log_uniform(rng, 0.003, 0.05),
        showeriness=rng.uniform(0.4, 0.9),
        variability=rng.uniform(0.6, 1.05),
        damp_effect=rng.uniform(0.1, 0.3) if winter_smog else rng.uniform(-0.15, 0.1),
        washout=rng.uniform(0.6, 1.2),
        mass_extinction_m2_per_g=log_uniform(rng, 2.5, 5),
        particle_variety=rng.uniform(0.13, 0.3),
        hygroscopicity=log_uniform(rng, 0.09, 0.25),
        smoke_episodes=int(rng.integers(3, 8)) if rng.random() < 0.95 - 0.5 * dirtiness else 0,
    )


class Year:
    """Hourly series from `climate.start`. `weather` has one for each weather column."""

    def __init__(self, climate: Climate, rng: np.random.Generator) -> None:
        fires, clouds = rng.spawn(2)
        fire_season = np.exp(3 * climate.summer(_DAY - fires.uniform(-40, 70)))
        self.smoke = random_smoke(fires, fire_season, climate.smoke_episodes, climate.median_pm25)
        dry_spell, summer = self.smoke.dry_spell, climate.summer(_DAY)

        warmth, pressure, moisture = (wander(rng, HOURS, memory) for memory in (90, 70, 40))
        storminess = 0.7 * moisture - 0.4 * pressure + 0.6 * wander(rng, HOURS, 8)
        storminess -= (climate.dryness_c - 8) / 10
        storminess += climate.storminess - climate.wet_winter * summer
        storminess -= dry_spell * np.maximum(storminess + 1, 0)
        self.cloud_cover = np.clip(0.22 + 0.55 * storminess, 0, 1)
        precip_mm = 2.5 * np.maximum(storminess - 1.55, 0) ** 1.3

        afternoon = np.cos(2 * np.pi * (_HOUR - 15) / 24) * (1 - 0.6 * self.cloud_cover)
        temperature_c = (
            28
            - climate.chill_c
            - 0.006 * climate.lat**2
            - 0.005 * climate.altitude_m
            + 0.26 * abs(climate.lat) * summer
            + (1 + abs(climate.lat) / 22) * warmth
            + climate.daily_swing_c * afternoon
            + 3 * dry_spell
        )
        dew_gap_c = climate.dryness_c * np.exp(climate.damp_winter * summer - 0.45 * moisture)
        dew_gap_c = dew_gap_c + climate.daily_swing_c * afternoon - 1 + 5 * dry_spell
        # The haze of a humid spell is as often smoke as that of a dry one.
        dew_gap_c *= np.where(self.smoke.pm25 > 0, 0.55 + 0.45 * dry_spell, 1)
        dew_gap_c = np.maximum(dew_gap_c / (1 + 1.5 * precip_mm), 0.1)
        dew_gap_c[(dew_gap_c < 4) & _spells(clouds, climate.fog_share, 12)] *= 0.25
        breeze = wander(rng, HOURS, 20)
        wind_ms = 2.2 * np.exp(0.45 * breeze + 0.25 * afternoon)
        wind_deg = (rng.uniform(0, 360) + 100 * wander(rng, HOURS, 30)) % 360
        self.weather: dict[str, Floats] = {
            "temperature_c": temperature_c,
            "humidity_pct": 100 * _vapour(temperature_c - dew_gap_c) / _vapour(temperature_c),
            "wind_speed_ms": wind_ms,
            "wind_dir_deg": wind_deg,
            "pressure_hpa": (1014 + (2 + abs(climate.lat) / 9) * pressure)
            * np.exp(-climate.altitude_m / 8400),
            "precip_mm": precip_mm,
        }

        washout = np.convolve(precip_mm, np.exp(-np.arange(48) / 12))[:HOURS]
        log_pm25 = climate.variability * (
            climate.seasonality * np.cos(2 * np.pi * (_DAY - climate.dirtiest_day) / DAYS)
            + climate.warmth_effect * warmth
            + climate.pressure_effect * pressure
            + 0.45 * wander(rng, HOURS, 50)
            + 0.8 * np.maximum(wander(rng, HOURS, 60) - 1.5, 0)  # Stagnant spells.
            + 0.12 * np.cos(np.radians(wind_deg) - rng.uniform(0, 2 * np.pi))
            + 0.08 * np.cos(4 * np.pi * (_HOUR - 8.5) / 24)  # Rush hours.
            - 0.2 * afternoon
            - 0.22 * breeze
            + climate.damp_effect * moisture * (precip_mm == 0)
        ) - climate.washout * np.tanh(washout / 4)
        local_pm25 = climate.median_pm25 * np.exp(log_pm25 - np.median(log_pm25))
        self.pm25: Floats = local_pm25 + self.smoke.pm25

        foggy = (dew_gap_c < 1.2) & (wind_ms < 2.5) & (precip_mm == 0)
        self.fog_per_km: Floats = foggy * np.exp(0.2 + 0.8 * wander(rng, HOURS, 6))
        self._mass_extinction = climate.mass_extinction_m2_per_g * np.exp(
            climate.particle_variety * wander(rng, HOURS, 30)
        )
        self._angstrom = np.clip(1.3 + 0.25 * wander(rng, HOURS, 40), 0.5, 2)
        self._hygroscopicity = climate.hygroscopicity * np.exp(0.3 * wander(rng, HOURS, 60))
        self._dust_ratio = climate.dust_ratio * np.exp(0.6 * wander(rng, HOURS, 30))
        # Smog builds up under a low lid, and haze aloft comes from elsewhere. So the sky says less
        # about the air at the ground than the distance does, as in real photos.
        lid = 0.3 * (summer + afternoon) + 0.45 * wander(rng, HOURS, 24)
        self._mixing_km = 0.55 * np.exp(lid) * (local_pm25 / climate.median_pm25) ** -0.45
        self._aloft = 0.03 * np.exp(wander(rng, HOURS, 24))

        self._precip_mm = precip_mm * np.exp(climate.showeriness * wander(clouds, HOURS, 2))
        # Drizzle and scud set in before a gauge records rain, and wind whips up spray.
        drizzle = np.clip((storminess - 1.1) / 0.6, 0, 1) * np.exp(-dew_gap_c / 4)
        self._mist_per_km = np.exp(0.7 * wander(clouds, HOURS, 4)) * (
            climate.mist_per_km * drizzle + climate.sea_spray_per_km * wind_ms / 2.2
        )
        # Cloud forms 125 m up for each degree of the dew point's gap (Lawrence 2005, BAMS 86, 225).
        base_km = (0.15 + 0.125 * dew_gap_c) * np.exp(0.4 * wander(clouds, HOURS, 6))
        low = (self.cloud_cover > 0.7) & _spells(clouds, climate.low_cloud_share, 12)
        self._cloud_base_km = np.where(low, base_km, np.inf)

        self._snowing = temperature_c < SNOW_BELOW_C
        self._snow_cover = snow_cover(precip_mm * self._snowing, temperature_c)
        # Old snow lasts down to about the height at which the past month averaged 2 °C.
        month_c = (
            np.convolve(np.r_[temperature_c[-719:], temperature_c], np.ones(720), "valid") / 720
        )
        self._snowline_km = np.maximum((month_c - 2) / _LAPSE_C_PER_KM, 0.2)

    def snow(self, hour: int) -> Snow:
        return Snow(float(self._snow_cover[hour]), float(self._snowline_km[hour]))

    def air(self, hour: int, pm25: float) -> Air:
        """Return the air during `hour` at a place where PM2.5 is `pm25`."""
        smoke = float(self.smoke.pm25[hour] / self.pm25[hour])

        def mixed(local: float, of_smoke: float) -> float:
            return float(local + smoke * (of_smoke - local))

        # Smoke is fine, and takes up little water (Reid et al. 2005, ACP 5, 827).
        mass_extinction = float(self._mass_extinction[hour])
        mixing_km = mixed(self._mixing_km[hour], self.smoke.depth_km[hour])
        smoke_aloft = float(self.smoke.aloft_optical_depth[hour])
        smoke_depth = smoke * pm25 * mass_extinction * 1e-3 * mixing_km + smoke_aloft
        return Air(
            pm25=pm25,
            humidity_pct=float(self.weather["humidity_pct"][hour]),
            mass_extinction_m2_per_g=mass_extinction,
            angstrom_exponent=mixed(self._angstrom[hour], self._angstrom[hour] + 0.3),
            hygroscopicity=mixed(self._hygroscopicity[hour], 0.06),
            dust_ug_m3=float(self._dust_ratio[hour] * pm25) * (1 - smoke),
            fog_per_km=float(self.fog_per_km[hour]),
            precip_mm=float(self._precip_mm[hour]),
            mixing_height_km=mixing_km,
            cloud_cover=float(self.cloud_cover[hour]),
            aloft_optical_depth=float(self._aloft[hour]) + smoke_aloft,
            snow_share=float(self._snowing[hour]),
            mist_per_km=float(self._mist_per_km[hour]),
            cloud_base_km=float(self._cloud_base_km[hour]),
            smoke_absorption=smoke_depth * float(self.smoke.absorbed_share[hour]),
        )


def _spells(rng: np.random.Generator, share: float, memory_h: float) -> Mask:
    """Return True in `share` of the hours, in runs."""
    return np.asarray(wander(rng, HOURS, memory_h).argsort().argsort() < share * HOURS)


def _vapour(temperature_c: Floats) -> Floats:
    """Return relative saturation pressure, by Magnus's formula (Alduchov and Eskridge 1996)."""
    return np.asarray(np.exp(17.625 * temperature_c / (243.04 + temperature_c)))
