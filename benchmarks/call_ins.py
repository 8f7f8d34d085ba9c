"""What a real server spends on each device that calls in, and whether its memory grows. Linux only.

    python benchmarks/call_ins.py

`server run` is a process of its own. Each visitor has its own key and TLS connection, calls in, and
hands in a contribution. A proxy would serve the files, so only one in a hundred fetches them. The
server is killed halfway, and at the end its round sums all that it accepted.
"""

import argparse
import os
import signal
import ssl
import tempfile
import time
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, datetime
from http.client import HTTPSConnection
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from real_round import free_port, listens, processes, until
from scale import resident_mb
from server_load import cpu_s

from visionair_model.model.checkpoint import Checkpoint
from visionair_model.protocol import wire
from visionair_model.protocol.masking import packed
from visionair_model.protocol.noise import NOISE_SD
from visionair_model.protocol.query import Contribution, Query
from visionair_server.deployment.certificates import AUTHORITY_FILE
from visionair_server.deployment.folder import ServerFolder
from visionair_server.rounds.settings import Settings

FETCHING_ONE_IN = 100


class Visitor:
    def __init__(self, number: int) -> None:
        self._key = ec.derive_private_key(number + 1, ec.SECP256R1())
        encoding = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        self.public = self._key.public_key().public_bytes(*encoding)

    def visit(self, line: HTTPSConnection, contribution: bytes, *, fetches: bool) -> int:
        """The status of the answer to its contribution."""
        now = datetime.now(UTC).isoformat()
        signature = self._key.sign(now.encode(), ec.ECDSA(hashes.SHA256()))
        signed = {wire.TIME_HEADER: now, wire.VERSION_HEADER: wire.VERSION} | {
            wire.KEY_HEADER: b64encode(self.public).decode(),
            wire.SIGNATURE_HEADER: b64encode(signature).decode(),
        }

        def ask(method: str, route: str, body: bytes | None = None):
            with suppress(OSError):  # the server does not wait for a body that is too long
                line.request(method, route, body, signed)
            (answer := line.getresponse()).read()
            return answer

        news = ask("POST", wire.CALL_IN).headers
        if fetches:
            ask("GET", f"{wire.CHECKPOINT}/{news[wire.EDITION_HEADER].split(',')[0]}")
            ask("GET", f"{wire.QUERY}/{news[wire.QUERY_HEADER]}")
        status = ask("POST", wire.CONTRIBUTE, contribution).status
        line.close()
        return status


def contribution(query: Query, rng: np.random.Generator) -> bytes:
    numbers = packed(rng.normal(0, NOISE_SD, query.size).round())
    return Contribution(query.digest, 1, numbers).to_bytes()


def measure(folder: Path, devices: int) -> None:
    path, port, log = folder / "server", free_port(), folder / "log"
    server = ServerFolder.create(path, "127.0.0.1", port, Settings(secure=True), Checkpoint.load())
    server.roster._db.execute("PRAGMA synchronous = OFF")  # enrolment is not what is measured
    for number in range(devices):
        server.roster.enrol(server.roster.invite(None, 1)[1], Visitor(number).public)
    trusted, rng = (
        ssl.create_default_context(cafile=path / AUTHORITY_FILE),
        np.random.default_rng(0),
    )
    inbox, half = server.store.inbox, devices // 2

    def visit(number: int, content: bytes, *, fetches: bool = False) -> int:
        line = HTTPSConnection("127.0.0.1", port, context=trusted)
        return Visitor(number).visit(line, content, fetches=fetches)

    with server, processes(log) as start:
        for numbers in (range(half), range(half, devices)):
            options = f"--dashboard-port 0 --rounds 1 --min-devices {devices}".split()
            pid = start("visionair", "server", "run", "--dir", path, *options)
            until(lambda: listens(port) and inbox.query(), log)
            query, before_s, memory_mb = inbox.query(), cpu_s(pid), []
            sound = contribution(query, rng)
            refused = [
                visit(numbers[0], bad)
                for bad in (sound[:-1], bytes(wire.MAX_CONTRIBUTION_BYTES + 1))
            ]
            refused += [visit(0, sound)] if numbers[0] else []
            print(f"malformed, oversized, replayed: {refused}; it holds {len(inbox)}", flush=True)
            for number in numbers:
                fetches = number % FETCHING_ONE_IN == 0
                if (status := visit(number, contribution(query, rng), fetches=fetches)) != 200:
                    raise SystemExit(f"visitor {number} was answered with {status}")
                if number % (half // 5) == 1:
                    memory_mb.append(round(resident_mb(pid)))
            each_ms = 1000 * (cpu_s(pid) - before_s) / len(numbers)
            print(f"{len(numbers)} call-ins: {each_ms:.1f} ms of CPU each; MB: {memory_mb}")
            if numbers.stop == half:
                os.kill(pid, signal.SIGKILL)
                time.sleep(1)
        until(server.store.last_record, log)
        print(server.store.last_record().in_words(), f"{resident_mb(pid):.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), parser.parse_args().devices)


if __name__ == "__main__":
    main()
