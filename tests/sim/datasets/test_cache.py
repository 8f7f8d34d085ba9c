import io
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import visionair as api
import visionair_client
from visionair_client.library.intake import find_sources, observed
from visionair_client.library.library import Library
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError
from visionair_model.progress import no_progress
from visionair_sim.datasets import builders, cache, measuring
from visionair_sim.datasets.feature_table import feature_table
from visionair_sim.datasets.landmarks import with_landmarks
from visionair_sim.datasets.samples import real_samples
from visionair_sim.datasets.table import measured
from visionair_sim.runs.plan import Scenario


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """Each of these tests starts with an empty cache."""
    monkeypatch.setenv("VISIONAIR_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def manifest(album, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    rows = pd.read_csv(album).query("site == 'phone-0' and view == 0").head(5)
    for name in rows["photo"]:
        shutil.copy(album.with_name(name), folder)
    rows.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def features(path):
    return feature_table([path], Conditions(), no_progress)


def afresh(path):
    shutil.rmtree(cache.folder())
    return features(path)


def forbid_measuring(monkeypatch):
    for name in ("observe", "observed", "Library"):
        monkeypatch.setattr(measuring, name, lambda *_: pytest.fail("measured again"))


def test_a_second_run_measures_nothing_even_if_the_photos_have_moved(manifest, monkeypatch):
    first = features(manifest)
    assert first["far_haze"].notna().all()
    forbid_measuring(monkeypatch)
    moved = manifest.parent.rename(manifest.parent.with_name("moved"))
    assert features(moved / manifest.name).equals(first)


def test_each_split_of_an_experiment_is_kept_apart(manifest, monkeypatch):
    def tables():
        samples = real_samples([manifest], no_progress, pytest.fail)
        return [measured(samples[:count], samples[count:]) for count in (2, 4)]

    first = tables()
    assert [table["far_haze"].notna().sum() for table in first] == [0, 5]
    forbid_measuring(monkeypatch)
    assert all(map(pd.DataFrame.equals, tables(), first))


def test_other_content_under_the_same_name_size_and_time_is_measured(manifest):
    one, other = sorted(manifest.parent.glob("*.jpg"))[:2]
    content, replacement = (path.read_bytes().ljust(200_000, b"\0") for path in (one, other))
    one.write_bytes(content)
    first, before = features(manifest), one.stat()
    one.write_bytes(replacement)
    os.utime(one, ns=(before.st_atime_ns, before.st_mtime_ns))
    second = features(manifest)
    assert second["contrast"][0] == first["contrast"][1] != first["contrast"][0]
    assert second.equals(afresh(manifest))


def test_a_changed_manifest_is_followed(manifest):
    first, rows = features(manifest), pd.read_csv(manifest)
    rows.loc[0, "lon"] -= 180 if rows["lon"][0] > 0 else -180
    rows.loc[1, ["pm25", "temperature_c"]] = 77, 33
    rows.to_csv(manifest, index=False)
    second = features(manifest)
    assert first["refused"].isna().all()
    assert "The sun was" in second["refused"][0]
    assert second.loc[1, ["pm25", "temperature_c"]].tolist() == [77, 33]
    assert second.equals(afresh(manifest))


def test_a_time_in_a_new_name_is_followed(manifest):
    photo = next(manifest.parent.glob("*.jpg"))
    for day in ("2025-03-01", "2025-04-01"):
        photo = photo.rename(photo.with_name(f"{day} 12.00.jpg"))
        assert str(features(photo)["group"][0]) == day


def test_other_code_or_libraries_give_other_keys(tmp_path):
    copy = shutil.copytree(Path(visionair_client.__file__).parent, tmp_path / "visionair_client")

    def key(first=""):
        program = f"{first}\nfrom visionair_sim.datasets import cache\nprint(cache.key_of('x'))"
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)

    plain = key()
    assert key("import cv2; cv2.__version__ = '0'") != plain
    assert key() == plain
    with (copy / "views" / "haze_zones.py").open("a") as file:
        file.write("_BLUE = 1\n")
    assert key() != plain


def test_damaged_and_swapped_entries_are_made_again(manifest, monkeypatch):
    first = features(manifest)
    cut, flipped, emptied, swapped, *rest = sorted(cache.folder().iterdir())
    cut.write_bytes(cut.read_bytes()[:-10])
    flipped.write_bytes(flipped.read_bytes().replace(b"0.", b"1.", 1))
    emptied.write_bytes(b"")
    swapped.write_bytes(rest[0].read_bytes())
    assert features(manifest).equals(first)
    forbid_measuring(monkeypatch)
    assert features(manifest).equals(first)


def test_a_folder_that_cannot_be_written_costs_only_time(manifest):
    first = features(manifest)
    shutil.rmtree(cache.folder())
    cache.folder().write_text("in the way")
    assert features(manifest).equals(first)


def test_the_last_of_a_disk_is_left_free(manifest, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    assert features(manifest)["far_haze"].notna().all()
    assert not list(cache.folder().iterdir())


@pytest.mark.skipif(os.name != "posix", reason="Windows has no file modes")
def test_it_is_private_and_holds_no_place(manifest, private_home):
    features(manifest)
    entries = list(cache.folder().iterdir())
    assert len(entries) == 6
    assert not any(path.stat().st_mode & 0o077 for path in (private_home, cache.folder(), *entries))
    lat = str(pd.read_csv(manifest)["lat"][0]).encode()
    assert not any(lat in path.read_bytes() for path in entries)


def test_trimming_takes_the_long_unused_and_nobody_elses_files(monkeypatch):
    keys = [cache.key_of(str(number)) for number in range(4)]
    for key, days_ago in zip(keys, (1, 2, 3, 40), strict=True):
        cache.keep(key, bytes(1000))
        os.utime(cache.folder() / key, (time.time() - days_ago * 86_400,) * 2)
    (theirs := cache.folder() / "notes.txt").write_bytes(bytes(9000))
    os.utime(theirs, (0, 0))
    cache.trim()
    assert {path.name for path in cache.folder().iterdir()} == {*keys[:3], theirs.name}
    assert cache.fetch(keys[2]) == bytes(1000)
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    cache.trim()
    assert {path.name for path in cache.folder().iterdir()} == {keys[0], keys[2], theirs.name}


def test_a_device_leaves_nothing_in_it(manifest, private_home):
    api.estimate(manifest)
    api.add(manifest.parent)
    assert [path.name for path in private_home.iterdir()] == ["library.sqlite"]


def test_two_runs_at_once_on_a_folder_agree(visionair, manifest):
    (manifest.parent / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(visionair, "dataset", "features", manifest.parent) for _ in range(2)]
    one, other = (run.result().stdout for run in runs)
    assert one == other
    table = pd.read_csv(io.StringIO(one))
    assert table["far_haze"].notna().tolist() == [True] * 5 + [False]
    assert "broken.jpg: not a readable" in table["refused"][5]


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such file or folder"):
        features(tmp_path / "photos")


def test_looking_ahead_in_threads_changes_no_view(album):
    photos = [observed(source) for source in find_sources([album], Conditions())[12:36]]
    [ahead] = measuring.measure_sites([(photos, [])], no_progress, cached=False)
    library = Library()
    for number, seen in enumerate(photos):
        library.add(str(number), "", seen, None)
    library.learn()
    plain = [(int(entry.id), entry.features, entry.view, None) for entry in library.entries()]
    assert len({view for _, _, view, _ in plain}) > 2
    kept = [(n, one.features, one.view_id, None) for n, one in ahead.items() if not one.refusal]
    assert kept == plain


def test_phones_files_come_back_as_they_were_observed(real_data, monkeypatch):
    sources = find_sources([real_data / "phone-photos"], Conditions())
    sources = [s for s in sources if s.photo.stat().st_size < 200_000]
    plain = [vars(observed(source)) for source in sources]
    measuring.observe_dataset(sources, no_progress)
    forbid_measuring(monkeypatch)
    assert [vars(seen) for seen in measuring.observe_dataset(sources, no_progress)] == plain


def test_landmarks_that_were_found_beforehand_change_no_measure(manifest):
    photos = [observed(source) for source in find_sources([manifest], Conditions())]
    plain, prepared = (
        next(measuring.measure_sites([(seen[:4], seen[4:])], no_progress, cached=False))
        for seen in (photos, with_landmarks(photos, no_progress))
    )
    assert "far_haze" in plain[4].features
    assert [one.features for one in prepared.values()] == [one.features for one in plain.values()]


def test_a_date_in_a_photos_folders_is_followed(manifest):
    (folder := manifest.parent / "2025" / "03" / "04").mkdir(parents=True)
    photo = next(manifest.parent.glob("*.jpg")).rename(folder / "Roof_12-00-00.jpg")
    assert [str(features(photo)["group"][0]) for _ in range(2)] == ["2025-03-04"] * 2


def test_a_rendered_phone_is_measured_once(monkeypatch):
    asked = [Scenario.STEADY, Scenario.SEASON]
    made = builders._phone_tables(asked, True, (0, 0))
    monkeypatch.setattr(builders, "_phone_tables", lambda *_: made)
    first = builders.rendered_tables(0, 1, asked, no_progress)
    monkeypatch.setattr(builders, "_phone_tables", lambda *_: pytest.fail("measured again"))
    for found in (first, builders.rendered_tables(0, 1, asked, no_progress)):
        assert found[Scenario.STEADY].before is None
        assert found[Scenario.STEADY].after.equals(made[Scenario.STEADY].after)
        assert found[Scenario.SEASON].before.equals(made[Scenario.SEASON].before)
