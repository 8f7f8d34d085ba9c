"""What any release stored opens whole, and carries on."""

import json
import socket
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from safetensors.numpy import load

from visionair_client.device import Device
from visionair_client.federation.enrolment import Enrolment
from visionair_client.library.intake import observed
from visionair_client.library.library import Library
from visionair_client.membership import Membership
from visionair_client.views.view import View
from visionair_data.manifests.manifest import manifest_sources
from visionair_data.photos.source import Source
from visionair_model.model.checkpoint import MAX_BYTES, Checkpoint
from visionair_model.model.spec import CURRENT, MEMBERS
from visionair_model.protocol import wire
from visionair_server.dashboard.site import dashboard
from visionair_server.deployment.certificates import AUTHORITY_FILE, create_certificates
from visionair_server.deployment.folder import ServerFolder
from visionair_server.rounds.private.queries import due_round
from visionair_server.rounds.run_migration import moments_in
from visionair_server.rounds.run_store import RunStore
from visionair_sim.runs.simulate import stored_plan
from visionair_web.access import Access
from visionair_web.serving import serving

HERE = Path()
PEM = serialization.Encoding.PEM
KINDS = (
    *("checkpoint", "run", "sweep", "server", "invitation", "library"),
    *("membership", "bulletin", "place", "calibration"),
)


@pytest.mark.parametrize("kind", KINDS)
def test_it_opens_whole(release, unpack, contents, kind):
    expected = contents.still_holding(unpack(release))[kind]
    assert expected
    contents.assert_holds(contents.read(kind, HERE), expected)


@pytest.mark.parametrize("name", ["v2", "v3"])
def test_a_monitor_opens_whole(unpack, contents, name):
    expected = unpack(Path(__file__).with_name(name))
    assert expected["monitor"]["frames"]
    contents.assert_holds(contents.read("monitor", HERE), expected["monitor"])


@pytest.mark.parametrize("kind", ["checkpoint", "library"])
def test_an_estimate_then_and_now_lie_in_each_others_intervals(release, unpack, contents, kind):
    then, now = unpack(release)[kind]["estimate"], contents.read(kind, HERE)["estimate"]
    assert then["low"] < now["pm25"] < then["high"]
    assert now["low"] < then["pm25"] < now["high"]


def test_a_strategys_moments_follow_their_inputs(unpack):
    unpack(Path(__file__).with_name("v2"))
    with closing(sqlite3.connect("run/run.sqlite")) as old:
        (memory,) = old.execute("SELECT memory FROM state").fetchone()
    spec = Checkpoint.as_stored(Path("run/model.safetensors").read_bytes(), "the model").spec

    with closing(RunStore.open(HERE / "run")) as store:
        state = store.latest()

    def of_temperature(spec, moments):
        row = spec.design_columns.index("temperature_c")
        return spec.split(moments)["first_kernel"][:, :MEMBERS, row]

    before = of_temperature(spec, moments_in(memory, spec))
    spec = state.checkpoint.spec
    after = of_temperature(spec, moments_in(state.strategy_state, spec))
    assert before.any()
    assert (before == after).all()


def test_the_commands_answer_as_they_did(release, unpack, contents, command):
    expected = unpack(release)

    found = json.loads(command("estimate", "photo.csv", "--json").stdout)
    status = command("server", "status", "--dir", "server").stdout

    before = expected["library"]["estimate"]
    assert before["view"] == "calibrated"
    assert before["low"] < found["pm25"] < before["high"]
    held = contents.still_holding(expected)["library"]["estimate"]
    contents.assert_holds(found, held, "/estimate")
    assert f"ε = {expected['server']['status']['epsilon_spent']:.2f} of 50" in status
    assert "roof: enrolled" in status
    assert "gone: revoked" in status


def test_a_library_takes_another_photo_into_its_view(release, unpack):
    photos = unpack(release)["library"]["photos"]
    (first,) = (photo for photo in photos if photo["name"] == "0.jpg")
    with Device() as device:
        device.add(manifest_sources(HERE / "photo.csv"))
        device.forget([first["id"]])
        assert Counter(entry.view for entry in device.entries()) == Counter(
            photo["view"] for photo in photos
        )


def test_the_stored_signatures_find_each_view_at_the_first_try(release, unpack, monkeypatch):
    by_view = {photo["view"]: photo["id"] for photo in unpack(release)["library"]["photos"]}
    assert len(by_view.keys() - {None}) == 2
    place, tried = View.place, []
    monkeypatch.setattr(View, "place", lambda view, *a: tried.append(view) or place(view, *a))
    with closing(Library(HERE / "device" / "library.sqlite")) as library:
        for view, photo_id in by_view.items():
            seen = observed(Source(library.picture(photo_id), "photo"))
            assert library.read(seen).view_id == view
    assert len(tried) == 2


def test_a_sweep_keeps_its_run_and_adds_the_other(release, unpack, command, shared_cache, undrawn):
    unpack(release)
    shared_cache(HERE / "device")
    (run,) = (HERE / "sweep").glob("*/")
    stored = (run / "run.sqlite").read_bytes()
    # Under other defaults, the same file would ask for other runs.
    options = stored_plan(run).options()
    with (HERE / "sweep.toml").open("a") as file:
        for name in ("learning_rate", "l2", "clip_norm", "slopes_by_look"):
            print(name, "=", json.dumps(options[name]), file=file)
        # The new run has one phone, as each takes seconds to render.
        print("[[grid]]\nseed = 0\n[[grid]]\nseed = 1\ndevices = 1", file=file)

    command("sweep", "sweep.toml", "--out", "sweep")

    assert (run / "run.sqlite").read_bytes() == stored
    assert len(list((HERE / "sweep").glob("*/table-before.safetensors"))) == 2


def test_a_scenario_resumes_with_its_score_from_before_the_change(
    release, unpack, contents, command, undrawn
):
    before = unpack(release)["sweep"]
    (run,) = (HERE / "sweep").glob("*/")

    command("simulate", "--resume", "--out", run, "--rounds", 3)

    after = contents.read("sweep", HERE)
    assert len(after["rounds"]) == 3
    assert before["before_change"]["rmse"] > 0
    contents.assert_holds(after, {name: before[name] for name in ("before_change", "tables")})


def test_a_run_resumes_from_its_own_table(release, unpack, contents, command):
    before = contents.still_holding(unpack(release))["run"]

    command("simulate", "--resume", "--out", "run", "--rounds", 5)

    after = contents.read("run", HERE)
    assert [record["number"] for record in after["rounds"]] == [1, 2, 3, 4, 5]
    contents.assert_holds(after["rounds"][:3], before["rounds"])
    contents.assert_holds(after, {name: before[name] for name in ("checkpoints", "table")})
    assert after["published"] > before["published"]
    assert after["results"]["training_photos"] == before["results"]["training_photos"]


def test_the_dashboard_shows_a_run_and_a_server(release, unpack, contents):
    expected = unpack(release)
    with (
        serving(dashboard(HERE, HERE / "server", Access()), Access()) as link,
        httpx.Client(base_url=f"{link}api/", trust_env=False, timeout=120) as page,
    ):
        runs, federation, city = (
            page.get(route).raise_for_status() for route in ("runs", "federation", "city")
        )
    assert str(expected["run"]["results"]["scores"]["federated"]["rmse"])[:6] in runs.text
    assert contents.read("server", HERE)["status"]["published_id"] in federation.text
    assert city.json()["readings"] == len(expected["server"]["readings"]["pm25"])


def test_an_upgraded_server_holds_neither_its_devices_histograms_nor_their_steps(unpack):
    unpack(Path(__file__).with_name("v1"))
    path = HERE / "server" / "run.sqlite"
    # The fixture's server had --epsilon. Its simulation kept exact counts, as other servers did.
    with closing(sqlite3.connect("run/run.sqlite")) as exact, exact:
        exact.execute("ATTACH ? AS server", (str(path),))
        exact.execute("INSERT INTO notes SELECT * FROM server.notes WHERE name = 'server'")
    Path("run/run.sqlite").replace(path)
    with closing(sqlite3.connect(path)) as old:
        stored = old.execute("SELECT content, own_counts FROM checkpoints WHERE round").fetchall()
    histograms = [load(content)["counts.inputs"].tobytes() for content, _ in stored]
    histograms += [own_counts for _, own_counts in stored]
    pieces = {one[at : at + 32] for one in histograms for at in range(0, len(one) - 32, 32)}
    pieces = {piece for piece in pieces if len(set(piece)) > 6}
    assert sum(piece in path.read_bytes() for piece in pieces) > 50

    steps = [load(content)["direct_kernel"].tobytes() for content, _ in stored[:-1]]
    pieces |= {weights[at : at + 32] for weights in steps for at in (0, 64, 128)}

    with ServerFolder(HERE / "server") as server:
        # Two checkpoints of its exact rounds would differ by one round's sum.
        assert server.store.kept_rounds() == [0, len(stored)] != [0, 1]
        published = server.checkpoint()

    assert not published.seen_inputs.unlearned[CURRENT.inputs.column["far_fading"]]
    left = b"".join(file.read_bytes() for file in path.parent.iterdir())
    assert not [piece for piece in (*pieces, b"device_rmse") if piece in left]


def test_an_invitation_is_good_until_it_expires(release, unpack, monkeypatch):
    (waiting,) = (one for one in unpack(release)["server"]["members"] if one["name"] == "waiting")
    token = wire.Invitation.parse((HERE / "invitation.txt").read_text()).token
    with ServerFolder(HERE / "server") as server:
        for late_s, name in ((1, None), (-1, "waiting")):
            monkeypatch.setattr(time, "time", lambda s=late_s: waiting["expires_at"] + s)
            assert server.roster.enrol(token, b"a key") == name


@pytest.mark.parametrize("name", ["v1", "v2"])
def test_an_upgraded_servers_gaps_between_sums_start_short_again(unpack, name):
    before = unpack(Path(__file__).with_name(name))["server"]["status"]["rounds"]
    assert before > 0
    sums = []
    with ServerFolder(HERE / "server") as server:
        for _ in range(4):
            sums.append(due_round(server.store, None))
            server.store.keep_note("last_query", [sums[-1], False])
    assert [number - before for number in sums] == [1, 3, 7, 15]


def give_new_keys_and_port():
    """The fixtures hold no key or certificate, and their port may be anyone's by now."""
    create_certificates(HERE / "server", "127.0.0.1")
    key = ec.generate_private_key(ec.SECP256R1())
    public = key.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    with closing(sqlite3.connect("server/roster.sqlite")) as roster, roster:
        roster.execute("UPDATE members SET public_key = ? WHERE name = 'roof'", (public,))
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with ServerFolder(HERE / "server") as server:
        server.store.keep_note("server", server.store.note("server") | {"port": port})
    with Membership() as membership:
        enrolment = membership.note("enrolment") | {
            "address": f"127.0.0.1:{port}",
            "authority": (HERE / "server" / AUTHORITY_FILE).read_text(),
        }
        membership.keep_note("enrolment", enrolment)
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (HERE / "device" / enrolment["key_file"]).write_bytes(key.private_bytes(PEM, *plain))


def test_a_server_runs_again_and_its_device_needs_no_new_invitation(release, unpack, contents):
    expected = unpack(release)["server"]["status"]
    give_new_keys_and_port()
    command = [sys.executable, *"-m visionair server run --dir server --dashboard-port 0".split()]  # noqa: SIM905

    with subprocess.Popen(command, stderr=subprocess.PIPE) as server, Membership() as membership:
        try:
            assert any(b"Serving" in line for line in server.stderr)
            with Enrolment.stored(membership).connect(membership) as connection:
                content = connection.request("GET", wire.CHECKPOINT, "", most_bytes=MAX_BYTES)
        finally:
            server.terminate()

    assert (
        Checkpoint.from_bytes(content).id == contents.read("server", HERE)["status"]["published_id"]
    )
    assert Checkpoint.from_bytes(content).provenance.round == expected["published_round"]
    assert connection.announced.privacy == expected["privacy"]
