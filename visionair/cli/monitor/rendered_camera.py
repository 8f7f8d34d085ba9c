"""The demo: a webcam beside a station of the rendered city, over some weeks with a wildfire."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np
from astral import Observer
from astral.sun import zenith_and_azimuth

from visionair_client.monitor.feeds import Tick, recorded_feed
from visionair_client.monitor.settings import Place
from visionair_data.photos.source import Source
from visionair_model.conditions import Conditions
from visionair_sim.world.city import WEBCAM, City
from visionair_sim.world.optics import Sun, render

# A town of clean air among mountains. Its smoke comes on day 238.
_CITY = 3
_FIRST_DAY, _LAST_DAY = 228, 300
# These are played as fast as they can be, so that the page soon has a history.
_LABELLED_DAYS = 7


class RenderedCamera:
    def __init__(self) -> None:
        self._city = City(_CITY)
        self._camera, self._scene = self._city.camera(WEBCAM), self._city.view(WEBCAM, 0)
        self._station = self._city.stations[0]
        self.place = Place(self._station.lat, self._station.lon)

    def feed(self, frames_a_second: float) -> Iterator[Tick]:
        """Yield the frames. The device gets the station's readings for their first week only."""
        labels_end = _FIRST_DAY + _LABELLED_DAYS
        yield from recorded_feed(self.frames(_FIRST_DAY, labels_end), None, None)
        later = self.frames(labels_end, _LAST_DAY)
        yield from recorded_feed(later, self._time(24 * labels_end), frames_a_second)

    def frames(self, first_day: int, end_day: int) -> Iterator[Source]:
        """Yield a frame at the end of each hour of daylight, labelled with the station's mean."""
        city, lat, lon = self._city, self.place.lat, self.place.lon
        true_pm25, year = city.pm25_at(lat, lon), city.year
        for hour in range(24 * first_day, 24 * end_day):
            if not self.place.is_daylight((when := self._time(hour + 1)).timestamp()):
                continue
            zenith_deg, azimuth_deg = zenith_and_azimuth(Observer(lat, lon), when)
            air, rng = year.air(hour, float(true_pm25[hour])), np.random.default_rng(hour)
            sun, leaf = Sun(90 - zenith_deg, azimuth_deg), city.climate.leaf(hour / 24)
            light = render(
                self._scene, air, sun, rng, leaf, snow=year.snow(hour), glare=self._camera.glare
            )
            jpeg = self._camera.photograph(light, rng, raining=air.precip_mm > 0.3)
            weather = {name: round(float(values[hour]), 1) for name, values in year.weather.items()}
            reading = float(self._station.pm25[hour])
            label = None if np.isnan(reading) else reading
            yield Source(jpeg, "rendered", Conditions(when, lat, lon, **weather), label)

    def _time(self, hour: int) -> datetime:
        return self._city.climate.start + timedelta(hours=hour)
