"""The device's side of a network, without a server: its log, limits, bulletin and folder."""

import json
import re
import shutil
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

from visionair_client import membership as membership_module
from visionair_client.device import BULLETIN_FILE, Device
from visionair_client.federation import watch
from visionair_client.federation.client_app import client_app
from visionair_client.federation.news import receive
from visionair_client.federation.real_device import Allowance, RealDevice
from visionair_client.library.bulletin_lookup import completed, informed, out_of_reach
from visionair_client.library.entry import Entry
from visionair_client.membership import LOCK_FILE, Activity, Membership
from visionair_data.bulletin.bulletin import Bulletin
from visionair_data.photos.source import Source
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.recipe import Recipe
from visionair_model.protocol.flower import Message
from visionair_model.protocol.messages import TrainingTask, request
from visionair_model.protocol.wire import Invitation
from visionair_model.storage.private_files import held
from visionair_sim.engines.grid import FIRST_NODE, InProcessGrid

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)
KM = 1 / 111.2
START = Checkpoint.untrained(Provenance())


@pytest.fixture
def bulletin():
    """Two stations, 10 km apart, that read the hour and 100 more than it; and weather."""
    hours = pd.date_range(end=NOON + timedelta(hours=5), periods=18, freq="h")
    places = {
        "south": (45, {"pm25": hours.hour}),
        "north": (45 + 10 * KM, {"pm25": hours.hour + 100}),
    }
    places["weather"] = 45.05, {"temperature_c": 7, "humidity_pct": 60}
    table = pd.concat(
        (
            pd.DataFrame(
                {"station": name, "lat": lat, "lon": 9, "time": hours, "minutes": 60, **values}
            )
            for name, (lat, values) in places.items()
        ),
        ignore_index=True,
    )
    return Bulletin.from_bytes(Bulletin.of(table, 7, NOON + timedelta(days=9)).to_bytes())


def entry(km_north, pm25=None, **known):
    conditions = Conditions(NOON + timedelta(minutes=30), 45 + km_north * KM, 9, **known)
    return Entry("id", "name", date(2025, 3, 1), pm25, conditions, {}, None)


def test_a_station_within_a_kilometre_labels_and_another_gives_the_past(bulletin):
    near, far = completed([entry(0.9), entry(1.1)], bulletin, 1)
    assert (near.pm25, near.conditions.past_pm25, near.conditions.past_age_h) == (12, 111, 0.5)
    assert near.conditions.past_km == pytest.approx(9.1, abs=0.01)
    assert (far.pm25, far.conditions.past_pm25, far.conditions.temperature_c) == (None, None, 7)
    assert completed([near, far], bulletin, 1) == []


def test_the_bulletin_overrules_nothing_that_the_owner_said(bulletin):
    (found,) = completed([entry(0, 55, temperature_c=20, past_pm25=3)], bulletin, 1)
    assert found == entry(0, 55, temperature_c=20, past_pm25=3, humidity_pct=60)


def test_an_owners_label_never_gets_the_nearest_stations_past(bulletin):
    (found,) = completed([entry(3, pm25=12)], bulletin, 1)
    assert found.conditions.past_pm25 == 111


def test_photos_without_a_time_or_place_are_left_alone(bulletin):
    lost = [replace(entry(0), conditions=c) for c in (Conditions(NOON), Conditions(lat=45, lon=9))]
    assert completed(lost, bulletin, 1) == completed([], bulletin, 1) == []


def test_an_estimate_takes_its_past_and_weather_from_the_bulletin(bulletin, album, tmp_path):
    (file := tmp_path / BULLETIN_FILE).write_bytes(bulletin.to_bytes())
    photo = Source(album.with_name("0-00.jpg"), "photo", entry(3).conditions)
    placeless = replace(photo, conditions=Conditions())
    told, untold = informed([photo, placeless], file)
    assert (told.conditions.past_pm25, told.conditions.humidity_pct) == (11, 60)
    assert untold.conditions.past_pm25 is None
    with Device(tmp_path) as device, Device(tmp_path / "other") as other:
        by_bulletin, (by_hand, without) = (
            next(device.estimate([photo])),
            other.estimate([told, photo]),
        )
    assert by_bulletin.pm25 == by_hand.pm25 != without.pm25


def test_an_estimate_never_leans_on_the_station_that_labels_the_device(bulletin, tmp_path):
    (file := tmp_path / BULLETIN_FILE).write_bytes(bulletin.to_bytes())
    with Membership(tmp_path) as membership:
        membership.keep_note("max_km", 4)
    [told] = informed([Source(b"", "photo", entry(3).conditions)], file)
    assert told.conditions.past_pm25 == 111


def test_a_device_is_told_when_every_station_is_too_far_to_label(bulletin):
    why = out_of_reach([entry(2.75, pm25=20), entry(2.75)], bulletin, 1)
    assert re.search(r"south, is 2\.[78] km away; `join --max-km 2\.8`", why)
    assert "--max-km" not in out_of_reach([entry(-20)], bulletin, 1)
    assert out_of_reach([entry(2.75)], bulletin, 2.8) is None
    assert out_of_reach([entry(2.75), entry(0.5)], bulletin, 1) is None
    assert out_of_reach([entry(2.75, pm25=20)], bulletin, 1) is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda document: document["readings"]["pm25"].append(1),
        lambda document: document["readings"]["pm25"].__setitem__(0, -999),
        lambda document: document["readings"]["time"].__setitem__(0, None),
        lambda document: document["readings"]["lat"].__setitem__(0, [1]),
        lambda document: document.pop("readings"),
        lambda document: document.update(format=2),
    ],
)
def test_a_damaged_or_newer_bulletin_is_refused(bulletin, damage):
    document = json.loads(bulletin.to_bytes())
    Bulletin.from_bytes(json.dumps(document | {"added later": 1}).encode())
    damage(document)
    with pytest.raises(InputError, match=r"a damaged bulletin|a bulletin of format 2"):
        Bulletin.from_bytes(json.dumps(document).encode())


def test_a_real_device_declines_what_its_owner_has_not_allowed(planted, tmp_path):
    allowance, membership = Allowance(600), Membership(tmp_path)
    device = RealDevice(membership, allowance)
    device.examples = lambda inputs: planted(20)
    grid = InProcessGrid(client_app(lambda context, message: device), 1)

    def decline_reason(**recipe):
        message = Message(request(TrainingTask(START, Recipe(**recipe), 0)), FIRST_NODE, "train")
        (reply,) = grid.send_and_receive([message])
        return reply.error.reason if reply.has_error() else None

    assert decline_reason() == "refused to send unmasked"
    with membership:
        membership.keep_note("allows_unmasked", True)
        assert decline_reason() is None
        assert decline_reason(epochs=100) == decline_reason(batch_size=1) == "refused too much work"
        allowance.spend(700)
        assert decline_reason() == "refused too much work"
        membership.set_paused(True)
        assert decline_reason() == "paused"


def test_an_absurd_checkpoint_is_not_kept(tmp_path):
    with pytest.raises(InputError, match="absurd"):
        receive(replace(START, weights=START.weights + 1e20), tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_log_folds_repeats_and_lets_old_bytes_go(tmp_path, monkeypatch):
    monkeypatch.setattr(membership_module, "CONTENTS_KEPT", 2)
    with Membership(tmp_path / "home") as log:
        assert (log.sent(), log.standing().server, list(tmp_path.iterdir())) == ([], None, [])
        for route, body in [("poll", b""), ("push", b"1"), ("poll", b""), ("push", b"22")]:
            log.record("server", route, "what", {"a": "b"}, body)
        assert [(entry.times, entry.size) for entry in log.sent()] == [(1, 2), (1, 1), (2, 0)]
        assert [log.content_sent(n) for n in (1, 3)] == [None, ({"a": "b"}, b"22")]
        assert log.sent_in_all() == (4, 3)


def test_watching_waits_for_whole_files_and_respects_forget(album, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "time", type("Clock", (), {"monotonic": lambda: 0}))
    monkeypatch.setattr(watch, "_LOOK_EVERY_S", 0)
    (camera := tmp_path / "camera").mkdir()
    said, photo = [], album.with_name("0-00.jpg")
    with Membership(tmp_path / "home") as membership:

        def watcher():
            return watch.Watcher(watch.Watch(str(camera)), membership, said.append)

        first = watcher()
        (camera / "a.jpg").write_bytes(photo.read_bytes()[:500])
        first.take_in()
        shutil.copy(photo, camera / "a.jpg")
        (camera / "b.jpg").write_text("not a photo")
        first.take_in()
        assert not said
        first.take_in()
        assert "Took in 1 of 2 new photos." in said
        with Device(membership.home) as device:
            device.forget([entry.id for entry in device.entries()])
            restarted = watcher()
            for _ in range(3):
                restarted.take_in()
            assert device.entries() == []


@pytest.mark.parametrize("host", ["air.example.org:8443", "[2001:db8::1]:443", "10.0.0.2:1"])
def test_an_invitation_survives_mail_but_not_being_cut(host):
    invitation = Invitation(host, "a" * 43, "-_" * 11)
    text = str(invitation)
    assert Invitation.parse(f" <{text[:40]}\r\n {text[40:]}>.\n") == invitation
    with pytest.raises(InputError, match="cut short"):
        Invitation.parse(text[:-1])


def test_what_join_is_doing_holds_only_while_it_runs_and_whatever_its_words(private_home):
    with Membership() as membership:
        membership.keep_activity(Activity.UNREACHABLE, "in other words")
        assert membership.activity() is Activity.NOT_RUNNING
        assert membership.standing().activity == "not running"
        with held(private_home / LOCK_FILE, "it is running"):
            assert membership.activity() is Activity.UNREACHABLE
            assert membership.standing().activity == "in other words"
