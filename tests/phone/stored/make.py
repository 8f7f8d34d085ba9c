"""Writes what today's app keeps in a browser: `pytest -n0 tests/phone/stored/make.py`.

Raise STORAGE_VERSION in the app's `worker.js` first. Never change the file of a released version.
"""

import io
import json
import lzma
import re
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect


def small(shot):
    (picture := Image.open(io.BytesIO(shot))).thumbnail((320, 320))
    picture.save(content := io.BytesIO(), "JPEG", quality=90)
    return content.getvalue()


def test_write_the_storage(network, serve_phones, invite, new_phone, built, shots):
    version = re.search(r"STORAGE_VERSION = (\d+)", (built / "worker.js").read_text("utf-8"))[1]
    serve_phones()
    network.until(network.operator.store.inbox.query)
    page = (phone := new_phone()).open(invite(1))
    for day in (1, 2, 3):
        when = f"2025-06-0{day}T12:00Z"
        phone.ask("photos", "POST", small(shots[day]), pm25=10 * day, taken_at=when)
    phone.ask("place", "PUT", json={"lat": 45.5, "lon": 9.25})
    phone.ask("network/choices", "PUT", json={"max_km": 2, "adds_own_noise": True})
    page.get_by_role("button", name="Join").click()
    expect(page.get_by_text("Sent a contribution")).to_be_visible()
    standing = phone.ask("privacy")["standing"]

    (origin,) = phone.profile.storage_state(indexed_db=True)["origins"]
    stored = {"origin": origin | {"origin": ""}, "epsilon_spent": standing["epsilon_spent"]}
    with lzma.open(Path(__file__).with_name(f"v{version}.json.xz"), "xt") as file:
        json.dump(stored, file)
