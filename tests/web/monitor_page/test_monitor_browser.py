"""The neighbourhood's page in Chromium: served by the monitor, and as files on another host."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect

from visionair_client.estimating.estimate import Estimate
from visionair_client.library.sight import Sight
from visionair_client.monitor.feeds import Tick
from visionair_client.monitor.history import SEEN, FrameRecord, History, Reading
from visionair_client.monitor.running import RunningMonitor
from visionair_client.monitor.settings import MonitorSettings
from visionair_model.errors import InputError
from visionair_model.estimator.scale import MAX_PM25

HOUR = timedelta(hours=1)


@pytest.fixture
def monitor(cleanup, private_home):
    """Makes one on the equator, at this solar hour, with three days of this air behind it."""

    def make(solar_hour=12, air=(20, 13, 30), anchor="labels", outcome=SEEN, sight=None, **options):
        now = datetime.now(UTC)
        lon = round((15 * (solar_hour - now.hour - now.minute / 60) + 180) % 360 - 180, 3)
        settings = MonitorSettings(lat=0.25, lon=lon, port=0, name="<School> roof", **options)
        made = cleanup.enter_context(closing(RunningMonitor(private_home, settings)))
        for ago in reversed(range(72)):
            time_s = (now - ago * HOUR).timestamp()
            made.monitor.history.add_readings(
                [Reading(time_s, "station", time_s - 3600, 17 + ago % 2)]
            )
            if 7 <= (solar_hour - ago) % 24 <= 17:
                made.monitor.history.add_frame(frame := FrameRecord(time_s, outcome, *air, anchor))
                made.monitor._camera.saw(frame, Estimate("frame"), now - ago * HOUR)
        made.monitor._camera.sight = sight
        made.follow([Tick(now)])
        return made

    return make


@pytest.mark.parametrize("width", [390, 1440])
def test_it_shows_the_air_what_to_do_and_the_history_and_has_no_control(monitor, visit, width):
    page = visit(monitor().link, width)
    expect(page.get_by_role("heading", level=1)).to_have_text("<School> roof")
    expect(page.locator(".headline")).to_have_text("ModerateUS EPA 2024: index 71")
    expect(page.locator(".reading")).to_contain_text("Likely 13 to 30")
    expect(page.locator(".advice")).to_contain_text("Carry on as usual outdoors.")
    expect(page.locator(".tile .value")).to_have_text(
        ["→ Steady", "20 µg/m³", "20 µg/m³", "17 µg/m³"]
    )
    expect(page.locator(".legend")).to_have_text(["90% intervalStation or sensorCamera"] * 3)
    expect(
        page.get_by_role("img", name="Last week: the camera’s estimates ran from 20")
    ).to_be_visible()
    expect(page.locator("main").locator("button, input, img")).to_have_count(0)
    expect(page.locator("main")).not_to_contain_text("0.25")


def test_it_claims_no_number_without_an_anchor_and_follows_the_camera(monitor, visit):
    made = monitor(air=(20, 4, 90), anchor=None, show_place=True)
    page = visit(made.link, 390)
    expect(page.locator(".headline")).to_have_text("PM2.5 between 4 and 90 µg/m³ (90% interval)")
    expect(page.locator(".supposing h3")).to_have_text(
        ["Most likely it is Moderate", "If it is really Unhealthy"]
    )
    expect(page.locator(".legend").first).to_have_text("90% intervalStation or sensor")
    expect(page.locator(".facts")).to_contain_text("0.25")
    made.follow([Tick(datetime.now(UTC), problem="rtsp://attic: it cannot be opened")])
    page.reload()
    expect(page.locator(".headline")).to_have_text("The camera sends no new pictures")
    assert "attic" not in httpx.get(f"{made.link}page.json", trust_env=False).text


def test_a_saturated_view_reads_at_least_and_its_charts_keep_their_scale(monitor, visit):
    page = visit(
        monitor(air=(300, 120, MAX_PM25), sight=Sight.of(80, 0.002, 0.5, is_blind=False)).link, 390
    )
    expect(page.locator(".headline")).to_contain_text("PM2.5 at least 120 µg/m³")
    expect(page.locator(".supposing h3").first).to_have_text("Most likely it is Hazardous")
    expect(page.locator(".tile .value").nth(1)).to_have_text("At least 120 µg/m³")
    expect(page.locator(".legend")).to_have_text(["90% intervalStation or sensorAt least"] * 3)
    tops = page.locator(".plot").evaluate_all("all => all.map((one) => one.layout.yaxis.range[1])")
    assert all(100 < top < 300 for top in tops)
    expect(page.locator(".facts")).to_contain_text("Weak view")
    expect(page.locator(".notice", has_text="This view is weak")).to_be_visible()


def test_a_blind_view_says_where_to_point_the_camera(monitor, visit):
    made = monitor(
        air=(0, 0, 0), outcome="no_distance", sight=Sight.of(400, 0.0005, 0.5, is_blind=True)
    )
    page = visit(made.link, 390)
    expect(page.locator(".headline")).to_have_text("This view cannot show the air")
    expect(page.locator(".air")).to_contain_text("Aim at dark hills")
    expect(page.locator(".air")).not_to_contain_text("µg/m³")
    expect(page.locator(".facts")).to_contain_text("Blind view")


def test_as_files_it_works_under_any_path_and_says_when_it_is_old(
    monitor, visit, cleanup, tmp_path
):
    monitor(solar_hour=22, static_site=tmp_path / "www/air")

    class Host(SimpleHTTPRequestHandler):
        later_s = 0

        def date_time_string(self, timestamp=None):
            return super().date_time_string(timestamp or time.time() + Host.later_s)

    handler = partial(Host, directory=tmp_path / "www")
    host = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=host.serve_forever, args=(0.05,), daemon=True).start()
    cleanup.callback(host.shutdown)
    page = visit(f"http://127.0.0.1:{host.server_port}/air/", 390)
    expect(page.locator(".headline")).to_contain_text("It is too dark")
    expect(page.locator(".last")).to_have_text("Last seen 5 hours ago: PM2.5 20 µg/m³ (13 to 30).")
    expect(page.locator(".legend li")).to_have_count(6)  # The readings would name the place.
    for link in page.locator("main a").all():
        assert httpx.get(link.evaluate("a => a.href"), trust_env=False).is_success
    assert json.loads((tmp_path / "www/air/api/now").read_text())["status"] == "night"
    page.clock.set_fixed_time(datetime.now(UTC) + 30 * HOUR)  # A reader's clock does not count.
    page.reload()
    expect(page.locator(".last")).to_contain_text("5 hours ago")
    Host.later_s = 3 * 3600
    page.reload()
    expect(page.locator(".headline")).to_have_text("This is not up to date")
    expect(page.locator(".last")).to_contain_text("8 hours ago")


def test_forgetting_reaches_the_files_of_a_stopped_monitor(monitor, cleanup, tmp_path, command):
    made = monitor(static_site=(site := tmp_path / "www"))
    made.monitor.settings.remember(tmp_path / "home")
    cleanup.close()
    assert json.loads((site / "api/now").read_text())["status"] == "stale"
    (site / "picture.jpg").write_bytes(b"the last frame")
    command("forget", "--all")
    left = [path.name for path in site.rglob("*") if path.is_file() and "static" not in path.parts]
    assert left == ["index.html"]


def test_it_is_not_live_while_answers_are_cut_short_or_hang_and_recovers(monitor, visit):
    page = visit(monitor().link, 390)
    page.evaluate(
        """() => {  // Time-outs run ten times as fast.
            const timeout = AbortSignal.timeout.bind(AbortSignal);
            AbortSignal.timeout = (ms) => timeout(ms / 10);
        }"""
    )
    for trouble in (lambda route: route.fulfill(body='{"now": {'), lambda route: None):
        expect(page.locator("#status")).to_have_text("Live")
        page.route("**/page.json", trouble)
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        expect(page.locator("#status")).to_have_text("Not up to date")
        expect(page.locator(".reading")).to_have_count(0)
        page.unroute_all(behavior="ignoreErrors")
    expect(page.locator("#status")).to_have_text("Live")


def test_a_damaged_history_is_named_and_gives_no_cut_off_table(monitor, private_home, capsys):
    made = monitor()
    file = private_home / "monitor.sqlite"
    file.write_bytes(file.read_bytes()[:4096].ljust(file.stat().st_size, b"\x07"))
    answer = httpx.get(f"{made.link}estimates.csv", trust_env=False)
    assert (answer.status_code, "history cannot be read" in answer.text) == (503, True)
    assert "monitor.sqlite: is damaged" in capsys.readouterr().err
    made.take(Tick(datetime.now(UTC)))
    assert httpx.get(f"{made.link}api/now", trust_env=False).json()["status"] == "stale"
    with pytest.raises(InputError, match="is damaged"):
        History(private_home)


def test_it_works_in_a_folder_of_a_real_reverse_proxy(
    monitor, visit, cleanup, tmp_path, eventually
):
    if not (nginx := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no nginx")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {tmp_path};" for kind in kinds)
    (settings := tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} http {{ access_log off; "
        f"{scratch} server {{ listen 127.0.0.1:{port}; location /air/ {{ "
        f"proxy_pass {monitor(public=True).link}; proxy_set_header Host air.example.org; }} }} }}"
    )
    proxy = cleanup.enter_context(subprocess.Popen([nginx, "-e", "stderr", "-c", settings]))
    cleanup.callback(proxy.terminate)
    eventually((tmp_path / "pid").exists)
    page = visit(f"http://127.0.0.1:{port}/air/", 390)
    expect(page.locator(".reading")).to_contain_text("Likely 13 to 30")
    expect(page.locator(".legend")).to_have_text(["90% intervalCamera"] * 3)
    for link in page.locator("main a").all():
        assert httpx.get(link.evaluate("a => a.href"), trust_env=False).is_success


@pytest.mark.parametrize(("public", "status"), [(False, 403), (True, 200)])
def test_only_a_public_page_answers_through_a_proxy(monitor, public, status):
    link, proxied = monitor(public=public).link, {"Host": "air.example.org"}
    assert httpx.get(f"{link}api/now", headers=proxied, trust_env=False).status_code == status
    assert httpx.post(f"{link}api/now", trust_env=False).status_code == 405


def test_the_demo_plays_by_itself_and_is_marked_synthetic(launch, visit, private_home):
    _, link = launch("monitor", "--demo")
    page = visit(link)
    expect(page.locator("main > .stack").first).to_contain_text("Synthetic")
    expect(page.locator("img.view")).to_have_js_property("complete", True)
    first = page.locator(".facts").inner_text()
    expect(page.locator(".facts")).not_to_have_text(first, use_inner_text=True)
    page.complaints[:] = [one for one in page.complaints if "503" not in one]  # while it started
    page.close()
    assert not private_home.exists()
