"""The City map tab's routes, and the readings that it watches."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

from fastapi import APIRouter, HTTPException, Query

from visionair_model.errors import InputError
from visionair_model.storage.files import change_stamps
from visionair_server.dashboard.city_schema import CityHour, CityOverview, CityPattern, CityPlace
from visionair_server.dashboard.federation import WatchedServer
from visionair_server.deployment.folder import READINGS_FILE
from visionair_web.site import Tab

if TYPE_CHECKING:
    import pandas as pd

    from visionair_server.dashboard.city_maps import CityMaps

_FOLDED_MAP = "M3 6l6-2 6 2 6-2v14l-6 2-6-2-6 2zM9 4v14M15 6v14"


@dataclass(frozen=True)
class CitySource:
    read: "Callable[[], pd.DataFrame]"
    files: Sequence[Path] = ()
    """They are read again when they change. Until all of them exist, there is no map."""
    synthetic: bool = False

    @classmethod
    def of_files(cls, files: Sequence[Path]) -> Self:
        def read() -> "pd.DataFrame":
            from visionair_data.readings.reader import read_readings

            return read_readings(files).table

        return cls(read, files)


class _ReadingsFollower:
    """Nothing is imported, read or fitted until someone opens the tab."""

    def __init__(self, source: CitySource | None, server: WatchedServer | None) -> None:
        self._given, self._server = source, server
        self._lock = threading.Lock()
        self._stamps: object = None
        self._maps: CityMaps | None = None

    @contextmanager
    def maps(self) -> "Iterator[CityMaps | None]":
        """One request at a time, so that many viewers wait for one fit and share it."""
        with self._lock:
            source = self._source()
            stamps = change_stamps(source.files) if source else []
            if not (source and all(stamps)):
                self._maps = self._stamps = None
            elif stamps != self._stamps:
                self._maps, self._stamps = _maps_of(source), stamps
            yield self._maps

    def _source(self) -> CitySource | None:
        """The readings behind a server's bulletin stand in, unless real ones were given."""
        is_given = self._given and not self._given.synthetic
        if not is_given and self._server and self._server.is_there():
            return CitySource.of_files([self._server.folder / READINGS_FILE])
        return self._given


def _maps_of(source: CitySource) -> "CityMaps":
    from visionair_server.dashboard.city_maps import CityMaps

    try:
        return CityMaps(source.read(), synthetic=source.synthetic)
    except InputError as error:
        if " --" not in str(error):
            raise
        raise InputError(
            f"{error} (an option of `visionair dataset read`: give the dashboard what that prints)"
        ) from None


def city_tab(source: CitySource | None, server: WatchedServer | None) -> Tab:
    router, watched = APIRouter(prefix="/city"), _ReadingsFollower(source, server)
    factorising = threading.Lock()

    def present(maps: "CityMaps | None") -> "CityMaps":
        if maps is None:
            raise HTTPException(404, "There are no station readings yet.")
        return maps

    def covering(maps: "CityMaps | None", hour: int) -> "CityMaps":
        if not 0 <= hour <= present(maps).overview.last_hour:
            raise HTTPException(404, "The readings do not cover that hour.")
        return present(maps)

    @router.get("")
    def overview() -> CityOverview | None:
        """The grid, the hours that can be mapped, and the best new sites. Null without readings."""
        with watched.maps() as maps:
            return maps.overview if maps else None

    @router.get("/hours/{hour}")
    def one_hour(hour: int) -> CityHour:
        """Every cell and station. Hours count from the overview's `start`."""
        with watched.maps() as maps:
            return covering(maps, hour).hour(hour)

    @router.get("/hours/{hour}/place")
    def one_place(
        hour: int,
        lat: Annotated[float, Query(ge=-90, le=90)],
        lon: Annotated[float, Query(ge=-180, le=180)],
    ) -> CityPlace:
        """What `visionair city estimate` gives for this very point, on the grid or off it."""
        with watched.maps() as maps:
            return covering(maps, hour).place(hour, lat, lon)

    @router.get("/patterns")
    def patterns() -> list[CityPattern]:
        """The recurring patterns behind the readings, the largest first."""
        with watched.maps() as maps:
            found = present(maps)
        with factorising:  # A lock of its own, so that the slider does not wait.
            return found.patterns

    @router.get("/patterns/cautions")
    def pattern_cautions() -> list[str]:
        """What `visionair city patterns` warns of. Finding out takes longer than the patterns."""
        with watched.maps() as maps:
            found = present(maps)
        with factorising:
            return found.pattern_cautions if found.patterns else []

    return Tab(
        "city", "City map", Path(__file__).with_name("static") / "city.js", router, _FOLDED_MAP
    )
