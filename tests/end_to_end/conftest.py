import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from visionair_client.device import Device
from visionair_client.membership import Membership
from visionair_data.manifests.manifest import manifest_sources
from visionair_model.model.checkpoint import Checkpoint
from visionair_server.deployment.folder import ServerFolder
from visionair_server.rounds.settings import Settings

PATIENCE_S = 240


@pytest.fixture(scope="session")
def launch():
    """Start a command through launcher.py, whose process group ends with the tests."""
    if sys.platform != "linux":
        pytest.skip("forks processes, and watches them in /proc")
    with subprocess.Popen(
        [sys.executable, str(Path(__file__).with_name("launcher.py"))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    ) as launcher:

        def launch(request):
            print(json.dumps(request), file=launcher.stdin, flush=True)
            return int(launcher.stdout.readline())

        yield launch
        os.killpg(launcher.pid, signal.SIGKILL)


def free_port():
    """Below those of outgoing connections, which could take it while the server is down."""
    while True:
        port = 20_000 + secrets.randbelow(10_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class Process:
    """A machine: a folder, and the command that is running there."""

    def __init__(self, folder, launch):
        self.folder, self.home, self._launch, self._pid = folder, folder / "home", launch, None
        folder.mkdir()
        (folder / "log").touch()

    def start(self, *arguments, **options):
        (self.folder / "status").unlink(missing_ok=True)
        request = {"folder": str(self.folder), "arguments": [*map(str, arguments)], **options}
        self._pid = self._launch(request)

    def kill(self, how=signal.SIGKILL):
        if self.alive:
            with suppress(ProcessLookupError):
                os.kill(self._pid, how)

    @property
    def alive(self):
        if self._pid and not Path(f"/proc/{self._pid}").exists():
            self._pid = None
        return self._pid is not None

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def status(self):
        return int((self.folder / "status").read_text())

    def checkpoint(self):
        with Device(self.home) as device:
            return device.shared_model()

    def entries(self):
        with Device(self.home) as device:
            return device.entries()

    def activity(self):
        with Membership(self.home) as membership:
            return membership.standing().activity


class Network:
    def __init__(self, folder, launch):
        self.folder, self._launch, self.processes = folder, launch, []
        self.path = folder / "federation"
        self.server = self.machine("server")
        self.port = free_port()

    def machine(self, name, home=None):
        self.processes.append(process := Process(self.folder / name, self._launch))
        if home:
            shutil.copytree(home, process.home)
        return process

    def create(self, start=None, **settings):
        start = start or Checkpoint.load()
        settings = Settings(**{"secure": True} | settings)
        self.operator = ServerFolder.create(self.path, "127.0.0.1", self.port, settings, start)

    def serve(self, *options):
        self.server.kill()
        self.until(lambda: not self.server.alive)
        before = self.server.log.count("Serving")
        self.server.start("server", "run", "--dir", self.path, "--dashboard-port", 0, *options)
        self.until(lambda: self.server.log.count("Serving") > before)

    def join(self, name, home, *options, **how):
        device = self.machine(name, home)
        device.start("join", self.operator.invite(name)[1], *options, **how)
        return device

    def run(self, machine, *arguments):
        """Run a command to its end, and return its last line."""
        machine.start(*arguments)
        self.until(lambda: not machine.alive)
        assert machine.status == 0, machine.log
        return machine.log.splitlines()[-1]

    def records(self):
        return self.operator.store.records()

    def published(self):
        return [record for record in self.records() if record.has_published]

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not (found := condition()):
            crashed = any("Traceback" in process.log for process in self.processes)
            if crashed or time.monotonic() > deadline:
                logs = (f"{p.folder.name}:\n{p.log[-1500:]}" for p in self.processes)
                pytest.fail("\n".join(logs), pytrace=True)
            time.sleep(0.05)
        return found

    def until_all_hold_the_checkpoint(self, devices):
        wanted = self.operator.checkpoint().to_bytes()
        self.until(lambda: all(device.checkpoint().to_bytes() == wanted for device in devices))

    def close(self):
        for process in self.processes:
            process.kill()
        assert not [p.log for p in self.processes if "Traceback" in p.log]


@pytest.fixture
def network(tmp_path, launch):
    yield (network := Network(tmp_path, launch))
    network.close()


@pytest.fixture(scope="module")
def shared_network(tmp_path_factory, launch):
    yield (network := Network(tmp_path_factory.mktemp("network"), launch))
    network.close()


@pytest.fixture(scope="session")
def milan(real_data):
    """Photos from around noon."""
    sources = manifest_sources(real_data / "milan" / "manifest.csv")
    return [source for source in sources if 10 <= source.conditions.taken_at.hour <= 15]


@pytest.fixture(scope="session")
def homes(milan, tmp_path_factory):
    """Five devices' folders, each with other photos, and another number of them."""
    folders = [tmp_path_factory.mktemp("home") for _ in range(5)]
    for index, folder in enumerate(folders):
        with Device(folder) as device:
            device.add(milan[index::12][: 5 + index])
    return folders
