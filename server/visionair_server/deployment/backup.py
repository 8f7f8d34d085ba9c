"""Backing up a server's folder to one ZIP file, and restoring it."""

import secrets
from pathlib import Path
from tempfile import TemporaryDirectory

from visionair_model.errors import InputError
from visionair_model.storage.archive import packed, save_backup, unpack
from visionair_model.storage.private_files import is_held
from visionair_server.deployment import roster
from visionair_server.deployment.certificates import AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE
from visionair_server.deployment.folder import LOCK_FILE, READINGS_FILE, ServerFolder
from visionair_server.rounds import run_store
from visionair_server.rounds.private.budget import Budget

MAX_BYTES = 2_000_000_000
_NEEDED = (run_store.FILE_NAME, roster.FILE_NAME, AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE)
_FILES = (*_NEEDED, READINGS_FILE)


def back_up(path: Path, file: Path) -> None:
    """Write the server's whole state to a new, private file. The server may be running."""
    with ServerFolder(path):
        if missing := [name for name in _NEEDED if not (path / name).is_file()]:
            raise InputError(f"{path / missing[0]}: is missing; restore an earlier backup")
        save_backup(packed(path, _FILES), file)


def restore(file: Path, path: Path, last_round: int | None) -> None:
    """Make a server's folder from a backup. A refusal leaves nothing behind.

    `last_round` is the last that the original ran, for a server with a budget for its whole run.
    """
    if is_held(path / LOCK_FILE):
        raise InputError(f"{path}: this server is running; stop `server run` first")
    if path.exists() and any(path.iterdir()):
        raise InputError(f"{path}: already holds files; move it away, or choose a new --dir")
    refusal = f"{file}: not a server's backup, or cut short; choose a file of `server backup`"
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with file.open("rb") as source, TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        unpacked = Path(scratch) / path.name
        if not set(_NEEDED) <= set(unpack(source, unpacked, _FILES, MAX_BYTES, refusal)):
            raise InputError(refusal)
        try:
            with ServerFolder(unpacked) as server:
                _charge_later_rounds(server, last_round)
                _withdraw_what_was_open(server)
        except InputError as error:
            raise InputError(str(error).replace(str(unpacked), str(file))) from None
        if path.exists():
            path.rmdir()
        unpacked.rename(path)


def _charge_later_rounds(server: ServerFolder, last_round: int | None) -> None:
    """Charge the run's budget for each round since the backup, and for one open query."""
    if not (budget := Budget.of(server.settings)):
        return
    store, backed_up = server.store, server.store.rounds_run()
    if last_round is None or last_round < backed_up:
        raise InputError(
            f"{server.path}: is of round {backed_up}, and later rounds spent more of --epsilon; "
            "give the last that the server ran as --last-round, from its log or a device's `sent`"
        )
    for _ in range(min(last_round - backed_up + 1, budget.rounds - len(store.releases()))):
        store.charge(f"since a backup, {secrets.token_hex(8)}", budget.spent)


def _withdraw_what_was_open(server: ServerFolder) -> None:
    """Withdraw the query and the invitations, which may have been used since the backup."""
    server.store.inbox.withdraw()
    for member in server.members():
        if member.standing == "invited":
            server.revoke(member.name)
    server.store.keep_note("command", None)  # which names the folder as it was
