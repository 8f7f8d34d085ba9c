"""Seconds and bytes for a round of open cameras, beside a plain round on Flower's stock SuperNodes.

    python benchmarks/real_round.py "$VISIONAIR_TEST_DATA"

Both run the same ClientApp on the same five libraries of Milan photos, as processes on loopback.
The stock side has no TLS, which favours it.
"""

import argparse
import os
import re
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from visionair_client.device import Device
from visionair_data.manifests.manifest import manifest_sources
from visionair_model.model.checkpoint import Checkpoint
from visionair_server.deployment.folder import ServerFolder
from visionair_server.rounds.run_store import RoundRecord, RunStore
from visionair_server.rounds.settings import Settings

DEVICES = 5
PATIENCE_S = 1800
STOCK_PROJECT = """
[project]
name = "stock"
version = "1.0.0"
[tool.flwr.app]
publisher = "visionair"
[tool.flwr.app.components]
serverapp = "stock_server:app"
clientapp = "stock_client:app"
"""
STOCK_CLIENT = """
from pathlib import Path
from visionair_client.federation.client_app import client_app
from visionair_client.device import Device
from visionair_sim.engines.phones import Phone

app = client_app(lambda context, _: Phone(Device(Path(context.node_config["home"])).examples()))
"""
STOCK_SERVER = """
import time
from pathlib import Path
from visionair_model.protocol.flower import ServerApp
from visionair_server.rounds.loop import server_app
from visionair_server.rounds.policy import RoundPolicy
from visionair_server.rounds.settings import Settings
from visionair_server.rounds.run_store import RunStore

app = ServerApp()

@app.main()
def main(grid, context):
    while len(list(grid.get_node_ids())) < {devices}:
        time.sleep(1)
    settings = Settings(rounds={rounds}, deadline_s={patience})
    server_app(RunStore.open(Path({run!r})), RoundPolicy(settings))(grid, context)
"""

Start = Callable[..., int]


@contextmanager
def processes(log: Path) -> Iterator[Start]:
    started: list[subprocess.Popen[bytes]] = []
    offline = {
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    with log.open("ab") as output:

        def start(*command: object, **variables: object) -> int:
            environment = os.environ | offline | {k: str(v) for k, v in variables.items()}
            streams = {"stdout": output, "stderr": output}
            words = [str(word) for word in command]
            started.append(
                subprocess.Popen(words, env=environment, start_new_session=True, **streams)
            )
            return started[-1].pid

        try:
            yield start
        finally:
            for process in reversed(started):
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(10)
                    os.killpg(process.pid, signal.SIGKILL)


def until(condition: Callable[[], object], log: Path) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline or re.search("Traceback|Usage:", log.read_text()):
            raise SystemExit(log.read_text()[-3000:])
        time.sleep(0.5)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def ours(folder: Path, homes: list[Path], rounds: int) -> list[RoundRecord]:
    path, port, log = folder / "server", free_port(), folder / "ours.log"
    server = ServerFolder.create(path, "127.0.0.1", port, Settings(secure=True), Checkpoint.load())
    with server, processes(log) as start:
        options = "--every", 0, "--rounds", rounds, "--min-devices", DEVICES, "--dashboard-port", 0
        start("visionair", "server", "run", "--dir", path, *options)
        until(lambda: listens(port), log)
        for home in homes:
            name, invitation = server.invite()
            server.roster.allow_open(name, is_allowed=True)
            start("visionair", "join", invitation, "--open-camera", VISIONAIR_HOME=home)
        until(lambda: server.store.records(rounds), log)
        return server.store.records()


def stock(folder: Path, homes: list[Path], rounds: int) -> list[RoundRecord]:
    app, link_home, port, log = folder / "app", folder / "link", free_port(), folder / "stock.log"
    filled = {"devices": DEVICES, "rounds": rounds, "patience": PATIENCE_S}
    files = {
        app / "pyproject.toml": STOCK_PROJECT,
        app / "stock_client.py": STOCK_CLIENT,
        app / "stock_server.py": STOCK_SERVER.format(run=str(folder / "run"), **filled),
        link_home / "config.toml": f'[superlink]\ndefault = "here"\n[superlink.here]\n'
        f'address = "127.0.0.1:{port}"\ninsecure = true\n',
    }
    for path, text in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    with closing(RunStore.create(folder / "run")) as store, processes(log) as start:
        store.begin(Checkpoint.load())
        local = "--insecure", "--host", "127.0.0.1", "--port"
        start("flower-superlink", *local, port, FLWR_HOME=link_home)
        until(lambda: listens(port), log)
        for home in homes:
            node = "--superlink", f"127.0.0.1:{port}", "--node-config", f"home='{home}'"
            start("flower-supernode", *local, free_port(), *node, FLWR_HOME=home / "flwr")
        start("flwr", "run", app, "here", FLWR_HOME=link_home)
        until(lambda: store.records(rounds), log)
        return store.records()


def report(name: str, records: list[RoundRecord]) -> float:
    if not (records := [record for record in records if record.answered == DEVICES]):
        raise SystemExit(f"{name}: no round had every device")
    seconds = [record.seconds for record in records]
    down, up = (records[-1].bytes_sent / DEVICES, records[-1].bytes_received / DEVICES)
    print(
        f"{name}: median {statistics.median(seconds):.2f} s ({min(seconds):.2f} to "
        f"{max(seconds):.2f} in {len(seconds)} rounds); a device gets {down / 1000:.0f} kB and "
        f"sends {up / 1000:.0f} kB; load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores",
        flush=True,
    )
    return statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--stock-rounds", type=int, default=2, help="0 leaves the stock side out")
    arguments = parser.parse_args()
    sources = manifest_sources(arguments.data / "milan" / "manifest.csv")
    by_day = [s for s in sources if s.conditions.taken_at and 10 <= s.conditions.taken_at.hour < 16]
    with tempfile.TemporaryDirectory() as scratch:
        homes = [Path(scratch) / f"device-{number}" for number in range(DEVICES)]
        for number, home in enumerate(homes):
            with Device(home) as device:
                device.add(by_day[number::DEVICES])
        ours_s = report("our round", ours(Path(scratch), homes, arguments.rounds))
        if arguments.stock_rounds:
            plain_s = report(
                "stock plain round", stock(Path(scratch), homes, arguments.stock_rounds)
            )
            print(f"{plain_s / ours_s:.0f} times as fast")


if __name__ == "__main__":
    main()
