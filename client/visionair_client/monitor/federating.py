"""Taking part in a federation beside the monitor, if the device has joined one.

Flower is imported only then: it takes a second, and memory that a lone monitor can do without.
"""

import threading
import time
from pathlib import Path

from visionair_client.membership import LOCK_FILE, Membership
from visionair_client.monitor.log import Log
from visionair_model.errors import InputError
from visionair_model.protocol.wire import Invitation
from visionair_model.storage.database import PASSING_ERRORS
from visionair_model.storage.private_files import held, is_held

_LOOK_AGAIN_S = 10.0
_AFTER_A_FAILURE_S = 600.0


def is_enrolled(home: Path) -> bool:
    with Membership(home) as membership:
        return bool(membership.note("enrolment"))


def enrol_device(home: Path, invitation: Invitation) -> None:
    from visionair_client.federation.enrolment import enrol

    running = f"{home}: `join` is running for this device; stop that first"
    with held(home / LOCK_FILE, running), Membership(home) as membership:
        enrol(invitation, membership)


def federate(home: Path, folder: Path | None, max_km: float | None, log: Log) -> None:
    """Start a thread that takes part whenever the device is enrolled and no `join` is running.

    `folder` is the monitor's source, if that is a folder. A `max_km` replaces that of `join`.
    """

    def take_part() -> None:
        from visionair_client.federation.joining import join

        with Membership(home) as membership:
            watch = membership.note("watch")
        choices: dict[str, float | None] = {} if max_km is None else {"max_km": max_km}
        if watch and Path(watch["folder"]) == folder:  # both would take its photos
            choices["watch"] = None
        join(None, choices, log.say, home)

    def whenever_enrolled() -> None:
        while True:
            try:
                if is_enrolled(home) and not is_held(home / LOCK_FILE):
                    take_part()
                time.sleep(_LOOK_AGAIN_S)
            except (InputError, *PASSING_ERRORS) as error:
                log.trouble("the federation", f"out of the federation: {error}")
                time.sleep(_AFTER_A_FAILURE_S)

    threading.Thread(target=whenever_enrolled, daemon=True).start()
