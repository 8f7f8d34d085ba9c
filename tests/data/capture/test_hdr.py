from datetime import datetime

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from visionair_data.capture.hdr import merge_bracket
from visionair_data.photos.photo import read_photo
from visionair_data.photos.srgb import to_linear, to_srgb
from visionair_model.errors import InputError

STOPS = (0, -2, 2)


def exposed(light, stops, gamma=1.0):
    """Through a camera whose tone curve is sRGB's, bent by `gamma`."""
    return to_srgb(np.clip(light * 2.0**stops, 0, 1) ** gamma)


def log_error(pixels, light):
    """In stops, whatever the overall brightness."""
    return np.log2((to_linear(pixels) + 1e-3) / (light + 1e-3))[4:-4, 4:-4].std()


@pytest.mark.parametrize("gamma", [0.7, 1.5])
def test_known_steps_undo_the_cameras_tone_curve(light, gamma):
    frames = [exposed(light(1), stops, gamma) for stops in STOPS]
    assert log_error(frames[0], light(1)) > 0.3
    assert log_error(merge_bracket(frames, STOPS), light(1)) < 0.12


@pytest.mark.parametrize("stops", [None, (0, 0, 0), (2, 0, -2)])
def test_unknown_or_impossible_steps_are_measured(light, stops):
    frames = [exposed(light(1), step) for step in STOPS]
    assert log_error(merge_bracket(frames, stops), light(1)) < 0.06


def test_a_shifted_and_rolled_bracket_merges_sharply(light):
    truth = cv2.GaussianBlur(light(2), (0, 0), 1)

    def held(roll_deg, shift_px):
        matrix = cv2.getRotationMatrix2D((190, 140), roll_deg, 1)
        matrix[:, 2] += shift_px
        return cv2.warpAffine(truth, matrix, truth.shape[1::-1], borderMode=cv2.BORDER_REFLECT)

    frames = [exposed(truth, 0), exposed(held(1.5, 6), -2), exposed(held(-1, -5), 2)]
    merged = to_linear(merge_bracket(frames, STOPS))
    _, _, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(truth, merged, cv2.TM_CCOEFF_NORMED))
    height, width = merged.shape[:2]
    assert width > 0.9 * truth.shape[1]
    assert log_error(to_srgb(merged), truth[y : y + height, x : x + width]) < 0.1


def test_what_is_no_bracket_is_refused(light):
    plain = exposed(light(1), 0)
    for frames, cause in [
        ([plain], "2 to 9"),
        ([plain, plain], "equally exposed"),
        ([plain, plain[:100]], "differ in size"),
        ([0 * plain, 0 * plain + 200], "cannot be aligned"),
        ([plain[:3, :3], plain[:3, :3] // 2], "cannot be aligned"),
        *(([plain, exposed(light(view), -2)], "cannot be aligned") for view in range(2, 8)),
    ]:
        with pytest.raises(InputError, match=cause):
            merge_bracket(frames)


def test_a_real_photo_comes_back_from_its_bracket(real_data):
    truth = to_linear(read_photo(real_data / "milan/photos/20250206-1100.jpg").pixels)
    merged = merge_bracket([exposed(truth, stops, 1.3) for stops in STOPS], STOPS)
    assert log_error(merged, truth) < 0.15


def save_bracket(folder, light, minute):
    paths = []
    for second, stops in enumerate(STOPS):
        exif = Image.Exif()
        exif.get_ifd(IFD.Exif).update(
            {
                Base.DateTimeOriginal: f"2025:02:06 11:{minute:02}:{second:02}",
                Base.ExposureTime: 2.0**stops / 500,
            }
        )
        paths.append(folder / f"IMG_{minute}{second}.JPG")
        Image.fromarray(exposed(light, stops, 1.5)).save(paths[-1], quality=98, exif=exif)
    return paths


def test_a_folder_of_brackets_is_merged_and_left_untouched(command, tmp_path, light):
    given = save_bracket(tmp_path, light(1), 10) + save_bracket(tmp_path, light(2), 15)
    (tmp_path / "broken.jpg").write_text("not a photo")
    before = [path.read_bytes() for path in given]
    words = ("dataset", "capture", tmp_path, "--out", tmp_path, "--lat", 45.5, "--lon", 9.2)
    result = command(*words, status=1)
    assert "broken.jpg" in result.stderr
    assert command(*words, status=1).stdout == result.stdout

    made = sorted(tmp_path.glob("*hdr*"))
    assert result.stdout.splitlines() == list(map(str, made))
    assert [path.read_bytes() for path in given] == before
    photo = read_photo(made[1])
    assert photo.metadata.conditions.taken_at == datetime.fromisoformat("2025-02-06T11:15+01:00")
    assert log_error(photo.pixels, light(2)) < 0.2


def test_named_files_keep_a_clock_that_has_no_zone(command, tmp_path, light):
    command("dataset", "capture", *save_bracket(tmp_path, light(1), 10))
    photo = read_photo(tmp_path / "frames" / "IMG_100-hdr.jpg")
    assert photo.metadata.clock.isoformat() == "2025-02-06T11:10:00"
    assert photo.metadata.conditions.taken_at is None
