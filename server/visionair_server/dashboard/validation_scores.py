"""A server's checkpoints, scored on the validation table that it was last started with.

Devices report no errors, so this is the only measure that a real server has. Every figure comes
from that one table, also those of checkpoints that were made with another table, or with none.
"""

from dataclasses import replace

import numpy as np

from visionair_model.aqi import SCALES, band_of
from visionair_model.arrays import Floats
from visionair_server.dashboard.schema import Confusion, Validated
from visionair_server.deployment.validation import TableInUse, Validation
from visionair_server.rounds.run_store import RoundRecord, RunStore


class ValidationScores:
    def __init__(self) -> None:
        self.published: Validated | None = None
        self.rmse_by_round: dict[int, float] = {}
        self._in_use: TableInUse | None = None
        self._table: Validation | None = None

    def catch_up(self, store: RunStore) -> None:
        if (in_use := TableInUse.of(store)) != self._in_use:
            self._in_use, self._table = in_use, Validation.kept_in(store)
            self.published, self.rmse_by_round = None, {}
        if not (self._in_use and self._table):
            return
        number = store.published_round()  # This comes first, as a round may end at any moment.
        for kept in set(store.kept_rounds()) - self.rmse_by_round.keys():
            self.rmse_by_round[kept] = self._table.rmse(store.checkpoint(kept))
        if not self.published or self.published.round != number:
            labels, estimates = self._table.pm25, self._table.estimates(store.checkpoint(number))
            self.published = Validated(
                table=self._in_use.name,
                round=number,
                rmse=self.rmse_by_round[number],
                mean_rmse=float(labels.std()),
                pm25=labels.round(1).tolist(),
                estimate=estimates.astype(float).round(1).tolist(),
                confusion=_confusion(labels, estimates),
            )

    def rescored(self, record: RoundRecord) -> RoundRecord:
        """Return the record with the error of the checkpoint that it published, if known."""
        same_table = self._in_use and record.number >= self._in_use.first_round
        recorded = record.test_rmse if same_table and record.has_published else None
        return replace(record, test_rmse=self.rmse_by_round.get(record.number, recorded))


def _confusion(labels: Floats, estimates: Floats) -> Confusion:
    scale = SCALES["us"]
    counts = np.zeros((len(scale.categories),) * 2)
    for label, estimate in zip(labels, estimates, strict=True):
        counts[band_of(float(label), "us"), band_of(float(estimate), "us")] += 1
    return Confusion(scale=scale.title, categories=list(scale.categories), counts=counts.tolist())
