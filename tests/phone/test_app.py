"""The app as a volunteer meets it, in Chromium at a phone's size."""

import hashlib
import io
import re
import sqlite3
import zipfile
from contextlib import closing
from urllib.parse import urlsplit

from PIL import Image
from playwright.sync_api import expect

from visionair_client.device import LIBRARY_FILE, Device
from visionair_client.features.observation import encoded
from visionair_data.photos.photo import read_photo
from visionair_data.photos.source import Source


def keep(phone, photo, reading):
    phone.choose(photo, f"photo-{reading}.jpg")
    phone.page.get_by_label("Sensor reading").fill(str(reading))
    phone.page.get_by_role("button", name="Keep photo").click()


def kept(phone, photo, reading):
    keep(phone, photo, reading)
    expect(phone.page.get_by_text(f"Kept, with a reading of {reading}")).to_be_visible()


def labels(phone):
    return sorted(photo["label"] for view in phone.ask("views") for photo in view["photos"])


def test_it_works_with_its_host_gone_and_its_library_moves_by_a_backup(
    new_phone, host, shots, tmp_path
):
    phone, other = new_phone(), new_phone()
    for one in (phone, other):
        one.install()
    host.stop()

    page = phone.open()
    expect(page.locator(".promise")).to_contain_text("could read your photos")
    for number in range(3):
        kept(phone, shots[number], 20 + number)
    page.get_by_role("link", name="History", exact=True).click()
    expect(page.locator(".plot svg").first).to_be_visible()
    page.locator(".gallery").first.scroll_into_view_if_needed()
    expect(page.locator(".gallery img[src]")).to_have_count(3)

    page.get_by_role("link", name="Estimate", exact=True).click()
    page.get_by_role("button", name="Same view again").click()
    outline = page.get_by_alt_text("The outline of view")
    expect(outline).not_to_have_js_property("naturalWidth", 0)
    expect(page.locator("video")).not_to_have_js_property("videoWidth", 0)
    page.get_by_role("button", name="Take the photo").click()
    expect(page.get_by_text("camera.jpg")).to_be_visible()

    page.get_by_role("link", name="This phone", exact=True).click()
    with page.expect_download() as saved:
        page.get_by_role("button", name="Export").click()
    with zipfile.ZipFile(saved.value.path()) as archive:
        archive.extractall(tmp_path / "unpacked")
    with Device(tmp_path / "unpacked") as device:
        assert next(device.estimate([Source(shots[3], "photo.jpg")])).view != "unknown"
    with closing(sqlite3.connect(tmp_path / "unpacked" / LIBRARY_FILE)) as library:
        pictures = {content for (content,) in library.execute("SELECT content FROM pictures")}
    assert pictures == {encoded(read_photo(shot).pixels) for shot in shots[:3]}
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.close()

    page = other.open(f"{host.url}#/phone")
    for content, told in (
        (saved.value.path().read_bytes()[:-99], "not a backup"),
        (saved.value.path().read_bytes(), "Imported 3 photos"),
    ):
        file = {"name": "backup.zip", "mimeType": "", "buffer": content}
        page.locator("input[type=file]").set_input_files(file)
        expect(page.locator("#toast")).to_contain_text(told)
    assert labels(other) == [20, 21, 22]
    assert phone.hosts | other.hosts <= {urlsplit(host.url).netloc, ""}


def test_a_second_tab_waits_and_an_update_keeps_the_library(new_phone, host, shots):
    page = (phone := new_phone()).open()
    kept(phone, shots[0], 30)
    second = phone.tab()
    expect(second.get_by_text("open in another tab")).to_be_visible()

    script, worker = host.folder / "static/tabs0/estimate.js", host.folder / "service-worker.js"
    old, new = script.read_bytes(), script.read_bytes().replace(b"How is the air?", b"Updated")
    script.write_bytes(new)
    listed = worker.read_text().replace(*(hashlib.sha256(one).hexdigest() for one in (old, new)))
    worker.write_text(re.sub('VERSION = "', 'VERSION = "next', listed))
    host.asked.clear()
    page.evaluate("async () => { await (await navigator.serviceWorker.ready).update(); }")
    page.evaluate("async () => { window.registration = await navigator.serviceWorker.ready; }")
    page.wait_for_function("() => registration.waiting", polling=100)
    page.close()
    expect(second.locator("h1")).to_have_text("How is the air?")
    second.close()

    # The browser changes over a moment after the last tab has gone.
    headings = (phone.open().inner_text("h1") == "Updated" or phone.page.close() for _ in range(3))
    assert any(headings)
    assert labels(phone) == [30]
    assert {path.rpartition("/")[2] for path in host.asked} == {"service-worker.js", "estimate.js"}


def test_closing_the_tab_during_a_keep_loses_nothing_that_was_confirmed(new_phone, shots):
    phone, confirmed = new_phone(), [10]
    phone.open()
    kept(phone, shots[0], 10)
    for number, after_ms in enumerate((300, 1000), 1):
        keep(phone, shots[number], 10 + number)
        phone.page.wait_for_timeout(after_ms)
        confirmed += [10 + number] * phone.page.get_by_text("Kept, with a reading").count()
        phone.page.close()
        phone.open()
        assert set(confirmed) <= set(labels(phone)) <= set(range(10, 11 + number))


def test_a_file_that_the_browser_cannot_read_is_named_as_such(new_phone, shots):
    (phone := new_phone()).open()
    Image.open(io.BytesIO(shots[0])).save(heic := io.BytesIO(), "HEIF")
    half = shots[0][: len(shots[0]) * 2 // 3]
    for content in (heic.getvalue(), half, half + b"\xff\xd9", b"no photo"):
        assert "cannot read" in phone.ask("estimate", "POST", content)["refused"]["reason"]


def test_the_command_says_what_it_needs_and_spares_other_files(command, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    said = command("phone", "--out", tmp_path / "app", status=1).stderr
    assert said.startswith("error: building the phone app needs Node.js")
    (tmp_path / "mine.txt").touch()
    assert "other files" in command("phone", "--out", tmp_path, status=1).stderr
