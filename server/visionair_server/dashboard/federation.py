"""Routes of the Federation tab: a live server's state, and what its operator may do to it."""

import os
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

from visionair_server.dashboard.run_follower import FRESH_S, FollowedRun
from visionair_server.dashboard.schema import RunDetail, Validated
from visionair_server.deployment.folder import INVITATION_H, ServerFolder, Status
from visionair_server.deployment.roster import Member
from visionair_server.rounds.run_store import Rollback


class KeptCheckpoint(BaseModel):
    round: int
    rmse: float | None = Field(description="Its error on the validation table.")
    finished_at: float | None


class FederationStatus(BaseModel):
    """A live server. Times that are numbers are in Unix seconds."""

    status: Status
    command: str | None = Field(description="The `server run` that last started it, if known.")
    members: list[Member]
    checkpoints: list[KeptCheckpoint] = Field(description="Newest first; round 0 is the start.")
    rollbacks: list[Rollback]
    validated: Validated | None = Field(description="Null without a validation table.")
    training: RunDetail


class InvitationRequest(BaseModel):
    name: str | None = None
    hours: float = INVITATION_H


class IssuedInvitation(BaseModel):
    name: str
    invitation: str = Field(description="For `visionair join`. It cannot be shown again.")


class WatchedServer:
    """A server's folder, which is read at most twice a second however many people watch."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.run = FollowedRun(folder, "federation", run_id="federation")
        self._lock = threading.Lock()
        self._read_at = -FRESH_S

    def exists(self) -> bool:
        """Return whether `server init` has run, which may be after the dashboard starts."""
        return os.access(self.folder, os.X_OK) and ServerFolder.is_at(self.folder)

    def state(self) -> FederationStatus:
        with self._lock:
            if time.monotonic() - self._read_at >= FRESH_S:
                self._state, self._read_at = self._read(), time.monotonic()
            return self._state

    @contextmanager
    def changing(self) -> Iterator[ServerFolder]:
        with self._lock, ServerFolder(self.folder) as server:
            self._read_at = -FRESH_S
            yield server

    def _read(self) -> FederationStatus:
        training = self.run.detail()
        finished_at = {record.number: record.finished_at for record in self.run.records()}
        rmse = self.run.validation.rmse_by_round
        with ServerFolder(self.folder) as server:
            return FederationStatus(
                status=server.status(),
                command=_restart_command(server),
                members=server.members(),
                checkpoints=[
                    KeptCheckpoint(round=n, rmse=rmse.get(n), finished_at=finished_at.get(n))
                    for n in reversed(server.store.kept_rounds())
                ],
                rollbacks=server.store.rollbacks(),
                validated=self.run.validation.published,
                training=training,
            )


def _restart_command(server: ServerFolder) -> str | None:
    if not (command := server.store.note("command")):
        return None
    # The folder may have come from the environment, which another terminal need not share.
    if not any(word.startswith("--dir") for word in shlex.split(command)):
        command += f" --dir {shlex.quote(str(server.path.resolve()))}"
    return f"cd {shlex.quote(server.store.note('command_folder'))} && {command}"


def routes(watched: WatchedServer) -> APIRouter:
    router = APIRouter(prefix="/federation")

    @router.get("")
    def state() -> FederationStatus:
        """Get the server's state. Its rounds and checkpoints are those of the run `federation`."""
        return watched.state()

    @router.post("/invitations", status_code=201)
    def invite(request: InvitationRequest) -> IssuedInvitation:
        with watched.changing() as server:
            name, invitation = server.invite(request.name, request.hours)
        return IssuedInvitation(name=name, invitation=invitation)

    @router.post("/revocations", status_code=204)
    def revoke(name: Annotated[str, Body(embed=True)]) -> None:
        """Shut a device out, or withdraw an unused invitation."""
        with watched.changing() as server:
            server.revoke(name)

    @router.post("/removals", status_code=204)
    def remove(name: Annotated[str, Body(embed=True)]) -> None:
        """Take a revoked device, or an invitation that has ended, off the list."""
        with watched.changing() as server:
            server.roster.remove(name)

    @router.post("/rollbacks", status_code=204)
    def roll_back(round: Annotated[int, Body(embed=True)]) -> None:
        """Publish an earlier checkpoint again. Privacy that was spent stays spent."""
        with watched.changing() as server:
            server.roll_back(round)

    return router
