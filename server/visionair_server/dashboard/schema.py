"""What the API says about runs. Errors are in µg/m³."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from visionair_model.estimator.scale import MAX_PM25
from visionair_server.rounds.run_store import RoundRecord

Setting = str | int | float | bool | None
Stage = Literal[
    "preparing",
    "waiting",
    "training",
    "stalled",
    "scoring",
    "finished",
    "stopped",
    "failed",
    "live",
    "unreadable",
]
Trend = Literal["better", "worse", "level", "unsteady"]


class Scores(BaseModel):
    rmse: float | None
    mae: float | None
    r2: float | None
    coverage: float | None
    width: float | None


class Confusion(BaseModel):
    scale: str
    categories: list[str]
    counts: list[list[float]] = Field(description="Rows are the label's, columns the estimate's.")


class ScoredEstimates(BaseModel):
    pm25: list[float] = Field(description="The labels.")
    estimate: list[float]
    low: list[float]
    high: list[float | None] = Field(description="Null where haze hid the scenery.")

    @field_validator("high")
    @classmethod
    def _null_where_unbounded(cls, highs: list[float | None]) -> list[float | None]:
        return [None if high == MAX_PM25 else high for high in highs]


class Validated(BaseModel):
    """A server's published checkpoint on the operator's validation table."""

    table: str = Field(description="Its file's name.")
    round: int
    rmse: float
    mean_rmse: float = Field(description="The error of always answering the labels' mean.")
    pm25: list[float] = Field(description="The labels.")
    estimate: list[float]
    confusion: Confusion


class Results(BaseModel):
    """A finished simulation on its held-out photos."""

    devices: int
    training_photos: int
    test_photos: int
    refused_photos: int
    scores: dict[str, Scores] = Field(description="By method; ours is `federated`.")
    before_change: Scores | None = Field(default=None, description="In a scenario with a change.")
    devices_reusing: int = Field(default=0, description="How many hold others' photos.")
    epsilon_spent: float | None = Field(
        default=None, description="By the run or, in a deployed one, by the device that spent most."
    )
    confusion: Confusion
    estimates: ScoredEstimates


class RunSummary(BaseModel):
    id: str
    name: str
    stage: Stage = Field(description="A `stopped` run has no process; `live` is a server's.")
    problem: str | None = Field(default=None, description="Why it failed, or cannot be read.")
    resumable: bool = False
    own_code: list[str] = Field(default=[], description="What it must be given again to resume.")
    protocol: str | None = Field(default=None, description="A simulation's protocol, in words.")
    synthetic: bool = False
    devices: int | None = Field(default=None, description="How many took part, once finished.")
    devices_reusing: int = 0
    test_photos_id: str | None = Field(default=None, description="A hash of the test labels.")
    round: int = 0
    rounds: int | None = Field(default=None, description="How many are planned.")
    updated_at: datetime | None = None
    rmse: float | None = Field(default=None, description="The error of the checkpoint in use.")
    final: Scores | None = None
    settings: dict[str, Setting] = {}


class Curve(BaseModel):
    """Values by round. In a long run a point is the mean of several, and stands at the last."""

    rounds_per_point: int
    round: list[int]
    series: dict[str, list[float | None]]


class RecentRounds(BaseModel):
    """The latest tenth of the rounds in which something was due."""

    rounds: int
    asked: int
    answered: int
    rejected: int
    median_seconds: float | None
    error_change: float | None = Field(description="A fitted line's rise, over its start.")
    error_scatter: float | None = Field(description="The standard error of `error_change`.")
    trend: Trend | None


class RunDetail(BaseModel):
    summary: RunSummary
    folder: str
    curve: Curve
    recent: RecentRounds
    latest: RoundRecord | None
    baselines: dict[str, Scores] = Field(
        description="By method. Those that need no photo are there from the start of a simulation."
    )
    results: Results | None
    checkpoints: list[int] = Field(description="The rounds that can be downloaded.")


class RoundsPage(BaseModel):
    rounds: list[RoundRecord] = Field(description="Newest first.")
    older: bool


class Gap(BaseModel):
    share: float = Field(description="How far the mean final RMSE is above the lowest.")
    interval: tuple[float, float] | None = Field(description="95%, paired by city and seed.")


class Variant(BaseModel):
    """One run, or the mean of the runs that differ only in seed and city."""

    runs: list[RunSummary]
    averaged: int = Field(description="How many have a seed and city that all variants finished.")
    test_photos_id: str | None = Field(description="Equal where scored on the same photos.")
    settings: dict[str, Setting] = Field(description="Those in which the variants differ.")
    round: list[int]
    rmse: list[float | None] = Field(description="The held-out error at each of `round`.")
    mean_rmse: float | None = Field(description="Over the rounds since the change, if any.")
    final: Scores | None
    before_change: Scores | None
    behind_best: Gap | None = Field(
        description="In final RMSE, among the variants that were scored on the same photos."
    )


class Comparison(BaseModel):
    variants: list[Variant] = Field(description="In the order of their first runs.")
    differing: list[str] = Field(description="The settings that are not the same in all.")
