"""The Runs tab's routes, which only read."""

from itertools import islice
from pathlib import PurePosixPath
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel

from visionair_server.dashboard.comparison import compared, comparison_csv
from visionair_server.dashboard.run_follower import FollowedRun, Runs, printable
from visionair_server.dashboard.schema import Comparison, RoundsPage, RunDetail, RunSummary

RunIds = Annotated[list[str] | None, Query(alias="run")]
Folder = Annotated[
    str | None, Query(description="In place of `run`: all runs in this folder, such as a sweep's.")
]


class RunListing(BaseModel):
    folder: str
    runs: list[RunSummary]


def routes(runs: Runs) -> APIRouter:
    router = APIRouter()

    def find(run_id: str) -> FollowedRun:
        for run in runs.all():
            if run.id == run_id:
                return run
        raise HTTPException(404, "There is no such run; it may have been moved or deleted")

    def chosen(ids: list[str] | None, folder: str | None) -> list[FollowedRun]:
        if ids:
            return [find(run_id) for run_id in ids]
        inside = [
            run for run in runs.simulations() if str(PurePosixPath(run.name).parent) == folder
        ]
        if not inside:
            raise HTTPException(404, "There are no such runs; they may have been moved or deleted")
        return sorted(inside, key=lambda run: run.name)

    @router.get("/runs")
    def listing() -> RunListing:
        """List the simulations by name, so that the list holds still while runs are written."""
        summaries = sorted((run.summary() for run in runs.simulations()), key=lambda run: run.name)
        return RunListing(folder=printable(str(runs.folder)), runs=summaries)

    @router.get("/runs/{run_id}")
    def detail(run_id: str) -> RunDetail:
        return find(run_id).detail()

    @router.get("/runs/{run_id}/rounds")
    def rounds(
        run_id: str,
        before: int | None = None,
        troubled: Annotated[
            bool, Query(description="Only rounds that lost a device or were held back.")
        ] = False,
        limit: Annotated[int, Query(ge=1, le=1000)] = 10,
    ) -> RoundsPage:
        wanted = (
            record
            for record in reversed(find(run_id).records())
            if before is None or record.number < before
            if not troubled or record.failures or record.held_back or record.failed_part
        )
        found = list(islice(wanted, limit + 1))
        return RoundsPage(rounds=found[:limit], older=len(found) > limit)

    @router.get("/runs/{run_id}/checkpoints/{round_number}", response_class=Response)
    def checkpoint(run_id: str, round_number: int) -> Response:
        """Download a model file, for `estimate --model`."""
        if (content := find(run_id).checkpoint(round_number)) is None:
            raise HTTPException(404, f"The checkpoint of round {round_number} is not kept")
        return _download(content, f"round-{round_number}.safetensors", "application/octet-stream")

    @router.get("/comparison")
    def comparison(ids: RunIds = None, folder: Folder = None) -> Comparison:
        return compared([run.detail() for run in chosen(ids, folder)])

    @router.get("/comparison.csv", response_class=Response)
    def comparison_file(ids: RunIds = None, folder: Folder = None) -> Response:
        """Download every round of these runs, with final scores and the settings that differ."""
        text = comparison_csv(chosen(ids, folder))
        return _download(text.encode(), "runs.csv", "text/csv")

    return router


def _download(content: bytes, name: str, media_type: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type=media_type)
