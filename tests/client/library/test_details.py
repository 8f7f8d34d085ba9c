from datetime import datetime

import pytest

from visionair_client.device import Device
from visionair_client.library.details import with_derived
from visionair_data.photos.source import Source
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError

NAMED = datetime.fromisoformat("2025-02-20T12:00+01:00")
TYPED = datetime.fromisoformat("2025-02-21T11:00+01:00")
MILAN = Conditions(lat=45.5, lon=9.2)


@pytest.fixture
def photo(real_data):
    return Source(real_data / "milan/photos/20250220-1200.jpg", "20250220-1200.jpg")


@pytest.fixture
def device(photo):
    with Device() as device:
        placed = with_derived(photo, "saved", MILAN)
        device.add([with_derived(placed, "fetched", Conditions(temperature_c=5, typical_pm25=18))])
        yield device


def test_each_value_has_its_origin(device, photo):
    device.correct(photo.id(), {"humidity_pct": 70})
    assert device.details(photo.id()).origins == {
        "taken_at": "name",
        "humidity_pct": "typed",
        **dict.fromkeys(("lat", "lon"), "saved"),
        **dict.fromkeys(("temperature_c", "typical_pm25"), "fetched"),
    }


def test_a_correction_outlasts_keeping_again_and_can_be_taken_back(device, photo):
    device.correct(photo.id(), {"taken_at": TYPED, "pm25": 40})
    device.add([with_derived(photo, "saved", MILAN)])
    entry = device.entry(photo.id())
    assert (entry.conditions.taken_at, entry.day, entry.pm25) == (TYPED, TYPED.date(), 40)
    assert (entry.conditions.temperature_c, entry.conditions.typical_pm25) == (None, 18)

    device.correct(photo.id(), {"taken_at": None})
    assert device.entry(photo.id()).conditions.taken_at == NAMED
    device.correct(photo.id(), {}, without=["saved"])
    entry = device.entry(photo.id())
    assert (entry.conditions, entry.day, entry.pm25) == (Conditions(), NAMED.date(), 40)
    assert "sun_elevation_deg" not in entry.features


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"taken_at": TYPED.replace(hour=2)}, "sun was below"),
        ({"lat": None, "lon": 200}, "lon is 200"),
        ({"humidity_pct": 50, "pm25": -1}, "pm25"),
    ],
)
def test_a_refused_correction_changes_nothing(device, photo, changes, cause):
    before = device.entry(photo.id())
    with pytest.raises(InputError, match=cause):
        device.correct(photo.id(), changes)
    assert device.entry(photo.id()) == before
