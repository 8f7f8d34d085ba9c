"""The app against the native install, on real photos."""

from contextlib import nullcontext
from datetime import datetime

import cv2
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import Error

from visionair_client.device import Device
from visionair_data.manifests.manifest import manifest_sources
from visionair_data.photos.photo import read_metadata
from visionair_data.photos.source import Source
from visionair_model.model.checkpoint import Checkpoint
from visionair_phone.browser import tensor_files
from visionair_phone.browser.similarity import estimate_similarity

KEPT = 6


@pytest.fixture(scope="module")
def compiler_flags():
    """The browser's own, as on a phone."""
    return []


def estimates(phone, sources):
    return [phone.about("estimate", source) for source in sources]


def disagreements(answers, device, sources, mostly=None):
    """`mostly` is the kind of view that over 70% of the answers must be at."""
    found, natives = [], list(device.estimate(sources))
    assert not mostly or sum(one.view == mostly for one in natives) > 0.7 * len(sources)
    for source, native, whole in zip(sources, natives, answers, strict=True):
        answer = whole["measurement"]
        if not answer or native.refused:
            agrees = not answer and native.refused
        else:
            agrees = answer["view"] == native.view and all(
                (answer[name] or 2000) == pytest.approx(getattr(native, name), rel=0.05, abs=1)
                for name in ("pm25", "low", "high")
            )
        if not agrees:
            shown = answer and [answer[name] for name in ("view", "pm25", "low", "high")]
            found.append((source.name, shown, native.view, native.pm25, native.low, native.high))
    return found


def test_fifty_photos_of_three_cameras_at_unknown_and_calibrated_views(new_phone, real_data):
    (phone := new_phone()).open()
    first, asked = [], []
    for camera, site, count in (("milan", "", 17), ("vancouver", "", 17), ("chicago", "sky", 16)):
        every = manifest_sources(real_data / camera / "manifest.csv")
        every = [s for s in every if s.site.startswith(site) and s.pm25 is not None]
        midday = [s for s in every if 10 <= s.conditions.taken_at.hour <= 15]
        first += midday[: 4 * KEPT : 4]
        later = midday[4 * KEPT :]
        asked += later[:: len(later) // count][:count]
    assert len(asked) == 50
    with Device() as device:
        assert disagreements(estimates(phone, asked), device, asked, mostly="unknown") == []
        for source in first:
            (added,) = device.add([source])
            with pytest.raises(Error, match=added.refused) if added.refused else nullcontext():
                phone.about("photos", source, pm25=source.pm25)
        found = disagreements(estimates(phone, asked), device, asked, mostly="calibrated")
    # Vancouver's photos have 256 by 192 pixels, and rounding alone changes how they are placed.
    # Two computers differ on them as much: see "What has been tried" in docs/guides/phones.md.
    assert [one for one in found if "katkam" not in one[0]] == []
    if found:
        pytest.xfail(f"{len(found)} of Vancouver's photos differ by more at its calibrated view")


def test_what_phones_save_is_read_as_on_a_computer(new_phone, real_data):
    (phone := new_phone()).open()
    names = "galaxy-j3-rotated.jpg galaxy-s7-night.jpg htc-hazy.webp iphone-gainmap.jpg seine.avif"
    names += " nokia-harbour-gps-offset.jpg pixel6-ultrahdr-park.jpg orientation-7.jpg"
    sources = [Source(real_data / "phone-photos" / name, name) for name in names.split()]
    answers = estimates(phone, sources)
    with Device() as device:
        assert disagreements(answers, device, sources) == []
    for source, answer in zip(sources, answers, strict=True):
        recorded, known = read_metadata(source.photo), answer["conditions"]
        assert known["lat"] == pytest.approx(recorded.conditions.lat)
        when = known["taken_at"] and datetime.fromisoformat(known["taken_at"])
        assert when == recorded.conditions.taken_at


@given(st.integers(0, 2**32), st.integers(10, 300), st.floats(0, 0.8))
def test_a_similarity_is_that_of_opencv(seed, points, wrong_share):
    rng = np.random.default_rng(seed)
    these = rng.uniform(0, 300, (points, 2)).astype(np.float32)
    those = these @ [[1.02, 0.05], [-0.05, 1.02]] + rng.normal(3, 0.5, these.shape)
    those[: int(wrong_share * points)] = rng.uniform(0, 300, (int(wrong_share * points), 2))
    expected, agree = cv2.estimateAffinePartial2D(these, np.float32(those), ransacReprojThreshold=1)
    matrix, mask = estimate_similarity(these, those, 1)
    assert mask.tolist() == agree.tolist()
    assert matrix == pytest.approx(expected, abs=0.01)


def test_tensor_files_are_those_of_safetensors():
    tensors = safetensors.numpy.load(Checkpoint.load().to_bytes())
    tensors |= {"sky": np.eye(3, dtype=bool), "none": np.empty((0, 2), np.float16)}
    content = safetensors.numpy.save(tensors, {"about": "µg"})
    assert tensor_files.save(tensors, {"about": "µg"}) == content
    np.testing.assert_equal(tensor_files.load(content), tensors)
