"""One federation, from the three commands to two private sums, looked at from every side."""

import json
import re
import shutil
import stat
import struct
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import h11
import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest

from visionair_client.membership import Membership
from visionair_model.protocol import wire
from visionair_model.protocol.masking import PRIME
from visionair_model.protocol.noise import NOISE_SD
from visionair_server.deployment.folder import ServerFolder

# isort: split
from flwr.common.serde import message_from_proto
from flwr.proto.fleet_pb2 import PushMessagesRequest


@pytest.fixture(scope="module")
def run(shared_network, homes, milan, real_data):
    """Four devices have labels; one gets its own from the bulletin; a sixth has no photos."""
    network, folder = shared_network, shared_network.folder
    terminal, where = network.machine("terminal"), ("--dir", network.path)
    network.run(terminal, "server", "init", *where, "--port", network.port)
    network.operator = ServerFolder(network.path)
    readings = shutil.copy(real_data / "milan" / "station.csv", folder)
    network.serve(
        *("--every", "0", "--rounds", "3", "--min-devices", "6"),
        *("--readings", readings, "--bulletin-days", "200"),
    )
    bystander = network.machine("bystander")
    bystander.start("join", network.run(terminal, "server", "invite", *where))
    devices = [network.join(f"holder-{n}", homes[n], clock_ahead_s=600 * n) for n in range(4)]
    (camera := folder / "camera").mkdir()
    place = "--lat", 45.52, "--lon", 9.2, "--max-km", 3
    devices.append(network.join("watcher", None, "--watch", camera, *place))
    network.until(lambda: "ready for rounds" in devices[-1].activity())
    watched = milan[6::12][:6]
    for source in watched:
        shutil.copy(source.photo, camera)
    network.until(lambda: "has ended" in network.operator.status().activity)
    network.until_all_hold_the_checkpoint([*devices, bystander])
    network.until(lambda: sum(e.pm25 is not None for e in devices[-1].entries()) == len(watched))
    return SimpleNamespace(network=network, devices=devices, bystander=bystander, watched=watched)


def numbers(device):
    return [np.load(device.folder / f"numbers-{number}.npy") for number in (0, 1)]


def test_the_first_and_the_last_round_sum_a_query_of_every_device(run):
    records, operator = run.network.records(), run.network.operator
    assert [(r.answered, r.is_idle, r.held_back, r.dropped) for r in records] == [
        *((6, False, None, {}), (0, True, None, {}), (6, False, None, {}))
    ]
    assert operator.store.kept_rounds() == [0, 1, 3]
    assert operator.checkpoint().id != operator.checkpoint(0).id


def test_a_device_pays_for_what_it_sends_and_one_without_labels_pays_nothing(run):
    for device in (run.bystander, run.devices[0]):
        with Membership(device.home) as membership:
            spent = membership.rho_spent
        sent = sum(one @ one for one in numbers(device)) / (2 * NOISE_SD**2)
        assert sent == spent == 0 if device is run.bystander else 0 < sent < spent < 0.6


def test_the_bulletin_labels_watched_photos_as_the_data_set_does(run):
    found = {Path(entry.name).name: entry for entry in run.devices[-1].entries()}
    for source in run.watched:
        entry = found[source.photo.name]
        assert entry.pm25 == pytest.approx(source.pm25, abs=0.01)
        assert entry.conditions.past_pm25 is None  # the only station is the label's own


def test_a_changed_readings_file_reaches_the_devices(run):
    path = run.network.folder / "station.csv"
    table = pd.read_csv(path)
    # Near enough to the first station's readings to be believed, and far enough to tell apart.
    far = table.assign(station="far-away", lat=45.6, pm25=1.25 * table["pm25"])
    pd.concat([table, far]).to_csv(path.with_suffix(".new"), index=False)
    path.with_suffix(".new").replace(path)
    device = run.devices[-1]
    run.network.until(lambda: all(entry.conditions.past_pm25 for entry in device.entries()))
    by_end = far.set_index(pd.to_datetime(far["time"], utc=True) + pd.Timedelta(hours=1))["pm25"]
    known = [entry.conditions for entry in device.entries()]
    ended = [one.taken_at - pd.Timedelta(hours=one.past_age_h).round("min") for one in known]
    assert [one.past_pm25 for one in known] == pytest.approx([*by_end[ended]], rel=0.05)
    assert len(known) == 6


def requests_on_the_wire(device):
    """From a tap below the HTTP library, so independent of the device's own log."""
    found = []
    for tap in device.folder.glob("wire-*"):
        stream = tap.read_bytes()
        while stream:
            parser = h11.Connection(h11.SERVER)
            parser.receive_data(stream)
            head, body = parser.next_event(), b""
            while isinstance(event := parser.next_event(), h11.Data):
                body += event.data
            found.append((head.target.decode(), dict(head.headers), bytes(body)))
            stream = parser.trailing_data[0]
    return found


def test_the_devices_log_holds_everything_that_it_sent(run):
    for device in run.devices:
        tapped = Counter((route, body) for route, _, body in requests_on_the_wire(device))
        logged = Counter()
        with Membership(device.home) as log:
            for entry in log.sent(10**6):
                logged[entry.route, log.content_sent(entry.id)[1]] += entry.times
            assert sum(entry.what.endswith("numbers, masked") for entry in log.sent(10**6)) == 2
        assert tapped.total() > 3 * 8
        assert not tapped - logged


def test_what_is_sent_has_no_room_for_anything_but_keys_and_masks(run):
    allowed_headers = rb"host|content-length|flwr-.*(public-key|signature|timestamp).*|visionair-.*"
    for device in run.devices:
        uploads = []
        for route, headers, body in requests_on_the_wire(device):
            assert all(re.fullmatch(allowed_headers, name) for name in headers), headers
            if route == wire.PUSH:
                (sent,) = PushMessagesRequest.FromString(body).messages_list
                content = message_from_proto(sent).content
                assert {name: list(one) for name, one in content.items()} == {"answer": ["vector"]}
                uploads.append(content["answer"]["vector"])
            else:
                assert len(body) == (22 if route == wire.ENROL else 0)
        # Of a contribution: a digest, a serial number and a key, and then a share for each helper.
        sizes = {69 + 4 * 6 * (len(one) + 1) for one in numbers(device)}
        masked = [np.frombuffer(one[69:], "<i4") / PRIME for one in uploads if len(one) in sizes]
        assert len(masked) == 2
        assert kstest(np.concatenate(masked), "uniform").pvalue > 1e-6


def test_nothing_of_a_photo_is_sent(run):
    for device in run.devices:
        sent = b"".join(tap.read_bytes() for tap in device.folder.glob("wire-*"))
        secrets = [b"\xff\xd8\xff\xe0\x00\x10JFIF", b".jpg\x00", b"45.52", b"2025-0", b"milan"]
        for entry in device.entries():
            known = entry.conditions
            secrets.append(Path(entry.name).stem.encode())
            facts = entry.pm25, known.lat, known.lon, known.taken_at.timestamp()
            for number in (*facts, *entry.features.values()):
                if len(repr(number)) > 4:  # shorter ones turn up by chance
                    secrets += [struct.pack("<d", number), repr(number).encode()]
        secrets += [one[:2].astype("<i4").tobytes() for one in numbers(device) if one.any()]
        assert len(secrets) > 100
        assert not [secret for secret in secrets if secret in sent]


def test_key_files_are_private(run):
    keys = [run.network.path / "server.key", *run.devices[-1].home.glob("*.key")]
    assert len(keys) == 2
    for path in (*keys, *(key.parent for key in keys)):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077


def test_status_and_sent_tell_what_happened(run, command, monkeypatch):
    said = command("server", "status", "--dir", run.network.path).stdout
    assert "6 enrolled, 6 online, 6 ready" in said
    assert "Round 3: 6 of 6 devices" in said
    assert "6 private devices teach the model next to nothing" in said
    found = json.loads(command("server", "status", "--dir", run.network.path, "--json").stdout)
    assert (found["ready"], len(found["devices"]), found["latest_rounds"][2]["number"]) == (6, 6, 3)
    monkeypatch.setenv("VISIONAIR_HOME", str(run.devices[0].home))
    assert "numbers, masked, round 3" in command("sent").stdout


def test_both_sides_warn_of_readings_that_have_stopped(run, command):
    assert "days old" in command("server", "status", "--dir", run.network.path).stderr
    assert "later photos get no label" in run.bystander.log


def test_a_second_server_or_join_is_refused(run):
    network = run.network
    server, twin = network.machine("second-server"), network.machine("twin")
    twin.home.symlink_to(run.devices[0].home)
    server.start("server", "run", "--dir", network.path, "--dashboard-port", 0)
    twin.start("join")
    network.until(lambda: not server.alive and not twin.alive)
    assert (server.status, twin.status) == (1, 1)
    assert "already running" in server.log
    assert "already running" in twin.log
