"""A city of stations and phones. Everything in it follows from the seed."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import IntEnum
from functools import cached_property
from itertools import islice

import numpy as np
from astral import Observer
from astral.sun import zenith_and_azimuth

from visionair_data.sun import DAYLIGHT_ELEVATION_DEG
from visionair_model.arrays import Floats, Ints
from visionair_model.conditions import RANGES, Conditions
from visionair_sim.world.air import Air
from visionair_sim.world.camera import (
    Camera,
    aged,
    as_roof_camera,
    as_webcam,
    random_camera,
    varied,
)
from visionair_sim.world.climate import DAYS, DEFAULT_CLIMATE, HOURS, Year, random_climate
from visionair_sim.world.foreground import ordinary_view, with_crane
from visionair_sim.world.noise import log_uniform, wander
from visionair_sim.world.optics import Sun, render
from visionair_sim.world.scene import Scene, random_scene
from visionair_sim.world.snow import Snow
from visionair_sim.world.terrain import PLAIN, terrain_of

ONE_OFF = -1
WEBCAM = 10**9
"""Phones from this number on are fixed webcams: `city.shots(WEBCAM)`, `city.shots(WEBCAM + 1)`."""
WEBCAM_PHOTOS = 100
ROOF_CAMERA = 2 * WEBCAM
"""Webcams from this number on are cheap ones, with whatever view their roof or field has."""
ROOF_CAMERA_PHOTOS = 48
FIRST_PHOTOS = 14
"""So many of a roof camera's photos are of its first week."""
# Of roof cameras: those that a crane goes up in front of, and those whose picture changes.
_CRANE_SHARE, _AGED_SHARE = 0.2, 0.5
# Severe smoke is rare, and a model must still meet enough of it.
_SMOKE_PHOTOS_TIMES = 3
_RADIUS_KM = 15.0
_KM_PER_DEGREE = 111.2
_STATIONS = 8
_PLUMES = 32
# A station any nearer could have labelled the photo.
_NEAREST_PAST_KM = 2.0
_MAX_PM25, _HIGHEST_LABEL = 1000.0, 1500.0
# How far a weather service is from the weather at the phone: a standard deviation.
_WEATHER_ERROR = {
    "temperature_c": 1.0,
    "humidity_pct": 6.0,
    "wind_speed_ms": 0.5,
    "wind_dir_deg": 20.0,
    "pressure_hpa": 0.7,
    "precip_mm": 0.0,
}


class _Stream(IntEnum):
    """Each part draws from its own generator, so that none depends on what was asked before."""

    CLIMATE = 0
    WEATHER = 1
    PLUMES = 2
    STATIONS = 3
    HABITS = 4
    CAMERA = 5
    VIEW = 6
    PHOTO = 7
    CHANGES = 8


@dataclass(frozen=True)
class Shot:
    jpeg: bytes
    conditions: Conditions
    pm25: float
    """The label: what a portable sensor beside the phone read."""
    view: int
    """Which of the phone's views this shows, or `ONE_OFF`."""


@dataclass(frozen=True)
class Moment:
    """A photo before it is rendered, with the truth that its label only approximates."""

    conditions: Conditions
    pm25: float
    view: int
    air: Air
    sun: Sun
    leaf: float
    snow: Snow


@dataclass(frozen=True, eq=False)
class Station:
    name: str
    lat: float
    lon: float
    pm25: Floats
    """One mean for each hour from the city's `climate.start`; NaN during an outage."""


class City:
    """City 0 is a polluted town on an inland plain. Other seeds span the world's air and land."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self.climate = random_climate(self._rng(_Stream.CLIMATE), seed) if seed else DEFAULT_CLIMATE
        self.terrain = terrain_of(seed) if seed else PLAIN

    def __reduce__(self) -> tuple[type["City"], tuple[int]]:
        return City, (self.seed,)

    def shots(self, phone: int) -> list[Shot]:
        """Return one phone's photos over the year, oldest first."""
        camera = self.camera(phone)
        moments = self.moments(phone)
        views = {view: self.view(phone, view) for view in {m.view for m in moments} - {ONE_OFF}}
        changes = self._rng(_Stream.CHANGES, phone)
        crane_from, aged_from = (
            changes.integers(len(moments)) if phone >= ROOF_CAMERA and drawn < share else None
            for drawn, share in zip(changes.random(2), (_CRANE_SHARE, _AGED_SHARE), strict=True)
        )
        shots = []
        for index, moment in enumerate(moments):
            if index == crane_from:
                views[0] = with_crane(views[0], changes)
            if index == aged_from:
                camera = aged(camera, changes)
            rng = self._rng(_Stream.PHOTO, phone, index)
            scene = (
                random_scene(rng, self.terrain) if moment.view == ONE_OFF else views[moment.view]
            )
            air = moment.air
            radiance = render(
                scene, air, moment.sun, rng, moment.leaf, snow=moment.snow, glare=camera.glare
            )
            jpeg = camera.photograph(radiance, rng, raining=air.precip_mm > 0.3)
            shots.append(Shot(jpeg, moment.conditions, moment.pm25, moment.view))
        return shots

    def camera(self, phone: int) -> Camera:
        rng = self._rng(_Stream.CAMERA, phone)
        camera = varied(random_camera(rng), rng) if self.seed else random_camera(rng)
        camera = as_webcam(camera, rng) if phone >= WEBCAM else camera
        return as_roof_camera(camera, rng) if phone >= ROOF_CAMERA else camera

    def view(self, phone: int, view: int) -> Scene:
        draw = ordinary_view if phone >= ROOF_CAMERA else random_scene
        return draw(self._rng(_Stream.VIEW, phone, view), self.terrain)

    def moments(self, phone: int) -> list[Moment]:
        """Return everything about a phone's photos but their pixels."""
        rng = self._rng(_Stream.HABITS, phone)
        lat, lon = self._random_place(rng)
        second_view_share = rng.uniform(0.25, 0.5) if rng.random() < 0.25 else 0
        weather_share = 0 if rng.random() < 0.12 else rng.uniform(0.75, 1)
        past_share = 0 if rng.random() < 0.35 else rng.uniform(0.3, 0.9)
        sensor_gain = np.exp(rng.normal(0, 0.05))
        moments = []
        fixed = phone >= WEBCAM
        times = self._timer(lat, lon, phone, rng) if fixed else self._outings(lat, lon, rng)
        # A roof camera is labelled by a sensor up to a few kilometres away. A cheap one reads too
        # much of any rise, by up to twice (Barkjohn et al. 2021, AMT 14, 4617).
        is_remote = phone >= ROOF_CAMERA
        sensor_lat = lat + rng.normal(0, 0.015) if is_remote else lat
        steepness = max(rng.uniform(0.9, 1.25), 1) if is_remote else 1
        for taken_at, sun in times:
            hours = (taken_at - self.climate.start) / timedelta(hours=1)
            hour = int(hours)
            pm25 = float(self.pm25_at(lat, lon, slice(hour, hour + 1))[0])
            known = self._weather(hour, rng) if rng.random() < weather_share else {}
            known |= self._past(lat, lon, hours, rng) if rng.random() < past_share else {}
            label = float(self.pm25_at(sensor_lat, lon, slice(hour, hour + 1))[0])
            label *= (label / self.climate.median_pm25) ** (steepness - 1)
            label = label * sensor_gain * np.exp(rng.normal(0, 0.07)) + rng.normal(0, 1)
            view = ONE_OFF if rng.random() < 0.15 else int(rng.random() < second_view_share)
            moments.append(
                Moment(
                    conditions=Conditions(taken_at, lat, lon, **known),
                    pm25=round(min(max(float(label), 0.5), _HIGHEST_LABEL), 1),
                    view=0 if fixed else view,
                    air=self.year.air(hour, pm25),
                    sun=sun,
                    leaf=self.climate.leaf(hours / 24),
                    snow=self.year.snow(hour),
                )
            )
        return moments

    def pm25_at(self, lat: float, lon: float, hours: slice = slice(None)) -> Floats:
        """Return true hourly PM2.5: the city's level times a pattern that partly drifts."""
        waves_per_km, phases, strengths = self._plumes
        pattern = np.cos(waves_per_km @ self._km_from_centre(lat, lon) + phases)
        pm25 = self.year.pm25[hours] * np.exp((strengths[hours] * pattern).sum(axis=1))
        return np.asarray(_MAX_PM25 * np.tanh(pm25 / _MAX_PM25))

    @cached_property
    def year(self) -> Year:
        return Year(self.climate, self._rng(_Stream.WEATHER))

    @cached_property
    def stations(self) -> list[Station]:
        rng = self._rng(_Stream.STATIONS)
        stations = []
        for number in range(1, _STATIONS + 1):
            lat, lon = self._random_place(rng)
            # A monitor also breathes its own street, which no photo of the horizon shows.
            pm25 = self.pm25_at(lat, lon) * np.exp(0.12 * wander(rng, HOURS, 3))
            pm25 = np.maximum(pm25 + rng.normal(0, 1.5, HOURS), 0).round(1)
            pm25[wander(rng, HOURS, 40) > 1.7] = np.nan
            stations.append(Station(f"station-{number}", lat, lon, pm25))
        return stations

    @cached_property
    def _plumes(self) -> tuple[Floats, Floats, Floats]:
        """Draw plane waves of log PM2.5, 4 to 60 km long, and each one's hourly strength."""
        rng = self._rng(_Stream.PLUMES)
        bearings, phases = rng.uniform(0, 2 * np.pi, (2, _PLUMES))
        waves_per_km = 2 * np.pi / np.geomspace(4, 60, _PLUMES)[:, None]
        waves_per_km = waves_per_km * np.c_[np.cos(bearings), np.sin(bearings)]
        drifting = np.stack([wander(rng, HOURS, 10) for _ in range(_PLUMES)], axis=1)
        return waves_per_km, phases, (0.25 + 0.2 * drifting) * np.sqrt(2 / _PLUMES)

    def _outings(
        self, lat: float, lon: float, rng: np.random.Generator
    ) -> list[tuple[datetime, Sun]]:
        """Draw when a phone's owner takes photos, in their own season and at their own hours."""
        count = min(10 + int(rng.gamma(1.7, 8.7)), 60)
        season = np.cos(2 * np.pi * (np.arange(DAYS) / DAYS - rng.random()))
        keenness = np.exp(rng.uniform(0, 3) * season)
        usual_hour, spread_h = rng.uniform(8, 17), rng.uniform(1, 3.5)
        outings: dict[datetime, Sun] = {}
        for day in rng.choice(DAYS, count, replace=False, p=keenness / keenness.sum()):
            wanted = min(count, len(outings) + rng.choice([1, 2, 3], p=[0.75, 0.18, 0.07]))
            hour = rng.normal(usual_hour, spread_h)
            while len(outings) < wanted:
                minute = int(60 * np.clip(hour, 3, 21))
                when = self.climate.start + timedelta(days=int(day), minutes=minute)
                if sun := _daylight_sun(lat, lon, when):
                    outings[when] = sun
                hour = rng.normal(12.5, 3)
        return sorted(outings.items(), key=lambda outing: outing[0])

    def _timer(
        self, lat: float, lon: float, phone: int, rng: np.random.Generator
    ) -> list[tuple[datetime, Sun]]:
        """Draw a webcam's times: random hours of daylight over 4 to 12 months, in any weather."""
        span_h = int(HOURS * rng.uniform(1 / 3, 1))
        first_h = int(rng.integers(HOURS - span_h + 1))
        is_smoky = self.year.smoke.pm25[first_h : first_h + span_h] > 0
        turns = rng.exponential(np.where(is_smoky, 1 / _SMOKE_PHOTOS_TIMES, 1))

        def photos(hours: Ints, count: int) -> list[tuple[datetime, Sun]]:
            times = (self.climate.start + timedelta(hours=first_h + int(h)) for h in hours)
            by_day = ((when, sun) for when in times if (sun := _daylight_sun(lat, lon, when)))
            return sorted(islice(by_day, count), key=lambda photo: photo[0])

        hours = turns.argsort()
        if phone < ROOF_CAMERA:
            return photos(hours, WEBCAM_PHOTOS)
        first_week, later = hours[hours < 7 * 24], hours[hours >= 7 * 24]
        return photos(first_week, FIRST_PHOTOS) + photos(later, ROOF_CAMERA_PHOTOS - FIRST_PHOTOS)

    def _weather(self, hour: int, rng: np.random.Generator) -> dict[str, float]:
        reported = {
            name: float(self.year.weather[name][hour] + rng.normal(0, error))
            for name, error in _WEATHER_ERROR.items()
        }
        reported["wind_dir_deg"] %= 360
        return {
            name: round(min(max(value, RANGES[name][0]), RANGES[name][1]), 1)
            for name, value in reported.items()
        }

    def _past(
        self, lat: float, lon: float, hours: float, rng: np.random.Generator
    ) -> dict[str, float]:
        """Return a finished hour at one of the stations, or nothing if that one cannot serve."""
        station = self.stations[rng.integers(_STATIONS)]
        apart = self._km_from_centre(station.lat, station.lon) - self._km_from_centre(lat, lon)
        km = float(np.hypot(*apart))
        hour = int(hours) - 1 - int(log_uniform(rng, 1, 48))
        if km < _NEAREST_PAST_KM or hour < 0 or np.isnan(station.pm25[hour]):
            return {}
        return {
            "past_pm25": float(station.pm25[hour]),
            "past_age_h": round(hours - (hour + 1), 2),
            "past_km": round(km, 1),
        }

    def _random_place(self, rng: np.random.Generator) -> tuple[float, float]:
        km, bearing = _RADIUS_KM * np.sqrt(rng.random()), rng.uniform(0, 2 * np.pi)
        north, east = km * np.array([np.cos(bearing), np.sin(bearing)]) / self._km_per_degree
        return round(float(self.climate.lat + north), 5), round(float(self.climate.lon + east), 5)

    def _km_from_centre(self, lat: float, lon: float) -> Floats:
        return np.multiply([lat - self.climate.lat, lon - self.climate.lon], self._km_per_degree)

    @property
    def _km_per_degree(self) -> Floats:
        return np.array([_KM_PER_DEGREE, _KM_PER_DEGREE * np.cos(np.radians(self.climate.lat))])

    def _rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=stream))


def _daylight_sun(lat: float, lon: float, when: datetime) -> Sun | None:
    zenith_deg, azimuth_deg = zenith_and_azimuth(Observer(lat, lon), when)
    high_enough = 90 - zenith_deg > DAYLIGHT_ELEVATION_DEG + 1
    return Sun(90 - zenith_deg, azimuth_deg) if high_enough else None
