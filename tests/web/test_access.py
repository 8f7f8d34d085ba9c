import json
import re
import signal
import socket
import ssl
import tracemalloc
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from visionair.cli.pages import leading_to
from visionair_server.deployment.certificates import create_certificates
from visionair_web.access import Access
from visionair_web.lan import home_address

PLACE = {"lat": 45.5, "lon": 9.2}


def test_only_this_computers_names_are_answered(device, board):
    for client in (device, board):
        for host in ("localhost:1234", "127.0.0.1", "[::1]:80", "LOCALHOST"):
            assert client.get("/health", headers={"Host": host}).json() == {"status": "ok"}
        for host in (
            "other.test",
            "127.0.0.1.other.test",
            "localhost@other.test",
            "[::1",
            "10.0.0.2",
        ):
            assert client.get("/health", headers={"Host": host}).status_code == 403


def test_other_pages_can_neither_read_nor_write(device, private_home):
    own = str(device.base_url).rstrip("/")
    for headers in (
        {"Origin": "https://other.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ):
        assert device.get("/api/setup", headers=headers).status_code == 403
        assert device.put("/api/place", json=PLACE, headers=headers).status_code == 403
    assert not private_home.exists()
    assert device.put("/api/place", json=PLACE, headers={"Origin": own}).status_code == 204


def test_a_link_from_elsewhere_opens_the_page_but_a_frame_does_not(board):
    foreign = {"Sec-Fetch-Site": "cross-site"}
    linked = board.get("/", headers=foreign | {"Sec-Fetch-Dest": "document"})
    assert linked.status_code == 200
    assert "script-src 'self';" in linked.headers["Content-Security-Policy"]
    assert board.get("/", headers=foreign | {"Sec-Fetch-Dest": "iframe"}).status_code == 403


def test_an_oversized_upload_is_refused_before_it_is_sent(device):
    with socket.create_connection(("127.0.0.1", device.base_url.port), timeout=60) as connection:
        connection.sendall(
            b"POST /api/estimate HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000001\r\n"
            b"Authorization: %b\r\n\r\n" % device.headers["Authorization"].encode()
        )
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")
    assert device.post("/api/estimate", content=iter([b"of no stated length"])).status_code == 411


def test_no_other_address_is_served_without_tls():
    for host in ("0.0.0.0", "::", "", "192.168.1.5", "example.test"):
        with pytest.raises(ValueError, match="token and TLS"):
            Access(host, token="a token")


def test_the_home_network_is_preferred_and_a_public_address_never_chosen():
    unfit = [("lo", "127.0.0.1"), ("docker0", "172.17.0.1"), ("eth1", "203.0.113.9")]
    unfit += [("VirtualBox Host-Only Adapter", "192.168.56.1")]
    assert home_address(unfit) is None
    assert home_address([*unfit, ("eth0", "10.1.1.4"), ("wlan0", "192.168.1.7")]) == "192.168.1.7"


def test_lan_mode_needs_its_token_and_prints_a_code_that_scans(launch, private_home):
    import cv2
    import numpy as np

    process, link = launch("app", "--lan", "--host", "127.0.0.1")
    parts = urlsplit(link)
    token = parts.query.removeprefix("token=")
    (folder,) = (private_home / "certificates").iterdir()
    trust = ssl.create_default_context(cafile=folder / "authority.crt")
    with httpx.Client(base_url=f"https://{parts.netloc}", verify=trust, trust_env=False) as client:
        assert client.get("/api/setup").status_code == 401
        bearer = {"Authorization": f"Bearer {token}"}
        assert client.get("/api/setup", headers=bearer).json()["over_network"]
        assert client.get("/", headers=bearer | {"Host": "other.test"}).status_code == 403
    assert (folder / "server.key").stat().st_mode & 0o077 == 0

    process.send_signal(signal.SIGINT)
    said = process.communicate(timeout=60)[1]
    assert process.returncode == 0
    assert token not in said
    rows = [
        row for row in re.sub(r"\x1b\[[\d;]*m", "", said).splitlines() if "█" in row or "▀" in row
    ]
    lit = [[cell in half for cell in row] for row in rows for half in ("█▀", "█▄")]
    picture = np.kron(np.pad(lit[:-1], 4, constant_values=True), np.full((8, 8), 255, np.uint8))
    # OpenCV's plain detector misses about one sound code in fifty.
    assert cv2.QRCodeDetectorAruco().detectAndDecode(picture)[0] == link


def test_the_dashboard_takes_its_own_certificate_token_and_readings(launch, tmp_path, monkeypatch):
    create_certificates(tmp_path, "air.test")
    monkeypatch.setenv("VISIONAIR_TOKEN", token := "a token+with&odd=characters")
    files = ("--certificate", tmp_path / "server.crt", "--key", tmp_path / "server.key")
    (readings := tmp_path / "readings.csv").write_text(
        "lat,lon,time,pm25\n45,9,2025-01-13T09:00Z,8"
    )
    _, link = launch("dashboard", tmp_path, *files, "--readings", readings)
    with httpx.Client(verify=False, trust_env=False) as client:
        metrics = f"https://{urlsplit(link).netloc}/metrics"
        assert client.get(metrics).status_code == 401
        headers = {"Authorization": f"Bearer {token}", "Host": "air.test"}
        assert client.get(metrics, headers=headers).status_code == 200
        assert client.get(link).status_code == 200
        assert client.get(metrics.replace("metrics", "api/city"), headers=headers).json()[
            "readings"
        ]


def test_mistakes_on_the_command_line_get_one_line(command, board, tmp_path):
    assert "not a folder" in command("dashboard", tmp_path / "typo", status=1).stderr
    assert "in use" in command("dashboard", "--port", board.base_url.port, status=1).stderr
    (junk := tmp_path / "junk.pem").write_text("junk")
    refused = command("dashboard", "--certificate", junk, "--key", junk, status=1)
    assert "not a PEM certificate" in refused.stderr


@pytest.mark.parametrize("command", ["app", "dashboard"])
def test_on_loopback_every_route_but_health_needs_the_printed_token(launch, command, tmp_path):
    _, link = launch(command, *[tmp_path] * (command == "dashboard"))
    address, token = link.split("?token=")
    with httpx.Client(base_url=address, trust_env=False) as client:
        assert client.get("/health").json() == {"status": "ok"}
        assert token not in client.get("/").text
        assert not client.get(link).cookies
        paths = client.get("/openapi.json").json()["paths"]
        routes = [(method, path) for path in paths.keys() - {"/health"} for method in paths[path]]
        assert len(routes) > 10
        for method, path in routes:
            for headers in ({}, {"Authorization": f"Bearer {token[:-1]}"}):
                assert client.request(method, path, headers=headers).status_code == 401, path
        route = "/api/setup" if command == "app" else "/metrics"
        assert client.get(route, headers={"Authorization": f"Bearer {token}"}).status_code == 200


def test_a_browser_is_opened_by_a_private_file_and_keeps_the_token_from_other_ports(
    launch, visit, board, tmp_path, monkeypatch
):
    monkeypatch.setenv("VISIONAIR_SCALE", "india")
    _, link = launch("app")
    address, token = link.split("?token=")
    page = visit(address)
    expect(page.get_by_text("Open the link that VisionAir printed")).to_be_visible()

    with monkeypatch.context() as patch:
        patch.setenv("HOME", str(tmp_path))
        with leading_to(link) as file:
            assert (token in str(file), file.parent.stat().st_mode & 0o077) == (False, 0)
            page.goto(file.as_uri())
            expect(page.get_by_role("button", name="Choose a photo")).to_be_visible()
    assert (page.url, file.exists()) == (address, False)
    chosen = """async () => (await import("/static/tabs0/scale.js"))
        .chosenScale(await (await import("/static/web/api.js")).api("setup"))"""
    assert page.evaluate(chosen) == "india"

    page.goto(f"{address}docs")
    page.get_by_text("/api/setup").click()
    for button in ("Try it out", "Execute"):
        page.get_by_role("button", name=button).click()
    expect(page.locator(".live-responses-table")).to_contain_text("max_upload_bytes")

    with page.expect_request(str(board.base_url)) as other_port:
        page.goto(str(board.base_url))
    assert token not in str(other_port.value.all_headers())
    assert page.evaluate("localStorage.length") == 0
    page.close()
    page.complaints[:] = [one for one in page.complaints if not re.search("401|outside", one)]


def test_a_long_list_of_ids_takes_little_memory_and_a_longer_one_is_refused(device):
    def body(name, items):
        return json.dumps({name: items}, separators=",:")

    def post(path, content):
        return device.post(path, content=content, headers={"Content-Type": "application/json"})

    ids, views = body("ids", [0] * 499_000), body("views", [None] * 50_000)
    post("/api/forget", body("ids", []))
    tracemalloc.start()
    try:
        for path in ("/api/forget", "/api/trust"):
            assert post(path, ids).status_code == 422
        assert post("/api/forget", views).json() == {"photos": 0}
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()
    for path in ("/api/forget", "/api/estimate"):
        assert "limited to 1 MB" in post(path, body("ids", [0] * 501_000)).json()["detail"]
