"""Faults of a sensor or a camera, done to Milan's real photos."""

import json
import shutil
from dataclasses import replace
from datetime import timedelta

import cv2
import numpy as np
import pytest

from visionair_client.device import Device
from visionair_client.features.frame import frame_of
from visionair_client.features.sky import find_sky
from visionair_client.health.state import CameraState
from visionair_data.manifests.manifest import manifest_sources
from visionair_data.photos.photo import read_photo
from visionair_data.photos.source import Source
from visionair_data.readings.doubts import Doubt
from visionair_sim.datasets import alterations


@pytest.fixture(scope="module")
def milan(real_data):
    sources = manifest_sources(real_data / "milan/manifest.csv")
    return [s for s in sources if s.conditions.taken_at.hour in (9, 12, 15) and s.pm25 is not None]


@pytest.fixture(scope="module")
def kept(milan):
    return milan[::2]


@pytest.fixture(scope="module")
def later(milan):
    return milan[1::6]


@pytest.fixture(scope="module")
def calibrated(kept, tmp_path_factory):
    with Device(home := tmp_path_factory.mktemp("milan")) as device:
        device.add(kept)
        assert device.doubted() == []
    return home


@pytest.fixture
def device(calibrated, private_home):
    with Device(shutil.copytree(calibrated, private_home)) as device:
        yield device


def altered(source, change):
    return replace(source, photo=alterations.jpeg_of(change(read_photo(source.photo).pixels)))


def after(last, source, **later_by):
    when = last.conditions.taken_at + timedelta(**later_by)
    return replace(source, name=str(when), conditions=replace(last.conditions, taken_at=when))


def snowy(pixels):
    return alterations.snowed_on(pixels, find_sky(frame_of(pixels)))


@pytest.mark.parametrize("veil", [alterations.filmed, snowy])
def test_a_veil_is_named_and_taken_off_and_does_not_train(device, later, veil):
    plain = list(device.estimate(later))
    veiled = list(device.estimate(sources := [altered(source, veil) for source in later]))
    assert {found.health.state for found in plain} == {CameraState.OK}
    named = [row for row, found in enumerate(veiled) if found.health.state is CameraState.DIRTY]
    assert len(named) > len(later) / 2
    assert 0.75 < np.median([veiled[row].pm25 / plain[row].pm25 for row in named]) < 1.33
    assert all(veiled[row].health.reason in veiled[row].warnings for row in named)

    examples = len(device.examples())
    device.add([sources[named[len(named) // 2]]])
    assert (len(device.entries()), len(device.examples())) == (examples + 1, examples)


def test_a_phones_lifted_shadows_do_not_pass_for_smog(device, later):
    plain = device.estimate(later)
    lifted = device.estimate([altered(source, alterations.shadows_lifted) for source in later])
    assert 0.75 < np.median([b.pm25 / a.pm25 for a, b in zip(plain, lifted, strict=True)]) < 1.33


def test_a_stuck_sensor_is_named_and_left_out_until_it_is_trusted(device, kept, later, command):
    device.add([replace(source, pm25=0) for source in kept[-9:]])
    (stuck,) = device.doubted()
    assert (stuck.doubt, stuck.count, len(device.examples())) == (Doubt.STUCK, 9, len(kept) - 9)
    (found,) = device.estimate(later[:1])
    assert "seems stuck" in found.warnings[0]
    assert found.low < later[0].pm25 < found.high

    listed = json.loads(command("library", "--doubted", "--json").stdout)
    assert [photo["pm25"] for photo in listed["photos"]] == [0] * 9
    assert listed["doubted"][0]["reason"] == Doubt.STUCK.reason
    assert "Trusted 9" in command("trust", "--all").stdout
    assert (device.doubted(), len(device.examples())) == ([], len(kept))


@pytest.mark.parametrize("label", [999, 1400])
def test_an_absurd_label_moves_nothing_and_can_be_corrected(device, kept, later, label):
    device.label(kept[-1].id(), None)
    (without,) = device.estimate(later[:1])
    device.label(kept[-1].id(), label)
    (found,) = device.estimate(later[:1])
    assert (found.pm25, found.high) == (without.pm25, without.high)
    assert device.entry(kept[-1].id()).doubt is Doubt.ABSURD
    device.label(kept[-1].id(), kept[-1].pm25)
    assert device.doubted() == []


def test_a_dirty_citys_whole_numbers_calibrate_its_view(kept, later):
    def truth(source):
        return round(3 * source.pm25 + 10)

    with Device() as device:
        device.add([replace(source, pm25=truth(source)) for source in kept])
        assert device.doubted() == []
        found = zip(device.estimate(later), map(truth, later), strict=True)
        assert np.mean([one.low <= pm25 <= one.high for one, pm25 in found]) >= 0.9


def test_a_new_camera_is_not_held_to_the_old_ones_labels(kept, later):
    def cropped(source):
        return replace(altered(source, lambda pixels: pixels[:, 40:-40]), pm25=None)

    with Device() as device:
        for source in kept[:8]:
            device.take_frame(source)
        for day in (4, 5):
            found = device.take_frame(frame := after(kept[7], cropped(later[day]), days=day))
        device.forget([frame.id()])
        (as_a_photo,) = device.estimate([frame])
    assert (found.health.state, found.view) == (CameraState.OK, "calibrated")
    assert "before the camera was replaced" in found.warnings[0]
    assert found.high > 1.4 * as_a_photo.high


def test_a_frozen_camera_is_refused_though_its_clock_ticks(device, kept):
    def frozen(minutes):
        ticking = altered(kept[-1], lambda pixels: alterations.with_clock(pixels, f"{minutes:09}"))
        return after(kept[-1], ticking, minutes=minutes)

    assert device.take_frame(frozen(5)).health.state is CameraState.OK  # compressed otherwise
    for source in (frozen(10), frozen(1440), after(kept[-1], kept[-1], days=2)):
        (estimated,), (added,) = device.estimate([source]), device.add([source])
        assert estimated.refusal_kind == "frozen"
        assert "frozen" in added.refused
        assert device.take_frame(source).health.state is CameraState.FROZEN
    assert len(device.entries()) == len(kept) + 1


def test_a_still_scene_with_a_sensors_noise_is_not_frozen(device, kept):
    rng = np.random.default_rng(0)

    def noisy(pixels):
        return np.clip(pixels + rng.normal(0, 1, pixels.shape), 0, 255).astype(np.uint8)

    frames = [after(kept[-1], altered(kept[-1], noisy), minutes=minute) for minute in (1, 2)]
    assert [device.take_frame(frame).refused for frame in frames] == [None, None]


def test_identical_files_count_once(later, tmp_path):
    copies = [shutil.copy(later[0].photo, tmp_path / f"{number}.jpg") for number in range(5)]
    with Device() as device:
        added = device.add([Source(copy, copy.name) for copy in copies])
    assert [bool(one.refused) for one in added] == [False, True, True, True, True]


def test_a_camera_is_nudged_moved_replaced_or_down(device, kept, later, real_data):
    def state(day, source, hours=0):
        found = device.take_frame(after(kept[-1], source, days=day, hours=hours))
        return found.health.state, found.view

    def nudged(pixels):
        return cv2.warpAffine(pixels, np.array([[1, 0.01, 9], [-0.01, 1, -5]]), (640, 332))

    elsewhere = Source(real_data / "phone-photos/nokia-harbour-gps-offset.jpg", "")
    assert device.camera_health() is None
    assert {state(1, later[row], row / 10) for row in range(3)} == {("ok", "calibrated")}
    assert state(2, altered(later[3], nudged)) == ("ok", "calibrated")
    assert state(2, altered(later[4], lambda pixels: pixels[:, 40:-40]), 0.1)[0] == "replaced"
    assert state(2, elsewhere, 0.2) == ("moved", "unknown")
    assert state(2, later[5], 12) == ("moved", None)  # at night, nothing new is known
    dark = altered(later[5], lambda pixels: pixels // 8)
    assert [state(day, dark)[0] for day in (3, 4)] == ["moved", "down"]
    assert state(4, later[5], 0.1) == ("ok", "calibrated")
    assert state(4, Source(b"<html>", ""), 0.2) == ("down", None)
    assert "more than a day" in device.camera_health().reason
    assert len(device.entries()) - len(device.examples()) == 2
