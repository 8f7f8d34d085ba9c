"""What the bulletin gave can change; what the owner said cannot."""

from dataclasses import replace
from datetime import timedelta

import pandas as pd
import pytest

from visionair_client.device import LIBRARY_FILE, Device
from visionair_client.library.bulletin_lookup import completed
from visionair_client.library.library import Library
from visionair_data.bulletin.bulletin import Bulletin
from visionair_data.manifests.manifest import manifest_sources
from visionair_model.conditions import Conditions


@pytest.fixture
def photo(album):
    source = manifest_sources(album)[0]
    known = source.conditions
    return replace(source, pm25=None, conditions=Conditions(known.taken_at, known.lat, known.lon))


@pytest.fixture
def device(photo, private_home):
    with Device(private_home) as device:
        device.add([photo])
        yield device


@pytest.fixture
def told(device, photo):
    """The photo's label and temperature, after a bulletin that begins so many hours before it."""

    def tell(pm25, temperature_c=10, hours=48):
        known = photo.conditions
        hour = pd.Timestamp(known.taken_at).tz_convert("UTC").floor("h")
        times = pd.date_range(hour - timedelta(hours=hours), periods=60, freq="h")
        table = pd.DataFrame({"station": "s", "lat": known.lat, "lon": known.lon, "time": times})
        table = table.assign(minutes=60, pm25=1.0, temperature_c=temperature_c)
        table.loc[table["time"] == hour, "pm25"] = pm25
        bulletin = Bulletin.from_bytes(Bulletin.of(table, 7, times[-1]).to_bytes())
        device.complete(completed(device.entries(), bulletin, 1))
        (entry,) = device.entries()
        return entry.pm25, entry.conditions.temperature_c

    return tell


def test_a_reading_can_be_corrected_or_withdrawn(told, device, photo):
    assert told(480) == (480, 10)
    device.add([photo])
    assert told(12, 20) == (12, 20)
    assert told(None) == (None, 10)


def test_a_reading_that_ages_out_is_kept(told):
    assert told(12) == told(None, hours=0) == told(None, hours=-5) == (12, 10)


def test_the_owners_label_and_its_removal_both_stand(told, device, photo):
    told(480)
    device.label(photo.id(), None)
    device.add([photo])
    assert told(480) == (None, 10)
    device.label(photo.id(), 30)
    assert told(12) == (30, 10)


def test_the_personal_model_goes_with_a_changed_label(told, device, photo, private_home):
    told(480)
    library = Library(private_home / LIBRARY_FILE)
    for change in (lambda: told(12), lambda: device.add([replace(photo, pm25=30)])):
        library.keep_model("personal", b"tuned", parent="shared")
        change()
        assert library.model("personal", parent="shared") is None
    library.close()
