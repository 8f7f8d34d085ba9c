"""The neighbourhood's page in Chromium: served by the monitor, and as files on another host."""

import json
import threading
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect

from visionair_client.library.sight import Sight
from visionair_client.monitor.feeds import Tick
from visionair_client.monitor.history import SEEN, FrameRecord, Reading
from visionair_client.monitor.log import Log
from visionair_client.monitor.monitor import Place
from visionair_client.monitor.running import Setup, running
from visionair_client.monitor.settings import Settings
from visionair_model.estimator.scale import MAX_PM25

HOUR = timedelta(hours=1)


@pytest.fixture
def monitor(cleanup, private_home):
    """Makes one on the equator, at this solar hour, with three days of this air behind it."""

    def make(solar_hour=12, air=(20, 13, 30), anchor="labels", outcome=SEEN, sight=None, **options):
        now = datetime.now(UTC)
        lon = round((15 * (solar_hour - now.hour - now.minute / 60) + 180) % 360 - 180, 3)
        settings, place = Settings(port=0, name="<School> roof", **options), Place(0.25, lon)
        made = cleanup.enter_context(running(Setup(private_home, settings, place), Log(print, UTC)))
        for ago in range(72):
            time_s = (now - ago * HOUR).timestamp()
            made.monitor.history.add_readings([Reading(time_s, "station", time_s - 3600, 17)])
            if 7 <= (solar_hour - ago) % 24 <= 17:
                made.monitor.history.add_frame(FrameRecord(time_s, outcome, *air, anchor))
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
    expect(page.locator(".supposing h3")).to_have_text(["If it is Unhealthy", "If it is Good"])
    expect(page.locator(".legend").first).to_have_text("90% intervalStation or sensor")
    expect(page.locator(".facts")).to_contain_text("0.25")
    made.follow([Tick(datetime.now(UTC) + 2 * HOUR, problem="rtsp://attic: it cannot be opened")])
    page.reload()
    expect(page.locator(".headline")).to_have_text("The camera sends no pictures")
    assert "attic" not in httpx.get(f"{made.link}page.json", trust_env=False).text


def test_a_saturated_view_reads_at_least_and_its_charts_keep_their_scale(monitor, visit):
    page = visit(
        monitor(air=(300, 120, MAX_PM25), sight=Sight.of(80, 0.002, 0.5, is_blind=False)).link, 390
    )
    expect(page.locator(".headline")).to_contain_text("PM2.5 at least 120 µg/m³")
    expect(page.locator(".supposing h3").first).to_have_text("If it is Hazardous")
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
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "www")
    host = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=host.serve_forever, args=(0.05,), daemon=True).start()
    cleanup.callback(host.shutdown)
    page = visit(f"http://127.0.0.1:{host.server_port}/air/", 390)
    expect(page.locator(".headline")).to_contain_text("It is too dark")
    expect(page.locator(".last")).to_have_text("Last seen 5 hours ago: PM2.5 20 µg/m³ (13 to 30).")
    expect(page.locator(".legend li")).to_have_count(9)
    for link in page.locator("main a").all():
        assert httpx.get(link.evaluate("a => a.href"), trust_env=False).is_success
    assert json.loads((tmp_path / "www/air/api/now").read_text())["status"] == "night"
    page.clock.set_fixed_time(datetime.now(UTC) + 3 * HOUR)
    page.reload()
    expect(page.locator(".headline")).to_have_text("This page is not up to date")
    expect(page.locator(".last")).to_contain_text("8 hours ago")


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
