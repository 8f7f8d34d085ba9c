"""Tables of rendered or real photos, ready to train on."""

import json
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from visionair_data.workers import in_parallel
from visionair_model.progress import OnProgress
from visionair_sim.datasets import cache
from visionair_sim.datasets.partition import holding_out, splits
from visionair_sim.datasets.samples import Warn, real_samples, rendered_samples
from visionair_sim.datasets.scenarios import IsNew, Tables, change_in, dirty_season, staged
from visionair_sim.runs.plan import HoldOut, Scenario
from visionair_sim.world.city import FIRST_PHOTOS, ROOF_CAMERA, WEBCAM, City

_ONE_TESTED_IN = 5
_PHONES_WORTH_WORKERS = 8
_PHONES_A_CITY, _ROOF_CAMERAS_A_CITY = 2, 4


def rendered_tables(
    city: int, phones: int, scenarios: Collection[Scenario], progress: OnProgress
) -> dict[Scenario, Tables]:
    """Return a city's tables, with every fifth week held out on all phones alike."""
    wanted = [(city, phone) for phone in range(phones)]
    parts = list(_rendered(wanted, scenarios, progress, hold_out=True))
    return {name: Tables.joined([part[name] for part in parts]) for name in scenarios}


def rendered_cities(count: int, progress: OnProgress) -> pd.DataFrame:
    """Return a table of a few phones and fixed cameras in each of cities 1 to `count`."""
    numbers = range(1, count + 1)
    cameras = *range(_PHONES_A_CITY), *range(ROOF_CAMERA, ROOF_CAMERA + _ROOF_CAMERAS_A_CITY)
    phones = sorted([*product(numbers, cameras), *product(numbers[::2], [WEBCAM])])
    parts = _rendered(phones, [Scenario.STEADY], progress, hold_out=False)
    table = Tables.joined([part[Scenario.STEADY] for part in parts]).after
    return table[~table["refused"]].assign(test=False)


def real_tables(
    manifests: Sequence[Path],
    seed: int,
    scenarios: Collection[Scenario],
    progress: OnProgress,
    warn: Warn,
) -> dict[Scenario, Tables]:
    """Return tables that hold out the first fifth of the groups that the scenario can test."""
    folds = splits(real_samples(manifests, progress, warn), HoldOut.DAYS, _ONE_TESTED_IN, seed)
    tables: dict[Scenario, Tables] = {}
    for name in scenarios:
        for split in folds:
            is_new = change_in(name, split.train)
            if not is_new or any(is_new(sample) and sample.scorable for sample in split.test):
                break
        tables |= staged(split, {name: is_new}, progress)
    return tables


def _rendered(
    phones: list[tuple[int, int]],
    scenarios: Collection[Scenario],
    progress: OnProgress,
    *,
    hold_out: bool,
) -> Iterator[dict[Scenario, Tables]]:
    """Yield each phone's tables, from the cache if they are there."""
    keys = {phone: cache.key_of(str((phone, hold_out)), *sorted(scenarios)) for phone in phones}
    stored = {phone: cache.fetch(key) for phone, key in keys.items()}
    missing = [phone for phone in phones if stored[phone] is None]
    work = partial(_phone_tables, scenarios, hold_out)
    stage = "Rendering and measuring phones' photos"
    made = in_parallel(work, missing, stage, progress, worthwhile_from=_PHONES_WORTH_WORKERS)
    for phone, tables in zip(missing, made, strict=True):
        stored[phone] = content = _as_bytes(tables)
        cache.keep(keys[phone], content)
    cache.trim()
    return map(_from_bytes, filter(None, stored.values()))


def _as_bytes(tables: dict[Scenario, Tables]) -> bytes:
    def columns(table: pd.DataFrame) -> list[tuple[object, str, list[object]]]:
        return [(name, str(column.dtype), column.tolist()) for name, column in table.items()]

    both = {
        name: [columns(table) for table in (one.after, one.before) if table is not None]
        for name, one in tables.items()
    }
    return json.dumps(both).encode()


def _from_bytes(content: bytes) -> dict[Scenario, Tables]:
    def table(columns: list[tuple[str, str, list[object]]]) -> pd.DataFrame:
        return pd.DataFrame({name: pd.Series(values, dtype=kind) for name, kind, values in columns})

    return {Scenario(name): Tables(*map(table, both)) for name, both in json.loads(content).items()}


def _phone_tables(
    scenarios: Collection[Scenario], hold_out: bool, city_and_phone: tuple[int, int]
) -> dict[Scenario, Tables]:
    city, phone = _city(city_and_phone[0]), city_and_phone[1]
    samples = rendered_samples(city, phone)
    weeks = {s.group for s in samples if hold_out and int(s.group) % _ONE_TESTED_IN == 0}
    if phone >= ROOF_CAMERA and phone % 2:  # Its view is learned in its first week, as many are.
        weeks = {s.group for s in samples} - {s.group for s in samples[:FIRST_PHOTOS]}
    hourly = city.year.pm25
    changes: dict[Scenario, IsNew | None] = {
        Scenario.STEADY: None,
        Scenario.SEASON: dirty_season(1 + np.arange(len(hourly)) // 24, hourly),
        Scenario.NEWCOMERS: lambda sample: phone % 2 == 1,
    }
    return staged(holding_out(samples, weeks), {name: changes[name] for name in scenarios})


_city = lru_cache(1)(City)
