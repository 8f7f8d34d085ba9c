"""The records that both the commands and the dashboard's API give out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StationReading:
    """A station in one hour. A `doubted` one disagrees with its neighbours, and hardly counts.

    A `possible_hot_spot` is doubted for reading high with no sign of a fault. The map follows it
    within a few kilometres.
    """

    station: str
    lat: float
    lon: float
    pm25: float | None
    doubted: bool
    possible_hot_spot: bool


@dataclass(frozen=True)
class Site:
    """A place for a new station. `gain` is the share of the map's variance that it removes."""

    lat: float
    lon: float
    gain: float


@dataclass(frozen=True)
class Profile:
    """A pattern's strength along one axis, such as the hour of the day. Its mean is 1."""

    labels: list[str]
    values: list[float]


@dataclass(frozen=True)
class Pattern:
    """A recurring pattern. It adds `mean_pm25` to the city's mean, and that is its `share`."""

    sentence: str
    mean_pm25: float
    share: float
    profiles: dict[str, Profile]
