"""What a real server spends on a private query, and on each device that only waits. Linux only.

    visionair simulate --out RUN
    python benchmarks/server_load.py RUN

`server run` is a process of its own. The devices are threads of this one, each with its own key
and TLS connection, and RUN's photos. CPU is the server's alone, so theirs does not count.
"""

import argparse
import os
import tempfile
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

from real_round import free_port, listens, processes, until
from scale import resident_mb

from visionair_client.federation import fleet
from visionair_client.federation.client_app import client_app
from visionair_client.federation.connection import Connection, UnreachableError
from visionair_model.model.checkpoint import MAX_BYTES, Checkpoint
from visionair_model.model.spec import CURRENT
from visionair_model.protocol import wire
from visionair_model.protocol.flower import Context, RecordDict
from visionair_model.protocol.keys import KeyPair
from visionair_server.deployment.certificates import AUTHORITY_FILE
from visionair_server.deployment.folder import ServerFolder
from visionair_server.rounds.settings import Settings
from visionair_sim.datasets.table_file import FILE_NAME, load_table
from visionair_sim.engines.phones import Phone, Phones
from visionair_sim.runs.plan import Failures

SIZES = (100, 800)
IDLE_S = 60
NO_LOG = SimpleNamespace(record=lambda *_: None)
ONE_AT_A_TIME = threading.Lock()


def device(address: str, authority: str, invitation: str, phone: Phone) -> None:
    key, app = KeyPair(), client_app(lambda *_: phone)
    with suppress(UnreachableError), closing(Connection(address, NO_LOG, authority, key)) as line:
        with ONE_AT_A_TIME:
            line.request("POST", wire.ENROL, "", wire.Invitation.parse(invitation).token.encode())
            fleet.activate(line)
            fleet.offer(line, is_ready=True, is_open=False)
        edition = line.announced.edition
        while True:
            if message := fleet.pull(line):
                about = message.metadata
                with ONE_AT_A_TIME:
                    reply = app(
                        message, Context(about.run_id, about.dst_node_id, {}, RecordDict(), {})
                    )
                fleet.push(line, reply, "")
            if line.announced.edition != edition:
                line.request("GET", wire.CHECKPOINT, "", most_bytes=MAX_BYTES)
                edition = line.announced.edition


def cpu_s(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(folder: Path, phones: Phones, online: int) -> None:
    path, port, log = folder / "server", free_port(), folder / "log"
    settings = Settings(secure=True)
    server = ServerFolder.create(path, "127.0.0.1", port, settings, Checkpoint.load())
    with server, processes(log) as start:
        every_s = 90 + 0.2 * online
        options = f"--every {every_s}s --rounds 2 --min-devices {online} --deadline 15m"
        pid = start(
            "visionair", "server", "run", "--dir", path, "--dashboard-port", 0, *options.split()
        )
        until(lambda: listens(port), log)
        empty_mb, authority = resident_mb(pid), (path / AUTHORITY_FILE).read_text()
        devices = []
        for number in range(online):
            given = server.address, authority, server.invite()[1], phones[number]
            devices.append(threading.Thread(target=device, args=given, daemon=True))
            devices[-1].start()
        until(server.store.last_record, log)
        time.sleep(10)  # the checkpoint's downloads
        before_s = cpu_s(pid)
        time.sleep(IDLE_S)
        began, first_s = time.time(), cpu_s(pid)
        idle_cores = (first_s - before_s) / IDLE_S
        until(lambda: server.store.records(2), log)
        time.sleep(10)
        ended, second_s = time.time(), cpu_s(pid)
        record = server.store.last_record()
        if record.answered != online or not all(one.is_alive() for one in devices):
            raise SystemExit(f"a device failed: {record}")
        if record.finished_at - record.seconds < began:
            raise SystemExit("the second round began while waiting was being measured")
        print(
            f"{online} online: a query takes "
            f"{second_s - first_s - idle_cores * (ended - began):.1f} s of CPU; a device gets "
            f"{record.bytes_sent / online / 1000:.0f} kB and sends "
            f"{record.bytes_received / online / 1000:.0f} kB; waiting takes {idle_cores:.3f} "
            f"cores; {empty_mb:.0f} MB empty, {resident_mb(pid):.0f} MB now",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    table = load_table(parser.parse_args().run / FILE_NAME)
    for online in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), Phones(table, CURRENT.inputs, Failures(), 0, online), online)


if __name__ == "__main__":
    main()
