"""Starts `visionair` commands as real processes, forked from one that has warmed up.

That spares each process seconds of loading libraries. A request is a line of JSON on standard
input, and its answer is the new process's id. Each process is watched, and can be made to
misbehave, through files in a folder of its own:

    wire-PORT     written: every byte that it handed to TLS
    numbers-N.npy written: its numbers for the query of round N's checkpoint, before they are hidden
    status        written: its exit status
    die           read: the kind of message at which it kills itself: query, or a helper's stage
    cheat         read: a number to send in place of each of its own, past its own checks
    stall         read: it waits before it contributes, and writes `stalled`, until this is gone
    disk-fails    read: its log of requests and its watched folder give errors
"""

import gc
import json
import os
import signal
import sqlite3
import ssl
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

import numpy as np

import visionair_server.deployment.serving  # noqa: F401
from visionair.cli import main, pages
from visionair_client import membership
from visionair_client.federation import client_app, contributing, message_loop, node, watch
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.protocol import wire
from visionair_server.deployment.fleet import Fleet
from visionair_server.deployment.folder import ServerFolder
from visionair_server.rounds.loop import server_app
from visionair_server.rounds.policy import RoundPolicy
from visionair_server.rounds.settings import Settings


def warm_up():
    """Do once what every new server would: start a dashboard, and design the starter's query."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["VISIONAIR_HOME"] = f"{folder}/home"
        path, settings = Path(folder, "server"), Settings(rounds=1, secure=True)
        with (
            ServerFolder.create(path, "127.0.0.1", 1, settings, Checkpoint.load()) as server,
            pages.dashboard_beside(path, 0),
        ):
            Fleet(1).serve(server_app(server.store, RoundPolicy(server.settings)))
    gc.freeze()  # or each process would look through, and so copy, all that is loaded


def instrument(folder):
    send, answer_to = ssl.SSLSocket.send, client_app._answer_to
    contribution_of = contributing.Contributor.contribution

    def tapped(socket, data, *flags):
        count = send(socket, data, *flags)
        with (folder / f"wire-{socket.getsockname()[1]}").open("ab") as file:
            file.write(data[:count])
        return count

    def kept(contributor, query, own):
        def tampered(numbers):
            np.save(folder / f"numbers-{query.checkpoint.provenance.round}.npy", numbers)
            return int(cheat.read_text()) if (cheat := folder / "cheat").exists() else numbers

        return contribution_of(contributor, query, own, tampered)

    def mortal(content, participant):
        kind = content["helper"]["stage"] if "helper" in content else next(iter(content))
        if (die := folder / "die").exists() and die.read_text() == kind:
            die.unlink()
            time.sleep(0.3)
            os.kill(os.getpid(), signal.SIGKILL)
        while (stall := folder / "stall").exists() and kind == "query":
            stall.with_name("stalled").touch()
            time.sleep(0.05)
        return answer_to(content, participant)

    def failing(function, error):
        def call(*arguments):
            if (folder / "disk-fails").exists():
                raise error
            return function(*arguments)

        return call

    log = membership.Membership
    log.record = failing(log.record, sqlite3.OperationalError("disk I/O error"))
    watch.find_photos = failing(watch.find_photos, OSError("Input/output error"))
    message_loop._DISK_RETRY_S = node._TRY_AGAIN_S = 0.5
    ssl.SSLSocket.send, client_app._answer_to = tapped, mortal
    contributing.Contributor.contribution = kept


def run(request):
    folder = Path(request["folder"])
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.environ["VISIONAIR_HOME"] = str(folder / "home")
    sys.argv = ["visionair", *request["arguments"]]
    instrument(folder)
    # The tests have no secret to keep, and no time to spare.
    wire.ANSWER_AFTER_S = 0.2
    wire.VERSION = request.get("version", wire.VERSION)
    if ahead_s := request.get("clock_ahead_s"):
        now = time.time
        time.time = lambda: now() + ahead_s
    try:
        main()
    except SystemExit as end:
        (folder / "status").write_text(str(end.code or 0))
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def reap(*_):
    """Ignoring the signal would do this too, but leave their CPU time out of the suite's."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


if __name__ == "__main__":
    warm_up()
    signal.signal(signal.SIGCHLD, reap)
    for asked in sys.stdin:
        if (child := os.fork()) == 0:
            run(json.loads(asked))
        print(child, flush=True)
    os.killpg(0, signal.SIGKILL)  # the tests are over, or were killed themselves
