import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from visionair_client.device import Device
from visionair_client.features.frame import frame_of
from visionair_client.features.sky import find_sky
from visionair_data.manifests.manifest import manifest_sources
from visionair_data.photos.photo import read_photo
from visionair_data.photos.source import Source
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.inputs import OF_A_KNOWN_VIEW
from visionair_sim.datasets.alterations import hazed, jpeg_of


def test_estimates_sharpen_as_a_view_is_learned_and_labelled(album):
    sources = [source for source in manifest_sources(album) if source.site == "phone-1"]
    earlier, later = sources[:8], sources[8:]

    def cases_and_width(device):
        found = [e for e in device.estimate(later) if not e.refused]
        cases = [e.view for e in found]
        return max(cases, key=cases.count), np.median([(e.high + 5) / (e.low + 5) for e in found])

    with Device() as device:
        steps = [cases_and_width(device)]
        for added in ([replace(source, pm25=None) for source in earlier], earlier):
            device.add(added)
            steps.append(cases_and_width(device))
    assert [case for case, _ in steps] == ["unknown", "known", "calibrated"]
    assert steps[0][1] > steps[1][1] > steps[2][1]


def test_a_view_is_called_calibrated_exactly_when_its_estimates_are(album):
    def said():
        (summed_up,) = (one for one in device.summary().views if one.view == 1)
        return summed_up.is_calibrated, {found.view for _, found in device.history(1)}

    sources = [source for source in manifest_sources(album) if source.site == "phone-1"][:8]
    with Device() as device:
        device.add([replace(source, pm25=None) for source in sources])
        assert said() == (False, {"known"})
        for source in sources:
            device.label(source.id(), source.pm25)
        assert said() == (True, {"calibrated"})
        # A model that has never met a known view cannot use one's labels.
        counts = (starter := Checkpoint.load()).input_counts.copy()
        counts[starter.spec.inputs.in_blocks(*OF_A_KNOWN_VIEW)] = 0
        device.receive(replace(starter, input_counts=counts))
        assert said() == (False, {"unknown"})


def test_a_personal_model_lasts_only_while_it_beats_the_shared_one(album, planted_model):
    with Device() as device:
        device.add(manifest_sources(album))
        starter = Checkpoint.load()
        backwards = replace(starter, weights=planted_model.weights * -1)
        device.receive(backwards)
        assert device.personal_model(backwards)
        device.receive(starter)
        assert device.personal_model(backwards) is None
        device.receive(backwards)
        device.forget([entry.id for entry in device.entries()[3:]])
        assert device.personal_model(backwards) is None


def test_adding_again_keeps_what_was_said_and_drops_what_turns_out_to_be_night(album):
    source = manifest_sources(album)[0]
    said = replace(source.conditions, humidity_pct=50)
    with Device() as device:
        device.add([replace(source, conditions=said, pm25=31)])
        device.add([Source(source.photo, source.name, Conditions(temperature_c=3))])
        [entry] = device.entries()
        assert (entry.pm25, entry.conditions) == (31, replace(said, temperature_c=3))
        midnight = Conditions(said.taken_at.replace(hour=0))
        [added] = device.add([Source(source.photo, source.name, midnight)])
        assert "taken out" in added.refused
        assert device.entries() == []


def test_forgetting_never_takes_another_photo_of_the_same_name(album, tmp_path):
    today = tmp_path / "today.jpg"
    with Device() as device:
        for source in manifest_sources(album)[:3]:
            today.write_bytes(source.photo.read_bytes())
            device.add([Source(today, str(today))])
        device.forget(device.ids_of([today]))
        with pytest.raises(InputError, match="not in this device's library"):
            device.ids_of([today])
        today.unlink()
        with pytest.raises(InputError, match="2 photos have this name"):
            device.ids_of([today])
        assert len(device.ids_of([Path(device.entries()[0].id)])) == 1


def test_the_starter_does_not_take_altitude_for_weather(album):
    photo = manifest_sources(album)[0].photo
    with Device() as device:
        low, high = device.estimate(
            [Source(photo, "", Conditions(pressure_hpa=p)) for p in (1013, 900)]
        )
    assert (low.pm25, low.high) == (high.pm25, high.high)


def test_a_newer_or_damaged_library_is_refused_and_left_alone(private_home):
    private_home.mkdir()
    with closing(sqlite3.connect(path := private_home / "library.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    for content, cause in ((path.read_bytes(), "format 99"), (b"x" * 5000, "not a readable")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            Device()
        assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("photo", "view"),
    [
        ("milan/photos/20250518-1400.jpg", "known"),
        ("milan/photos/20250218-1200.jpg", "known"),
        ("milan/photos/20250518-1400.jpg", "unknown"),
        ("phone-photos/nokia-harbour-gps-offset.jpg", "unknown"),
        ("phone-photos/pixel6-ultrahdr-park.jpg", "unknown"),
    ],
)
def test_adding_haze_to_a_real_photo_raises_its_estimate_step_by_step(real_data, photo, view):
    pixels = read_photo(real_data / photo).pixels
    sky, dry = find_sky(frame_of(pixels)), Conditions(temperature_c=20, humidity_pct=40)
    depths = 0, 0.05, 0.13, 0.25, 0.45, 0.7
    steps = [Source(jpeg_of(hazed(pixels, sky, depth)), "", dry) for depth in depths]
    with Device() as device:
        if view == "known":
            device.add(manifest_sources(real_data / "milan/unlabelled.csv")[:10])
        found = list(device.estimate(steps))
    assert {estimate.view for estimate in found} == {view}
    assert (np.diff([estimate.pm25 for estimate in found]) > 0).all()
    assert found[-1].high > 0.99 * found[-2].high
    assert found[-1].pm25 > 1.5 * found[0].pm25
