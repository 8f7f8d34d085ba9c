"""A server's folder, as its operator sees it. Safe to use while `server run` is running."""

import ipaddress
import re
import time
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal, Self

from visionair_data.bulletin.staleness import stale_in_words
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.protocol.update import MIN_DEVICES
from visionair_model.protocol.wire import HOST, Invitation, digest
from visionair_model.storage.private_files import is_held
from visionair_server.deployment import roster
from visionair_server.deployment.certificates import AUTHORITY_FILE, create_certificates
from visionair_server.deployment.outlook import Outlook, outlook_of
from visionair_server.deployment.roster import Member, Roster
from visionair_server.rounds.private.budget import Budget, check_cohort
from visionair_server.rounds.private.queries import release_name
from visionair_server.rounds.public_counts import FEDERATED, public_counts
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.settings import Settings

LOCK_FILE = "running.lock"
READINGS_FILE = "city-readings.csv"
INVITATION_H = 72.0
HEARTBEAT_FILE = "heartbeat"
"""The server keeps touching this file while it answers devices and can use its stores."""
SILENT_AFTER_S = 20

ServerState = Literal["running", "not answering", "stopped"]
_ACTIVITY_IN = {"running": "starting", "not answering": "not answering", "stopped": "not running"}


@dataclass(frozen=True)
class Status:
    address: str
    state: ServerState
    running: bool
    """It is False also for a process that exists, but does not answer."""
    activity: str
    """What the rounds are doing or waiting for, in words."""
    next_round_at: float | None
    """In Unix seconds, and in the past if overdue; None if stopped, or no round is to come."""
    enrolled: int
    online: int
    ready: int
    rounds: int
    privacy: str
    secure: bool
    epsilon_spent: float | None
    epsilon_budget: float | None
    delta: float | None
    published_round: int
    published_id: str
    outlook: Outlook
    bulletin: str | None
    """What devices are sent, in words; None unless it is running."""
    warning: str | None
    """It says so if the station readings have stopped coming."""


class ServerFolder:
    """Opens a server's `roster` of members and `store` of rounds, for one thread."""

    def __init__(self, path: Path) -> None:
        if not self.is_at(path):
            raise InputError(f"{path}: holds no server; name its --dir, or run `server init` first")
        self.path = path
        self.roster, self.store = Roster(path), RunStore.open(path)
        about = self.store.note("server")
        self.host: str = about["host"]
        self.port: int = about["port"]
        stored = Settings.from_dict(about["settings"])
        self.settings = replace(stored, private=stored.secure)  # real devices insist on noise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.store.close()
        self.roster.close()

    @staticmethod
    def is_at(path: Path) -> bool:
        return (path / roster.FILE_NAME).is_file()

    @classmethod
    def create(
        cls, path: Path, host: str, port: int, settings: Settings, start: Checkpoint
    ) -> Self:
        """Make a new server's folder, with `start` as its first model, and open it."""
        with suppress(ValueError):
            host = f"[{ipaddress.IPv6Address(host)}]"
        if not re.fullmatch(HOST, host) or host in ("0.0.0.0", "[::]"):
            raise InputError(
                f"--host {host}: give the name or IP address by which devices reach this machine, "
                "without a port"
            )
        if path.exists() and any(path.iterdir()):
            raise InputError(f"{path}: already holds files; choose a new --dir")
        if settings.per_round < MIN_DEVICES:
            raise InputError(f"--per-round: a real network needs {MIN_DEVICES} or more")
        check_cohort(settings, settings.per_round)
        if start.provenance.method.startswith(FEDERATED):
            start = replace(start, input_counts=public_counts(start, start))
        with closing(RunStore.create(path)) as store:
            path.chmod(0o700)
            create_certificates(path, host)
            store.begin(start)
            store.keep_note("server", {"host": host, "port": port, "settings": asdict(settings)})
        Roster(path).close()  # last: it marks the folder as complete
        return cls(path)

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    def state(self) -> ServerState:
        """Return whether it runs. A frozen process holds the lock, but has no heartbeat."""
        if not is_held(self.path / LOCK_FILE):
            return "stopped"
        with suppress(FileNotFoundError):
            if abs(time.time() - (self.path / HEARTBEAT_FILE).stat().st_mtime) < SILENT_AFTER_S:
                return "running"
        return "not answering"

    def note_heartbeat(self) -> None:
        (self.path / HEARTBEAT_FILE).touch()

    def status(self) -> Status:
        state = self.state()
        running, members = state == "running", self._members(state)
        stale = stale_in_words(self.store.note("newest_pm25_at")) if running else None
        published, last = self.checkpoint(), self.store.last_record()
        now = self.store.note("activity") if running else None
        has_budget = self.settings.epsilon is not None
        return Status(
            address=self.address,
            state=state,
            running=running,
            activity=now["doing"] if now else _ACTIVITY_IN[state],
            next_round_at=now["next"] if now else None,
            enrolled=sum(member.standing == "enrolled" for member in members),
            online=sum(member.online for member in members),
            ready=sum(member.ready for member in members),
            rounds=last.number if last else 0,
            privacy=self.settings.privacy,
            secure=self.settings.secure,
            epsilon_spent=self.store.epsilon_spent() if has_budget else None,
            epsilon_budget=self.settings.epsilon,
            delta=self.settings.delta if has_budget else None,
            published_round=published.provenance.round,
            published_id=published.id,
            outlook=outlook_of(self.store, self.settings, self.roster.kinds()),
            bulletin=self.store.note("bulletin") if running else None,
            warning=stale and f"{stale}; renew the files of --readings",
        )

    def members(self) -> list[Member]:
        """Return every invitation, with the device that used it."""
        return self._members(self.state())

    def _members(self, state: ServerState) -> list[Member]:
        members = self.roster.members()
        if state == "running":
            return members
        return [replace(member, online=False, ready=False) for member in members]

    def checkpoint(self, round_number: int | None = None) -> Checkpoint:
        """Return a round's checkpoint, or by default the published one."""
        number = self.store.published_round() if round_number is None else round_number
        return self.store.checkpoint(number)

    def roll_back(self, round_number: int) -> None:
        """Publish an earlier checkpoint again. A query that was answered stays charged."""
        self.store.checkpoint(round_number)  # which refuses a round that is not kept
        query, budget = self.store.inbox.query(), Budget.of(self.settings)
        if query and budget and len(self.store.inbox):
            self.store.charge(release_name(self.store, query), budget.spent)
        self.store.roll_back(round_number)

    def invite(
        self, name: str | None = None, hours: float = INVITATION_H, phones: int | None = None
    ) -> tuple[str, str]:
        """Return the name, and the invitation, which cannot be shown again.

        With `phones`, the invitation is a link that so many phones may use.
        """
        served = self.store.note("phones")
        if phones is not None and not served:
            raise InputError(
                "this server does not serve phones; start `server run` with --app-url and "
                "--public-url first"
            )
        name, token = self.roster.invite(name, hours, phones)
        if phones:
            return name, Invitation(served["address"], "", token).link(served["app_url"])
        pin = digest((self.path / AUTHORITY_FILE).read_bytes())
        return name, str(Invitation(self.address, pin, token))

    def revoke(self, name: str) -> None:
        self.roster.revoke(name)
