"""Routes of the Federation tab: a live server's state, and what its operator may do to it."""

import os
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fastapi import APIRouter
from pydantic import BaseModel, Field

from visionair_server.dashboard.run_follower import FRESH_S, FollowedRun
from visionair_server.dashboard.schema import RunDetail, Validated
from visionair_server.deployment.folder import INVITATION_H, ServerFolder, Status
from visionair_server.deployment.roster import Member
from visionair_server.rounds.run_store import Rollback


class KeptCheckpoint(BaseModel):
    round: int
    rmse: float | None = Field(description="Its own, on the validation table.")
    finished_at: float | None


class FederationStatus(BaseModel):
    """Times that are numbers are in Unix seconds."""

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


class NamedMember(BaseModel):
    name: str


class RollbackRequest(BaseModel):
    round: int


class WatchedServer:
    """One reading of the server's folder serves everyone who asks while it is fresh."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.run = FollowedRun(folder, "federation", run_id="federation")
        self._lock = threading.Lock()
        self._latest: tuple[float, FederationStatus] | None = None

    def is_there(self) -> bool:
        """The dashboard may have been started before `server init`."""
        return os.access(self.folder, os.X_OK) and ServerFolder.is_at(self.folder)

    def state(self) -> FederationStatus:
        with self._lock:
            if not self._latest or time.monotonic() - self._latest[0] >= FRESH_S:
                state = self._read()
                self._latest = time.monotonic(), state
            return self._latest[1]

    @contextmanager
    def changing(self) -> Iterator[ServerFolder]:
        with self._lock, ServerFolder(self.folder) as server:
            self._latest = None
            yield server

    def _read(self) -> FederationStatus:
        training = self.run.detail()
        records = {record.number: record for record in self.run.records()}
        with ServerFolder(self.folder) as server:
            status = server.status()
            kept = [(number, records.get(number)) for number in server.store.kept_rounds()]
            return FederationStatus(
                status=status,
                command=_restart_command(server),
                members=server.members(),
                checkpoints=[
                    KeptCheckpoint(
                        round=number,
                        rmse=self.run.validation.rmse_by_round.get(number),
                        finished_at=record.finished_at if record else None,
                    )
                    for number, record in reversed(kept)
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
        """Its rounds, checkpoint files and CSV are those of the run `federation`."""
        return watched.state()

    @router.post("/invitations", status_code=201)
    def invite(request: InvitationRequest) -> IssuedInvitation:
        with watched.changing() as server:
            name, invitation = server.invite(request.name, request.hours)
        return IssuedInvitation(name=name, invitation=invitation)

    @router.post("/revocations", status_code=204)
    def revoke(request: NamedMember) -> None:
        """Shut a device out, or withdraw an unused invitation."""
        with watched.changing() as server:
            server.revoke(request.name)

    @router.post("/removals", status_code=204)
    def remove(request: NamedMember) -> None:
        """Take a revoked device, or an invitation that has ended, off the list."""
        with watched.changing() as server:
            server.roster.remove(request.name)

    @router.post("/rollbacks", status_code=204)
    def roll_back(request: RollbackRequest) -> None:
        """Publish an earlier checkpoint again. Privacy that was spent stays spent."""
        with watched.changing() as server:
            server.roll_back(request.round)

    return router
