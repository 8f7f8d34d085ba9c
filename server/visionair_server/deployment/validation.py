"""The operator's validation table, as `dataset features` writes it, and scores on it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from visionair_data.tables.table import Table, key, read_tables
from visionair_model.arrays import Floats
from visionair_model.conditions import RANGES
from visionair_model.errors import InputError
from visionair_model.estimator.evidence import Evidence
from visionair_model.estimator.posterior import unanchored_posterior
from visionair_model.estimator.scale import to_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.inputs import LIMIT, without
from visionair_model.model.network import is_known_view
from visionair_model.model.spec import CURRENT
from visionair_model.protocol.wire import digest
from visionair_server.rounds.run_store import RunStore

MIN_ROWS = 20
_HAZE = CURRENT.inputs.items[0]
_NEEDED = ("pm25", _HAZE.name)


@dataclass(frozen=True)
class TableInUse:
    """Identifies the table that the server last started with."""

    name: str
    digest: str
    first_round: int
    """Earlier rounds recorded their error on another table, or none."""

    @classmethod
    def of(cls, store: RunStore) -> Self | None:
        return cls(**noted) if (noted := store.note("validation")) else None


@dataclass(frozen=True, eq=False)
class Validation:
    name: str
    photos: list[dict[str, float]]
    """Unscaled inputs by name, so that any model finds its own."""
    pm25: Floats

    @classmethod
    def read(cls, path: Path) -> Self:
        needs = f"{' and '.join(_NEEDED)}; make the table with `visionair dataset features`"
        tables = read_tables(path, lambda keys: keys >= set(map(key, _NEEDED)), needs)
        rows = pd.concat(map(_usable_rows, tables))
        if len(rows) < MIN_ROWS:
            raise InputError(
                f"{path}: {len(rows)} labelled photos are too few to judge a checkpoint; "
                f"give {MIN_ROWS} or more"
            )
        by_name = [{str(name): value for name, value in row.items()} for _, row in rows.iterrows()]
        return cls(path.name, by_name, rows["pm25"].to_numpy())

    @classmethod
    def kept_in(cls, store: RunStore) -> Self | None:
        if not (in_use := TableInUse.of(store)):
            return None
        photos = store.note("validation_photos")
        return cls(in_use.name, photos, np.array([photo["pm25"] for photo in photos]))

    def estimates(self, checkpoint: Checkpoint) -> Floats:
        """Estimate as a device would that has no labels, and no usual level."""
        inputs = checkpoint.spec.inputs
        rows = without(inputs.scaled(self.photos), checkpoint.seen_inputs.unlearned)
        return unanchored_posterior(self._evidence(checkpoint), is_known_view(inputs, rows)).pm25

    def log_error(self, checkpoint: Checkpoint) -> float:
        """Return the RMSE in log PM2.5, by which checkpoints are compared.

        In µg/m³, one smoggy day would outweigh the rest. It scores the network's evidence: an
        estimate leans towards the prior, and would reward a model that leans the other way.
        """
        errors = self._evidence(checkpoint).log_pm25 - to_log(self.pm25)
        return float(np.sqrt(np.mean(errors**2)))

    def rmse(self, checkpoint: Checkpoint) -> float:
        return float(np.sqrt(np.mean((self.estimates(checkpoint) - self.pm25) ** 2)))

    def _evidence(self, checkpoint: Checkpoint) -> Evidence:
        return checkpoint.evidence(checkpoint.spec.inputs.scaled(self.photos)).averaged()


def keep_validation(store: RunStore, validation: Validation | None) -> None:
    """Leave a copy of the table that the server starts with, for the dashboard to score on."""
    if validation is None:
        store.keep_note("validation", None)
        return
    content, before = digest(json.dumps(validation.photos).encode()), TableInUse.of(store)
    first = before.first_round if before and before.digest == content else store.rounds_run() + 1
    store.keep_note("validation_photos", validation.photos)
    store.keep_note("validation", asdict(TableInUse(validation.name, content, first)))


def _usable_rows(table: Table) -> pd.DataFrame:
    columns = {}
    for name in ("pm25", *CURRENT.inputs.names):
        if (column := table.find([name])) is None:
            continue
        numbers = table.numbers(column)
        if numbers.unreadable.any():
            raise table.error(numbers.unreadable, column, "is not a number; mend or empty it")
        columns[name] = numbers.values
    rows = pd.DataFrame(columns)
    # A spreadsheet's row of totals has a haze that no photo could.
    is_photo = (rows[_HAZE.name] - _HAZE.centre).abs() <= LIMIT * _HAZE.scale
    usable = rows["pm25"].between(*RANGES["pm25"]) & is_photo
    if (refused := table.find(["refused"])) is not None:
        usable &= table.text(refused).str.lower().isin(["", "false", "0"])
    return pd.DataFrame(rows[usable])
