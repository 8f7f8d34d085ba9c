"""What each version of the app kept in a browser opens whole. `stored/make.py` wrote the files."""

import json
import lzma
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import visionair_phone

STORED = sorted(Path(__file__).with_name("stored").glob("v*.json.xz"))
# The app keeps each file as one record, under its path.
SWAP_VERSION = """async (version) => {
    const done = (request) => new Promise((ok) => (request.onsuccess = () => ok(request.result)));
    const database = await done(indexedDB.open("/visionair-air-"));
    const files = database.transaction("FILE_DATA", "readwrite").objectStore("FILE_DATA");
    const path = "/visionair-air-/storage-version";
    const file = await done(files.get(path));
    await done(files.put({ ...file, contents: new TextEncoder().encode(version) }, path));
    await new Promise((ok) => (files.transaction.oncomplete = ok));
    database.close();
    return new TextDecoder().decode(file.contents);
}"""


@pytest.fixture
def phone_with(new_phone, host):
    def restored(path):
        stored = json.loads(lzma.decompress(path.read_bytes()))
        origin = stored["origin"] | {"origin": host.url.removesuffix("/air/")}
        return new_phone(storage_state={"cookies": [], "origins": [origin]}), stored

    return restored


def test_every_version_has_a_file():
    worker = Path(visionair_phone.__file__).with_name("app") / "worker.js"
    latest = int(re.search(r"STORAGE_VERSION = (\d+)", worker.read_text("utf-8"))[1])
    assert {path.name for path in STORED} == {f"v{n}.json.xz" for n in range(1, latest + 1)}


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_it_opens_whole(phone_with, shots, path):
    phone, stored = phone_with(path)
    phone.open()
    (view,) = phone.ask("views")
    assert sorted(photo["label"] for photo in view["photos"]) == [10, 20, 30]
    assert phone.ask("estimate", "POST", shots[4])["measurement"]["view"] != "unknown"
    assert phone.ask("setup")["place"] == {"lat": 45.5, "lon": 9.25, "typical_pm25": None}
    network, privacy = phone.ask("network"), phone.ask("privacy")
    assert [network[name] for name in ("name", "max_km", "adds_own_noise")] == [
        *("volunteers-1", 2, True)
    ]
    assert privacy["standing"]["epsilon_spent"] == pytest.approx(stored["epsilon_spent"])
    assert stored["epsilon_spent"] > 0
    assert any(sent["route"] == "/v1/contribute" for sent in privacy["sent"])


def test_the_storage_of_a_newer_app_is_refused_and_left_as_it_is(phone_with):
    phone, _ = phone_with(STORED[0])
    page = phone.tab(f"{phone.url}manifest.json")
    assert page.evaluate(SWAP_VERSION, "99") == "1"
    page.goto(phone.url)
    expect(page.locator("main")).to_contain_text("a newer version of the app stored")
    assert page.evaluate(SWAP_VERSION, "1") == "99"
