"""Phones with a real server, behind nginx as the guide sets it up."""

import re
import struct

import pandas as pd
from playwright.sync_api import expect

from visionair_client.device import Device
from visionair_model.protocol import wire


def until_a_query_is_open(network, helpers):
    inbox = network.operator.store.inbox
    network.until(lambda: (one := inbox.query()) and len(one.helpers) == helpers)


def spent(phone):
    return phone.ask("privacy")["standing"]["epsilon_spent"]


def test_two_phones_and_a_monitor_train_the_model(
    network, serve_phones, invite, new_phone, milan, command, tmp_path
):
    rows = [(s.conditions.taken_at - pd.Timedelta("1h"), s.pm25) for s in milan if s.pm25]
    readings = pd.DataFrame(rows, columns=["time", "pm25"])
    readings = readings.assign(station="a", lat=45.52, lon=9.2, minutes=60)
    readings.to_csv(path := tmp_path / "readings.csv", index=False)
    served = serve_phones("--readings", path, "--bulletin-days", 400, "--min-devices", 3)
    link, photos = invite(2), [s for s in milan if s.pm25][::4]
    camera = network.machine("monitor")
    with Device(camera.home) as device:
        device.add(photos[10:16])
    (tmp_path / "frames").mkdir()
    camera.start(
        *("monitor", tmp_path / "frames", "--lat", 45.52, "--lon", 9.2, "--port", 0),
        *("--join", network.operator.invite("roof")[1]),
    )
    until_a_query_is_open(network, helpers=0)
    phones = [new_phone() for _ in range(2)]
    for number, phone in enumerate(phones):
        page = phone.open(link)
        for source in photos[number:4:2]:
            phone.about("photos", source)
        page.get_by_role("button", name="Join").click()
        expect(page.get_by_text("numbers, under its own noise")).to_be_visible()
        assert (phone.ask("holdings")["labels"], spent(phone) > 0) == (2, True)
    # The one is opened again after the round, and the other stays open.
    phones[0].page.close()

    (published,) = network.until(network.published)
    assert published.answered == 3
    for page in (phones[0].open(f"{phone.url}#/phone"), phones[1].page):
        page.get_by_role("button", name="Call in now").click()
        told = f"Now using the checkpoint of round 1 ({network.operator.checkpoint().id})"
        expect(page.get_by_text(told)).to_be_visible()
        page.get_by_role("link", name="Privacy").click()
        expect(page.locator(".sent")).to_contain_text("A contribution of")
        page.close()
    network.until_all_hold_the_checkpoint([camera])

    assert served.recording.count(b"POST /v1/contribute") >= 2
    assert served.recording.count(b"GET /v1/download/bulletin") == 1
    secrets = [b"\xff\xd8\xff\xe0", b"JFIF", b"45.52", b"2025-", b".jpg"]
    for source in photos[:4]:
        secrets += [struct.pack("<d", source.pm25), struct.pack("<f", source.pm25)]
        secrets += [text for text in [str(source.pm25).encode()] if len(text) > 4]
    assert [secret for secret in secrets if secret in served.recording] == []
    assert "used by 2 of 2 phones" in command("server", "status", "--dir", network.path).stdout


def test_a_contribution_that_is_cut_off_is_never_paid_for_twice(
    network, serve_phones, invite, new_phone, shots, command
):
    served = serve_phones("--min-devices", 6)
    for number in range(2):
        network.join(f"camera-{number}", None)
    until_a_query_is_open(network, helpers=2)
    page = (phone := new_phone()).open(link := invite(2))
    for day in (1, 2):
        phone.ask("photos", "POST", shots[day], pm25=20 * day, taken_at=f"2025-06-0{day}T12:00Z")
    page.get_by_role("button", name="Join").click()
    # While it works on the query, and then the moment that its contribution is on its way.
    for request, after_ms in ((b"/v1/download/query", 2000), (b"POST /v1/contribute", 0)):
        network.until(lambda request=request: request in served.recording)
        page.wait_for_timeout(after_ms)
        page.close()
        page = phone.open(f"{phone.url}#/phone")
    assert (cost := spent(phone)) > 0
    phone.ask("network/call-in", "POST")

    inbox = network.operator.store.inbox
    ((sender, numbers),) = inbox.uploads()
    assert (sender is not None, spent(phone)) == (True, cost)
    sent = set(
        re.findall(re.escape(inbox.query().digest) + b".{37}", bytes(served.recording), re.DOTALL)
    )
    assert {bytes(one[32:]) for one in sent} == {b"\1\0\0\0" + sender}
    (entry,) = (one for one in phone.ask("privacy")["sent"] if one["route"] == wire.CONTRIBUTE)
    assert entry["size"] == 36 + len(numbers)

    command("server", "revoke", "volunteers", "--dir", network.path)
    page.close()
    (page := new_phone().open(link)).get_by_role("button", name="Join").click()
    expect(page.locator("#toast")).to_contain_text("was withdrawn")


def test_the_port_for_phones_allows_only_the_apps_origin_and_routes(serve_phones, host):
    served = serve_phones()
    asking = {"Access-Control-Request-Method": "POST", "Origin": host.url.removesuffix("/air/")}
    allowed = served.anyone.options(wire.CALL_IN, headers=asking).headers
    assert allowed["access-control-allow-origin"] == asking["Origin"]
    for method in ("OPTIONS", "POST"):
        other = asking | {"Origin": "https://example.org"}
        assert served.anyone.request(method, wire.ENROL, headers=other).status_code == 403
    unknown = served.anyone.post(wire.PULL)
    assert (unknown.status_code, "access-control-allow-origin" in unknown.headers) == (404, True)
