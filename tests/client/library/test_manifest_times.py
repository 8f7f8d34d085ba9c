"""A manifest's times that have neither an offset nor a place beside them."""

import pytest
from PIL import ExifTags, Image

from visionair_client.library.intake import find_sources
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError

DELHI = {1: "N", 2: (28.0, 36.0, 0.0), 3: "E", 4: (77.0, 12.0, 0.0)}
NOON = {36867: "2025:07:29 12:00:20", 36881: "+02:00"}
LATER = NOON | {36867: "2025:07:29 15:00:00"}


@pytest.fixture
def noon(tmp_path):
    def taken_at(capture, gps, **given):
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif], exif[ExifTags.IFD.GPSInfo] = capture, gps
        Image.new("RGB", (64, 64)).save(tmp_path / "a.jpg", exif=exif)
        (tmp_path / "m.csv").write_text("photo,Date,Time\na.jpg,2025-07-29,12:00")
        (source,) = find_sources([tmp_path / "m.csv"], Conditions(**given))
        return source.conditions.taken_at and source.conditions.taken_at.isoformat()

    return taken_at


def test_the_zone_comes_from_the_photo_or_the_given_place(noon):
    assert noon({}, DELHI) == noon(LATER, DELHI) == "2025-07-29T12:00:00+05:30"
    assert noon(NOON, {}) == noon({}, {}, lat=45.5, lon=9.2) == "2025-07-29T12:00:00+02:00"
    assert noon({}, {}) is None


def test_a_photo_of_another_time_and_no_place_cannot_tell_it(noon):
    with pytest.raises(InputError, match=r"a.jpg: .* no offset, and the photo's own is .*15:00"):
        noon(LATER, {})
