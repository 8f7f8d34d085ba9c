"""The city map's accuracy and speed on Beijing's stations.

    python benchmarks/city.py [PART...]

The parts are march, inner, uci, faults, hot-spots, distance, patterns and speed.
Reads beijing-urbanair/ (Zheng et al. 2015, as prepared by Patel et al. 2022) and beijing-uci/
(Zhang et al. 2017) from $VISIONAIR_TEST_DATA. All of it takes about eight minutes on one core.
"""

import os
import sys
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from visionair_city.evaluation.evaluate import evaluate
from visionair_city.evaluation.folds import Fold, hold_out, partition, read_folds, with_filled_pm25
from visionair_city.interpolation.model import CityMap, MapSettings
from visionair_city.interpolation.parts import DEFAULT_PARTS, SHORT_TERM_PARTS, Part
from visionair_city.interpolation.targets import Targets
from visionair_city.patterns.analysis import PatternAnalysis
from visionair_city.stations.aqi_classes import AqiClasses
from visionair_city.stations.geometry import KM_PER_DEGREE, MapGrid
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.stations.screening import Screening
from visionair_city.surroundings.reader import read_surroundings
from visionair_data.readings.reader import ReadOptions, read_readings
from visionair_data.readings.series import distance_km
from visionair_data.tables.units import POLLUTANTS
from visionair_sim.world.city import City
from visionair_sim.world.readings import station_readings

DATA = Path(os.environ.get("VISIONAIR_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
URBAN_AIR, UCI = DATA / "beijing-urbanair", DATA / "beijing-uci"
HJ_633_2012 = MapSettings(classes=AqiClasses.of_limits("35,75,115,150,250"))
FAULTS = {
    "reads 0": lambda pm25: 0 * pm25,
    "stuck at 80": lambda pm25: 0 * pm25 + 80,
    "× 0.5": lambda pm25: 0.5 * pm25,
    "× 2": lambda pm25: 2 * pm25,
    "× 3": lambda pm25: 3 * pm25,
    "+ 200": lambda pm25: pm25 + 200,
}


@cache
def urban_air() -> pd.DataFrame:
    return read_readings([URBAN_AIR / "readings.csv.gz"]).table


@cache
def uci() -> pd.DataFrame:
    options = ReadOptions(stations=UCI / "stations.csv")
    return read_readings(sorted(UCI.glob("PRSA_*")), options).table


def hours(hourly: HourlyReadings, first: str, stop: str) -> range:
    ends_s = (int(pd.Timestamp(day, tz="Asia/Shanghai").timestamp()) for day in (first, stop))
    return range(*(int(hourly.hour_of(end_s)) for end_s in ends_s))


def published_folds() -> tuple[HourlyReadings, list[list[str]], MapSettings]:
    hourly = HourlyReadings.of(urban_air())
    groups = read_folds(URBAN_AIR / "folds.csv", hourly)
    around = read_surroundings(hourly, ReadOptions(), ready_made=URBAN_AIR / "surroundings.csv")
    hourly = hourly.without(set(hourly.names).difference(*groups))
    return hourly, groups, replace(HJ_633_2012, surroundings=around)


def show(title: str, scores: dict) -> None:
    table = pd.DataFrame(scores).T[["readings", "rmse", "mae", "right_class", "coverage"]]
    table = table.astype(float).round({"rmse": 2, "mae": 2, "right_class": 3, "coverage": 3})
    kept = (each.get("folds_that_kept", {}) for each in scores.values())
    biases = [" ".join(f"{p}:{k[p]}" for p in k if p not in SHORT_TERM_PARTS) for k in kept]
    print(f"\n{title}\n{table.assign(kept=biases).to_string(na_rep='')}", flush=True)


def march() -> None:
    hourly, groups, informed = published_folds()
    truth = with_filled_pm25(urban_air())
    folds = hold_out(hourly, groups, hours(hourly, "2015-03-01", "2015-04-01"), truth)
    show("March 2015, three folds, readings alone", evaluate(folds, HJ_633_2012))
    blind = [Fold(known, Targets(at.hour, at.lat, at.lon), truth) for known, at, truth in folds]
    show("The same, with no weather at the points", evaluate(blind, HJ_633_2012))
    show("The same, with surroundings, by part", evaluate(folds, informed, ablate=True))


def inner() -> None:
    """Score where the defaults were chosen: within each fold's known stations, never in March."""
    hourly, groups, informed = published_folds()
    months = [
        ("2014-11-01", "2014-12-01"),
        ("2015-02-01", "2015-03-01"),
        ("2015-04-01", "2015-05-01"),
    ]
    folds = []
    for group, month in zip(groups, months, strict=True):
        known = hourly.without(group)
        folds += hold_out(known, partition(known, 5), hours(known, *month))
    show("Inner folds, by part", evaluate(folds, informed, ablate=True))


def leave_one_out(hourly: HourlyReadings, span: range, but: str = "") -> list[Fold]:
    return hold_out(hourly, [[name] for name in hourly.names if name != but], span)


def one_year() -> None:
    hourly = HourlyReadings.of(uci()[uci()["time"] >= "2015-01-01"])
    folds = leave_one_out(hourly, hours(hourly, "2016-01-01", "2017-01-01"))
    show("UCI, 2016, each station left out", evaluate(folds, HJ_633_2012))


def pm25_alone(hourly: HourlyReadings) -> dict:
    """Return the values with the weather, but without the other pollutants."""
    return {name: v for name, v in hourly.values.items() if name not in POLLUTANTS[1:]}


def faults() -> None:
    """Make one station wrong for a week, and leave the others out in turn."""
    hourly = HourlyReadings.of(uci()[uci()["time"].between("2016-07-01", "2016-12-01")])
    week, rmse = hours(hourly, "2016-11-14", "2016-11-21"), {}
    for name in ("Dongsi", "Dingling", "Shunyi"):
        cases = [(fault, wrong, hourly.values) for fault, wrong in FAULTS.items()]
        cases.insert(0, ("none", lambda pm25: pm25, hourly.values))
        cases += [
            (f"{fault}, alone", FAULTS[fault], pm25_alone(hourly)) for fault in ("× 2", "× 3")
        ]
        for fault, wrong, values in cases:
            pm25, column = hourly.pm25.copy(), hourly.names == name
            pm25[week.start :, column] = wrong(pm25[week.start :, column])
            broken = replace(hourly, values=values | {"pm25": pm25})
            scores = evaluate(leave_one_out(broken, week, but=name), HJ_633_2012)
            rmse[name, fault] = {method: found["rmse"] for method, found in scores.items()}
            rmse[name, fault]["coverage %"] = 100 * scores["city map"]["coverage"]
    print(f"\nUCI, a week with one faulty station, RMSE\n{pd.DataFrame(rmse).T.round(1)}")


def hot_spots() -> None:
    """Show how planted rises are judged, and the map around the rendered hot spots."""
    hourly = HourlyReadings.of(uci()[uci()["time"] >= "2016-01-01"])
    week = np.arange(hourly.hours)[:, None] // (7 * 24)
    planted = week % 36 == 3 * np.arange(len(hourly.names)) + 2
    print("\nUCI, one station doubled for a week: shares of the hours that PM2.5 alone doubts")
    for raised in (["pm25"], ["pm25", "pm10"], ["pm25", "pm10", "co"]):
        values = hourly.values | {name: (1 + planted) * hourly.values[name] for name in raised}
        alone = Screening(replace(hourly, values={"pm25": values["pm25"]}))
        doubted = np.nonzero(planted & alone.set_aside[: hourly.hours])
        found = Screening(replace(hourly, values=values))
        verdicts = {"believed": ~found.set_aside, "broken": found.broken}
        verdicts["cannot tell"] = found.possible_hot_spot
        print(raised, {name: f"{marked[doubted].mean():.1%}" for name, marked in verdicts.items()})

    print("\nRendered cities (synthetic), around a station while it is a possible hot spot")
    for seed in range(6):
        world, city = City(seed), CityMap(HourlyReadings.of(station_readings(seed)))
        marked = city.screening.possible_hot_spot[: city.hourly.hours]
        station = marked.sum(axis=0).argmax()
        if len(hour := np.flatnonzero(marked[:, station])) < 24:
            continue
        lat, lon = city.hourly.lat[station], city.hourly.lon[station]
        for km in (0.3, 1, 2, 5):
            north = km / KM_PER_DEGREE
            east = north / np.cos(np.radians(lat))
            places = [(lat + north, lon), (lat - north, lon), (lat, lon + east), (lat, lon - east)]
            truth = np.concatenate([world.pm25_at(*place)[hour] for place in places])
            found = city.estimate(Targets(np.tile(hour, 4), *np.repeat(places, len(hour), 0).T))
            covered = np.mean((found.low <= truth) & (truth <= found.high))
            print(
                f"city {seed}, {len(hour)} h, {km} km away: truth {truth.mean():.0f}, "
                f"estimate {found.pm25.mean():.0f}, {covered:.0%} in the interval"
            )


def distance() -> None:
    """Estimate each station from only those beyond some distance, to test the interval there."""
    hourly = HourlyReadings.of(urban_air()[urban_air()["time"] >= "2014-12-01"])
    span = hours(hourly, "2015-03-01", "2015-04-01")
    for gap_km in (0, 20, 40, 60):
        folds = []
        for name, lat, lon in list(zip(hourly.names, hourly.lat, hourly.lon, strict=True))[::3]:
            near = hourly.names[distance_km(lat, lon, hourly.lat, hourly.lon) <= gap_km]
            folds += hold_out(hourly.without(set(near) - {name}), [[name]], span)
        own = evaluate(folds, HJ_633_2012)["city map"]
        print(
            f"no station within {gap_km} km:",
            {n: round(own[n], 2) for n in ("rmse", "width", "coverage")},
        )


def patterns() -> None:
    for name, readings in (("Urban Air", urban_air()), ("UCI", uci())):
        hourly = Screening(HourlyReadings.of(readings)).without_faults()
        errors = pd.DataFrame(PatternAnalysis(hourly).hidden_rmse).T
        print(f"\n{name}, RMSE on hidden entries\n{errors.round(1)}", flush=True)


def speed() -> None:
    def timed(label, job):
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        result = job()
        wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
        print(f"{label:56} {wall_s:6.2f} s ({cpu_s:.2f} s CPU)", flush=True)
        return result

    print(f"\nload average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    urban_air.cache_clear()
    hourly = timed("read a year of 36 stations", lambda: HourlyReadings.of(urban_air()))
    grid = MapGrid.covering(np.array([39.93]), np.array([116.4]), margin_km=25)
    cells = Targets(hourly.last_hour - 12, *grid.centres())
    for name, parts in (("default", DEFAULT_PARTS), ("every part", frozenset(Part))):
        city = timed(
            f"{name}: screen the stations", lambda p=parts: CityMap(hourly, MapSettings(p))
        )
        timed(f"{name}: fit", lambda city=city: city.fit_for(int(cells.hour[0])))
        timed(f"{name}: one hour of {len(cells):,} cells", lambda city=city: city.estimate(cells))
    timed("every part: U-Air's classes for those cells", lambda: city.uair_classes(cells))
    year = Targets(np.arange(hourly.hours), 39.9, 116.3)
    timed("one place for a year, with all its fits", lambda: CityMap(hourly).estimate(year))


if __name__ == "__main__":
    jobs = {"march": march, "inner": inner, "uci": one_year, "faults": faults}
    jobs |= {"hot-spots": hot_spots, "distance": distance, "patterns": patterns, "speed": speed}
    for job in sys.argv[1:] or jobs:
        jobs[job]()
