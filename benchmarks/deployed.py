"""What the deployed protocol keeps of the gain of exact rounds. Rendered cities are synthetic.

    python benchmarks/deployed.py sizes
    python benchmarks/deployed.py second-year
    python benchmarks/deployed.py milan --data "$VISIONAIR_TEST_DATA"
    python benchmarks/deployed.py real-smoke --data "$VISIONAIR_TEST_DATA"

Runs are from scratch, except in `real-smoke`, and scored as `simulate` scores them. The gain is the
fall in the error from no rounds to exact rounds. The defaults were chosen on other cities:
0, 201 to 203, 301 to 303, and 401 to 409.
"""

import argparse
from contextlib import closing
from dataclasses import replace
from datetime import date
from itertools import product
from pathlib import Path
from typing import Any

import cameras
import numpy as np
import pandas as pd
from first_days import SITUATIONS, UNHEALTHY_PM25, Measured, figures

from visionair_data.workers import in_parallel
from visionair_model.estimator.scale import from_log, to_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.inputs import without
from visionair_model.model.spec import CURRENT
from visionair_model.progress import no_progress
from visionair_server.rounds.run_store import RunStore
from visionair_sim.datasets.builders import rendered_tables
from visionair_sim.datasets.partition import partition, splits
from visionair_sim.datasets.samples import real_samples
from visionair_sim.datasets.table import measured
from visionair_sim.engines.federation import federate, held_out_scorer
from visionair_sim.evaluation.baselines import FEDERATED, NO_ROUNDS, estimates
from visionair_sim.runs.first_model import first_model
from visionair_sim.runs.plan import HoldOut, Scenario, Simulation

NETWORKS = {
    "100 always on": {"devices": 100},
    "30 always on": {"devices": 30},
    "95 phones, 5 cameras": {"devices": 100, "phones": 0.95},
    "100 phones": {"devices": 100, "phones": 1},
    "10 always on": {"devices": 10},
    "3 always on": {"devices": 3},
}
LACKING = {"all": (), "no weather": ("weather",), "pixels": ("weather", "time")}
FIRST_SMOKE = date(2017, 8, 1)
CHANGE_DAY, DAYS = 426, 730
# From then on the particles no longer swell, as when dust takes the place of sulphate.
MORE_BY_HUMIDITY_GROWTH = 0.4


def city_table(city: int, devices: int) -> pd.DataFrame:
    tables = rendered_tables(city, devices, [Scenario.STEADY], no_progress)
    return partition(tables[Scenario.STEADY].after, devices, seed=0)


def trained(table: pd.DataFrame, **options: Any) -> Checkpoint:
    plan = Simulation.of(options)
    with closing(RunStore()) as store:
        store.begin(first_model(plan))
        return federate(table.reset_index(drop=True), store, plan)


def estimated(job: tuple[dict[str, Any], pd.DataFrame, dict[str, Any]]) -> pd.DataFrame:
    """The held-out estimates with and without the rounds, labelled by the first of `job`."""
    about, table, options = job
    plan = Simulation.of(options)
    found = estimates(table, trained(table, **options), first_model(plan), plan.settings.recipe)
    return found[found["method"].isin([FEDERATED, NO_ROUNDS])].assign(**about)


def errors(jobs: list[Any], by: list[str]) -> pd.DataFrame:
    found = pd.concat(in_parallel(estimated, jobs, "Runs", no_progress))
    squares = found.assign(
        rmse=(found["estimate"] - found["pm25"]) ** 2,
        log_rmse=(to_log(found["estimate"]) - to_log(found["pm25"])) ** 2,
    )
    return np.sqrt(squares.groupby([*by, "method"], sort=False)[["rmse", "log_rmse"]].mean())


def shares(found: pd.DataFrame, exact_of: dict[str, str]) -> None:
    """Over the cities or seeds together: their gains are added up."""
    for network, exact in exact_of.items():
        rows = {
            "no rounds": found.loc[network].xs(NO_ROUNDS, level="method"),
            "deployed": found.loc[network].xs(FEDERATED, level="method"),
            "exact": found.loc[exact].xs(FEDERATED, level="method"),
        }
        none, deployed, best = (part.sum() for part in rows.values())
        kept = (none - deployed) / (none - best)
        worst = (rows["deployed"] / rows["no rounds"])["rmse"].max() - 1
        print(
            f"\n{network}: keeps {kept['rmse']:.0%} ({kept['log_rmse']:.0%} in logs); "
            f"the worst run's RMSE is {worst:+.1%} against no rounds"
        )
        print(pd.concat(rows, axis=1).round(3).to_string())


def sizes(cities: list[int], model: str | None, seeds: int) -> None:
    runs = {name: options | {"deployed": True} for name, options in NETWORKS.items()}
    runs |= {f"exact {n}": {"devices": n} for n in {one["devices"] for one in NETWORKS.values()}}
    jobs = [
        (
            {"network": name, "city": city, "seed": seed},
            table,
            options | {"city": city, "model": model, "seed": seed},
        )
        for name, options in runs.items()
        for city in cities
        for table in [city_table(city, options["devices"])]
        for seed in range(seeds)
    ]
    exact_of = {name: f"exact {options['devices']}" for name, options in NETWORKS.items()}
    shares(errors(jobs, ["network", "city", "seed"]), exact_of)


def milan(data: Path) -> None:
    samples = real_samples(
        [data / "milan/manifest.csv", data / "milan/unlabelled.csv"], no_progress, print
    )
    runs = {"exact": {}, "open cameras": {"deployed": True, "open_cameras": 1}}
    runs["private"] = {"deployed": True}
    jobs = [
        ({"network": name, "seed": seed}, table, options | {"seed": seed})
        for seed in range(3)
        for split in splits(samples, HoldOut.DAYS, 5, seed)
        for table in [partition(measured(split.train, split.test), None, seed)]
        for name, options in runs.items()
    ]
    shares(errors(jobs, ["network", "seed"]), {"open cameras": "exact", "private": "exact"})


def after_a_year(job: tuple[pd.DataFrame, dict[str, Any]]) -> bytes:
    table, options = job
    return trained(table, model="starter", deployed=True, **options).to_bytes()


def lacking(camera: Measured, blocks: tuple[str, ...]) -> Measured:
    hidden = CURRENT.inputs.in_blocks(*blocks)
    first, later, single = (
        replace(photos, inputs=without(photos.inputs, hidden))
        for photos in (camera.first, camera.later, camera.single)
    )
    return camera._replace(first=first, later=later, single=single)


def real_smoke(data: Path, cities: list[int]) -> None:
    """What a year elsewhere does to the starter's answers in real smoke and fog, at its worst.

    The year is that of each rendered city, or Vancouver's real photos before its first smoke.
    """
    real = cameras.new_cameras(data)
    calm = [s for s in real["vancouver"].first + real["vancouver"].later if s.day < FIRST_SMOKE]
    tables = {city: city_table(city, 100) for city in cities}
    tables["vancouver"] = partition(measured(calm, []), None, seed=0)
    jobs = {
        (name, city): (table, {"open_cameras": share} | ({"city": city} if city in cities else {}))
        for name, share in (("private", 0), ("open cameras", 1))
        for city, table in tables.items()
    }
    stored = in_parallel(after_a_year, [*jobs.values()], "Runs", no_progress)
    models = {("no rounds", 0): Checkpoint.load()}
    models |= zip(jobs, map(Checkpoint.from_bytes, stored), strict=True)
    found = {}
    for name in ("skyline", "evanston", "vancouver"):
        told = Measured.of(real[name])
        for given, blocks in LACKING.items():
            camera = lacking(told, blocks)
            for situation, (rounds, city) in product(SITUATIONS, models):
                if city != name:
                    rows = camera.estimated(models[rounds, city], situation)
                    scored = figures(rows, camera.table[camera.table["test"]])
                    is_sure = (rows["low"] > UNHEALTHY_PM25) & (rows["pm25"] < rows["low"] / 2)
                    scored["sure_false_alarms"] = is_sure.sum()
                    found[name, given, situation, rounds, city] = scored
    runs = pd.DataFrame.from_dict(found, "index").astype(float)
    worst = dict.fromkeys(["score", "comfort", "false_alarms", "sure_false_alarms"], "max")
    by_kind = runs.groupby(level=[0, 1, 2, 3], sort=False)
    print(by_kind.agg(worst | {"severe": "min"}).round(2).to_string())


def changed(table: pd.DataFrame) -> pd.DataFrame:
    inputs = CURRENT.inputs
    growth = inputs.unscaled(table[list(inputs.names)].to_numpy(np.float32), "humidity_growth")
    more = MORE_BY_HUMIDITY_GROWTH * np.nan_to_num(growth - np.nanmean(growth))
    return table.assign(pm25=from_log(to_log(table["pm25"].to_numpy()) + more))


def two_years(city: int) -> dict[str, float]:
    """The photos come again in the second year. The errors are on held-out weeks, as changed.

    The share learned is the slope of the change in the network's evidence on the true change.
    """
    first = city_table(city, 100)
    again = first[~first["test"]].assign(day=lambda rows: rows["day"] + 365)
    is_late = again["day"] >= first["day"].min() + CHANGE_DAY
    held_out, training = changed(first[first["test"]]), first[~first["test"]]
    table = pd.concat([training, again[~is_late], changed(again[is_late]), held_out])
    score = held_out_scorer(pd.concat([changed(training), held_out]), CURRENT.inputs)

    rows = held_out[list(CURRENT.inputs.names)].to_numpy(np.float32)
    change = to_log(held_out["pm25"].to_numpy()) - to_log(first["pm25"][first["test"]].to_numpy())

    def compared(name: str, tables: list[pd.DataFrame], **options: Any) -> dict[str, float]:
        models = [trained(one, city=city, **options) for one in tables]
        before, after = (model.evidence(rows).averaged().log_pm25 for model in models)
        errors = zip(("never saw it", "saw it"), map(score, models), strict=True)
        found = {f"{name}, {saw}": rmse for saw, rmse in errors}
        return found | {f"{name}, share learned": np.polyfit(change, after - before, 1)[0]}

    unchanged = pd.concat([training, again, held_out])
    exact = [pd.concat([labels, held_out]) for labels in (training, changed(training))]
    deployed = compared("deployed", [unchanged, table], deployed=True, rounds=DAYS)
    return deployed | compared("exact", exact)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["sizes", "second-year", "milan", "real-smoke"])
    parser.add_argument("--cities", type=int, nargs="+", default=[410, 411, 412])
    parser.add_argument("--model", help="to start from, such as starter")
    parser.add_argument("--seeds", type=int, default=2, help="draws of the noise and first weights")
    parser.add_argument("--data", type=Path)
    given = parser.parse_args()
    if given.part == "milan":
        milan(given.data)
    elif given.part == "real-smoke":
        real_smoke(given.data, given.cities)
    elif given.part == "sizes":
        sizes(given.cities, given.model, given.seeds)
    else:
        for city in given.cities:
            city_table(city, 100)
        found = in_parallel(two_years, given.cities, "Cities", no_progress)
        print(pd.DataFrame(found, given.cities).round(2).to_string())


if __name__ == "__main__":
    main()
