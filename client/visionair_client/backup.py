"""A device's folder as one ZIP file, and back. Unpacked, that file is a device's folder."""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

from visionair_client.device import BULLETIN_FILE, LIBRARY_FILE, PLACE_FILE, Device
from visionair_client.membership import FILE_NAME as MEMBERSHIP_FILE
from visionair_client.membership import Membership
from visionair_client.monitor_files import MONITOR_FILES
from visionair_data.home import CAPTURE_SECRET_FILE
from visionair_model.errors import InputError, NewerFormatError, UnavailableError
from visionair_model.storage.archive import files_in, packed, unpack
from visionair_model.storage.private_files import write_privately

MAX_BYTES = 500_000_000
_ALL_BUT_THE_MEMBERSHIP = (LIBRARY_FILE, PLACE_FILE, CAPTURE_SECRET_FILE, *MONITOR_FILES)
_EVERYTHING = (*_ALL_BUT_THE_MEMBERSHIP, MEMBERSHIP_FILE, "device-*.key", BULLETIN_FILE)
_NO_BACKUP = "this file is not a backup of VisionAir, or is cut short; choose the exported one"


def backup_of(home: Path) -> bytes:
    return packed(home, _EVERYTHING)


def restore(content: bytes, home: Path, max_bytes: int = MAX_BYTES) -> int:
    """Replace the library, and return its number of photos. A refusal changes nothing.

    A device that has joined a federation keeps its own place in it.
    """
    with TemporaryDirectory() as folder:
        unpacked = Path(folder)
        names = unpack(io.BytesIO(content), unpacked, _EVERYTHING, max_bytes, _NO_BACKUP)
        if not {LIBRARY_FILE, MEMBERSHIP_FILE} & set(names):
            raise InputError(_NO_BACKUP)
        try:
            with Device(unpacked) as device, Membership(unpacked):
                photos = len(device.ids())
        except InputError as error:
            raise InputError(str(error).removeprefix(f"{unpacked}/")) from None
        has_joined = False
        try:
            with Membership(home) as membership:
                if has_joined := bool(membership.note("enrolment")):
                    _take_over_spending(unpacked, membership)
        except (NewerFormatError, UnavailableError):
            raise
        except InputError:  # A damaged membership is replaced, and its server knows its count.
            if MEMBERSHIP_FILE not in names:
                raise
        for path in files_in(unpacked, _ALL_BUT_THE_MEMBERSHIP if has_joined else _EVERYTHING):
            # SQLite would apply the journal of a change that was cut off to the restored store.
            (home / f"{path.name}-journal").unlink(missing_ok=True)
            write_privately(home / path.name, path.read_bytes())
    return photos


def _take_over_spending(unpacked: Path, own: Membership) -> None:
    """Add the backup's spent privacy budget to this device's, and keep the stricter choices."""
    with Membership(unpacked) as backed_up:
        if not (key_file := (backed_up.note("enrolment") or {}).get("key_file")):
            return
        counted = own.note("rho_taken_over") or {}
        if key_file == own.note("enrolment")["key_file"]:
            more = max(backed_up.rho_spent - own.rho_spent, 0)
        else:
            more = max(backed_up.most_rho_spent() - counted.get(key_file, 0), 0)
        counted[key_file] = counted.get(key_file, 0) + more
        notes = {"rho_spent": own.rho_spent + more, "rho_taken_over": counted}
        for name in ("taught_until_day", "paused", "adds_own_noise"):
            notes[name] = max(filter(None, (own.note(name), backed_up.note(name))), default=None)
    own.keep_notes(notes)
