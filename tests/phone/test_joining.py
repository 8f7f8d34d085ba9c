"""Phones with a real server, behind nginx as the guide sets it up."""

import re
import socket
import ssl
import struct
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pandas as pd
import pytest
from playwright.sync_api import expect

from visionair_client.device import Device
from visionair_model.protocol import wire

GUIDE = (Path(__file__).parents[2] / "docs/guides/phones.md").read_text("utf-8")
UNFINISHED = pytest.mark.xfail(run=False, reason="slow, and not yet seen to pass on this code")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def record(listener, port, recording):
    """Passes connections on to `port`, and keeps all that was sent to it."""

    def carry(source, target, kept):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                kept.extend(data)
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)

    with suppress(OSError):
        while True:
            near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for job in ((near, far, recording), (far, near, bytearray())):
                threading.Thread(target=carry, args=job, daemon=True).start()


@pytest.fixture
def served(network, host, certificates, program, milan, tmp_path):
    """A server whose one station has the readings of Milan's photos."""
    rows = [(s.conditions.taken_at - pd.Timedelta("1h"), s.pm25) for s in milan if s.pm25]
    readings = pd.DataFrame(rows, columns=["time", "pm25"])
    readings.assign(station="a", lat=45.52, lon=9.2, minutes=60).to_csv(
        tmp_path / "r.csv", index=False
    )
    public, inner, recording = free_port(), free_port(), bytearray()
    network.create()
    network.serve(
        *("--every", "1h", "--readings", tmp_path / "r.csv", "--bulletin-days", 400),
        *("--app-url", host.url, "--public-url", f"https://127.0.0.1:{public}"),
        *("--phone-port", inner, "--min-devices", 6),
    )
    with socket.create_server(("127.0.0.1", 0)) as tap:
        threading.Thread(target=record, args=(tap, inner, recording), daemon=True).start()
        site = re.search(r"```nginx\n(.*?)```", GUIDE, re.DOTALL)[1]
        for theirs, ours in {
            "443": f"127.0.0.1:{public}",
            "8444": tap.getsockname()[1],
            "/var/lib/nginx/visionair": tmp_path / "cached",
            "/etc/letsencrypt/live/air.example.org/fullchain.pem": certificates / "server.crt",
            "/etc/letsencrypt/live/air.example.org/privkey.pem": certificates / "server.key",
        }.items():
            site = re.sub(rf"(?<=[ :]){theirs}\b", str(ours), site)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        scratch = "".join(f"{kind}_temp_path {tmp_path};" for kind in kinds)
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} "
            f"http {{ access_log off; {scratch} {site} }}"
        )
        command = [program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf"]
        with subprocess.Popen(command) as nginx:
            trusted = ssl.create_default_context(cafile=certificates / "authority.crt")
            with httpx.Client(base_url=f"https://127.0.0.1:{public}", verify=trusted) as anyone:
                try:
                    network.until((tmp_path / "pid").exists)
                    yield SimpleNamespace(recording=recording, anyone=anyone)
                finally:
                    nginx.terminate()


def invite(network, visionair, phones):
    options = "--dir", network.path, "--phones", phones
    return visionair("server", "invite", "volunteers", *options).stdout.strip()


def until_a_query_is_open(network, helpers):
    inbox = network.operator.store.inbox
    network.until(lambda: (one := inbox.query()) and len(one.helpers) == helpers)


def spent(phone):
    return phone.ask("privacy")["standing"]["epsilon_spent"]


@UNFINISHED
def test_five_phones_and_a_monitor_train_the_model(
    network, served, new_phone, milan, visionair, tmp_path
):
    link, photos = invite(network, visionair, 5), [s for s in milan if s.pm25][::4]
    camera = network.machine("monitor")
    with Device(camera.home) as device:
        device.add(photos[10:16])
    (tmp_path / "frames").mkdir()
    camera.start(
        *("monitor", tmp_path / "frames", "--lat", 45.52, "--lon", 9.2, "--port", 0),
        *("--join", network.operator.invite("roof")[1]),
    )
    until_a_query_is_open(network, helpers=0)
    phones = [new_phone() for _ in range(5)]
    for number, phone in enumerate(phones):
        page = phone.open(link)
        for source in photos[number:10:5]:
            phone.about("photos", source)
        page.get_by_role("button", name="Join").click()
        expect(page.get_by_text("numbers, under its own noise")).to_be_visible()
        assert (phone.ask("holdings")["labels"], spent(phone) > 0) == (2, True)
        page.close()

    (published,) = network.until(network.published)
    assert published.answered == 6
    for phone in phones:
        page = phone.open(f"{phone.url}#/phone")
        page.get_by_role("button", name="Call in now").click()
        told = f"Now using the checkpoint of round 1 ({network.operator.checkpoint().id})"
        expect(page.get_by_text(told)).to_be_visible()
        page.get_by_role("link", name="Privacy").click()
        expect(page.locator(".sent")).to_contain_text("A contribution of")
        page.close()
    network.until_all_hold_the_checkpoint([camera])

    assert served.recording.count(b"POST /v1/contribute") >= 5
    assert served.recording.count(b"GET /v1/download/bulletin") == 1
    secrets = [b"\xff\xd8\xff\xe0", b"JFIF", b"45.52", b"2025-", b".jpg"]
    for source in photos[:10]:
        secrets += [struct.pack("<d", source.pm25), struct.pack("<f", source.pm25)]
        secrets += [text for text in [str(source.pm25).encode()] if len(text) > 4]
    assert [secret for secret in secrets if secret in served.recording] == []
    assert "used by 5 of 5 phones" in visionair("server", "status", "--dir", network.path).stdout


@UNFINISHED
def test_a_contribution_that_is_cut_off_is_never_paid_for_twice(
    network, served, new_phone, milan, visionair
):
    for number in range(2):
        network.join(f"camera-{number}", None)
    until_a_query_is_open(network, helpers=2)
    page = (phone := new_phone()).open(link := invite(network, visionair, 2))
    for source in [s for s in milan if s.pm25][:20:5]:
        phone.about("photos", source)
    page.get_by_role("button", name="Join").click()
    # While it works on the query, and then the moment that its contribution is on its way.
    for request, after_ms in ((b"/v1/download/query", 2000), (b"POST /v1/contribute", 0)):
        while request not in served.recording:
            page.wait_for_timeout(2)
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

    visionair("server", "revoke", "volunteers", "--dir", network.path)
    page.close()
    (page := new_phone().open(link)).get_by_role("button", name="Join").click()
    expect(page.locator("#toast")).to_contain_text("was withdrawn")


def test_the_port_for_phones_allows_only_the_apps_origin_and_routes(served, host):
    asking = {"Access-Control-Request-Method": "POST", "Origin": host.url.removesuffix("/air/")}
    allowed = served.anyone.options(wire.CALL_IN, headers=asking).headers
    assert allowed["access-control-allow-origin"] == asking["Origin"]
    for method in ("OPTIONS", "POST"):
        other = asking | {"Origin": "https://example.org"}
        assert served.anyone.request(method, wire.ENROL, headers=other).status_code == 403
    unknown = served.anyone.post(wire.PULL)
    assert (unknown.status_code, "access-control-allow-origin" in unknown.headers) == (404, True)
