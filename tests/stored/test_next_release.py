"""A release with other widths and one more input takes over all that is stored."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from safetensors.numpy import load, load_file

from visionair_model.model.spec import CURRENT
from visionair_server.rounds.private.budget import Budget
from visionair_server.rounds.settings import Settings

TESTS = Path(__file__).parent
BRIGHTNESS = 1  # its column
WIDER = CURRENT.widths[0] + 3


@pytest.fixture
def stored(request, unpack):
    """What the fixtures held."""
    return unpack(getattr(request, "param", TESTS / "v1"))


@pytest.fixture(scope="module")
def next_release():
    """Run a program in a new process of the next release, in this folder and with this home."""
    paths = [TESTS / "next_release", TESTS, *filter(None, [os.environ.get("PYTHONPATH")])]
    with subprocess.Popen(
        [sys.executable, "-m", "forking"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as parent:

        def run(program, arguments, status):
            job = [
                program,
                list(map(str, arguments)),
                str(Path.cwd()),
                os.environ["VISIONAIR_HOME"],
            ]
            print(json.dumps(job), file=parent.stdin, flush=True)
            result = SimpleNamespace(**json.loads(parent.stdout.readline()))
            assert "Traceback" not in result.stderr, result.stderr
            assert result.status == status, result.stderr
            return result

        yield run


@pytest.fixture
def python(next_release):
    return lambda program, status=0: json.loads(next_release(program, [], status).stdout or "0")


@pytest.fixture
def visionair(next_release):
    return lambda *arguments: next_release("from visionair.cli import main; main()", arguments, 0)


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        return [*database.execute("PRAGMA user_version"), *database.iterdump()]


READ_ALL = """
import contents, json, pathlib
print(json.dumps({kind: contents.read(kind, pathlib.Path()) for kind in contents.READERS}))
"""


@pytest.mark.parametrize("stored", sorted(TESTS.glob("v*/")), indirect=True, ids=lambda v: v.name)
def test_everything_opens_whole_and_estimates_as_before(stored, contents, python):
    found, held = python(READ_ALL), contents.still_holding(stored)

    assert found.keys() >= stored.keys() - {"versions"}
    for kind in stored.keys() - {"versions"}:
        contents.assert_holds(found[kind], contents.without_derived(held[kind]), kind)
    if held is stored:  # Earlier releases' runs also had moments for inputs that are gone.
        for kind in ("run", "server"):
            assert found[kind]["state"][0] == pytest.approx(stored[kind]["state"][0])
    assert found["checkpoint"]["id"] != stored["checkpoint"]["id"]
    assert all(photo["features"]["brightness"] > 0 for photo in found["library"]["photos"])
    converted = [dump(path) for path in sorted(Path().rglob("*.sqlite"))]
    assert python(READ_ALL) == found
    assert [dump(path) for path in sorted(Path().rglob("*.sqlite"))] == converted


def test_a_device_shows_its_progress_once_and_works_on(stored, visionair):
    first, second = (visionair("estimate", "photo.csv", "--json") for _ in range(2))
    assert ("photos again" in first.stderr, second.stderr) == (True, "")
    assert first.stdout == second.stdout
    assert json.loads(first.stdout)["features"]["brightness"] > 0

    visionair("forget", "--all")
    assert "Added 1 of 1" in visionair("add", "photo.csv").stdout
    assert json.loads(visionair("estimate", "photo.csv", "--json").stdout)["pm25"] > 0


def test_a_photo_whose_picture_is_damaged_keeps_its_label(stored, visionair):
    with closing(sqlite3.connect("device/library.sqlite")) as library, library:
        library.execute("UPDATE photos SET picture = zeroblob(500) WHERE name = '1.jpg'")

    result = visionair("library", "--photos")

    assert result.stderr.count("whose copy is damaged") == 1
    photos = stored["library"]["photos"]
    assert all(photo["id"] in result.stdout for photo in photos)
    (damaged,) = (line for line in result.stdout.splitlines() if " 1.jpg" in line)
    (label,) = (photo["pm25"] for photo in photos if photo["name"] == "1.jpg")
    assert f"{label:g} µg/m³" in damaged
    assert "no picture to measure again" in damaged


def test_a_run_trains_on_with_its_new_units(stored, visionair):
    visionair("simulate", "--resume", "--out", "run", "--rounds", 6)

    layers = load_file("run/model.safetensors")
    assert layers["first_kernel"].shape[2] == WIDER
    assert layers["output_kernel"][:, CURRENT.widths[1] :].any()
    # Its table was measured without the new input.
    assert not layers["direct_kernel"][:, BRIGHTNESS].any()


ONE_MORE_ROUND = """
import json, shutil
from dataclasses import replace
from pathlib import Path
from visionair_client.device import Device
from visionair_client.federation.client_app import client_app
from visionair_client.federation.real_device import Allowance, RealDevice
from visionair_client.membership import Membership
from visionair_model.protocol import wire
from visionair_server.deployment.folder import ServerFolder
from visionair_server.rounds.loop import server_app
from visionair_server.rounds.policy import RoundPolicy
from visionair_sim.engines.grid import InProcessGrid

wire.ANSWER_AFTER_S = 0.01
with Membership() as membership:
    membership.set_paused(False)
with ServerFolder(Path("server")) as server:
    homes = [shutil.copytree("device", f"device-{number}") for number in range(5)]
    devices = [RealDevice(Membership(Path(home)), Allowance(600)) for home in homes]
    app = client_app(lambda context, _: devices[context.node_config["partition-id"]])
    settings = replace(server.settings, deadline_s=0.1)
    policy = RoundPolicy(settings, pause_after=server.store.rounds_run() + 1)
    InProcessGrid(app, 5, lambda *_: 0).serve(server_app(server.store, policy))
    server.checkpoint().save(Path("published.safetensors"))
    print(json.dumps(vars(server.store.last_record())))
"""


def test_a_server_trains_on_from_its_privacy_spend(stored, visionair, python):
    before = stored["server"]

    record = python(ONE_MORE_ROUND)

    assert (record["number"], record["answered"]) == (len(before["rounds"]) + 1, 5)
    assert record["held_back"] is None
    spent = Budget.of(Settings.from_dict(before["settings"])).spent(len(before["releases"]) + 1)
    assert before["status"]["epsilon_spent"] < record["epsilon"] == pytest.approx(spent)
    assert load(Path("published.safetensors").read_bytes())["first_bias"].shape[2] == WIDER
    status = visionair("server", "status", "--dir", "server").stdout
    assert f"ε = {spent:.2f} of 50" in status
    assert "roof: enrolled" in status


KILLED = {
    "device/library.sqlite": """
from visionair_client.device import Device
Device(progress=lambda stage, done, total: stage == "Measuring haze" and done == 3 and die())
""",
    "server/run.sqlite": """
from visionair_server.rounds import run_migration, run_store
run_migration.rearranged_weights = die
run_store.RunStore.open(pathlib.Path("server"))
""",
}


@pytest.mark.parametrize("store", KILLED)
def test_a_kill_midway_leaves_the_store_as_it_was(stored, store, python):
    before = dump(store)
    die = "import os, pathlib; die = lambda *_: os.kill(os.getpid(), 9)"

    python(die + KILLED[store], status=-signal.SIGKILL)

    assert Path(f"{store}-journal").exists()
    assert dump(store) == before


def test_looking_at_a_run_does_not_change_it(stored, python):
    before = Path("run/run.sqlite").read_bytes()
    widths = python("""
from pathlib import Path
from visionair_server.rounds.run_store import RunStore
print(list(RunStore.open(Path("run"), only_to_read=True).latest().checkpoint.spec.widths))
""")
    assert widths[0] == WIDER
    assert Path("run/run.sqlite").read_bytes() == before


def test_this_release_refuses_the_next_ones_library_and_leaves_it_alone(stored, visionair, command):
    visionair("library")
    before = dump("device/library.sqlite")

    (line,) = command("forget", "--all", status=1).stderr.splitlines()

    assert line.endswith("upgrade VisionAir")
    assert dump("device/library.sqlite") == before
