"""Correcting, doubting and deleting kept photos, and the Privacy tab's claims, in a browser."""

import re
import socket
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from functools import partialmethod

from playwright.sync_api import expect

from visionair_client.device import Device
from visionair_client.library.library import Library
from visionair_client.membership import Membership
from visionair_data.photos.source import Source
from visionair_model.conditions import Conditions
from visionair_model.model.checkpoint import Checkpoint
from visionair_server.deployment.folder import ServerFolder
from visionair_server.rounds.settings import Settings
from visionair_sim.datasets import cache as feature_cache


def type_in(page, typed, under="Type them in"):
    page.get_by_text(under).click()
    for label, text in typed.items():
        page.get_by_label(label).fill(text)


def keep(page):
    with page.expect_response("**/api/photos?*"):
        page.get_by_role("button", name="Keep photo").click()
    expect(page.get_by_role("link", name="See the history")).to_be_visible()


def go_to(page, tab):
    page.get_by_role("navigation").get_by_role("link", name=tab).click()


def test_a_later_correction_leaves_an_earlier_one(device, visit, upload, kept, real_data):
    def choose_again():
        with page.expect_response("**/api/estimate*"):
            upload(page, photo.read_bytes(), photo.name)
        expect(page.get_by_text("is in the library")).to_be_visible()

    photo = real_data / "milan" / "photos" / "20250220-1200.jpg"
    page = visit(device.base_url, width=390, timezone_id="Europe/Rome")
    upload(page, photo.read_bytes(), photo.name)
    expect(page.locator(".description")).to_contain_text("from the file’s name")
    expect(page.get_by_text("is in the library")).to_have_count(0)
    keep(page)
    for typed in {"Time, by": "2025-02-21T11:00"}, {"Latitude": "45.52", "Longitude": "9.2"}:
        choose_again()
        type_in(page, typed)
        keep(page)
    choose_again()
    page.get_by_label("Sensor reading").fill("63")
    keep(page)

    corrected = datetime.fromisoformat("2025-02-21T11:00+01:00")
    assert (kept().conditions, kept().pm25) == (Conditions(corrected, 45.52, 9.2), 63)
    assert kept().day == corrected.date()


def test_history_shows_and_corrects_details_and_a_failed_save_loses_nothing(
    device, visit, upload, noon_photo, kept, weather_requests
):
    device.put("/api/place", json={"lat": 45.5, "lon": 9.2})
    page = visit(device.base_url, width=390, timezone_id="Asia/Kolkata")
    upload(page, noon_photo)
    page.get_by_role("button", name="Fetch the weather").click()
    expect(page.get_by_text("from Open-Meteo")).to_be_visible()
    type_in(page, {"Humidity": "40"})
    keep(page)
    assert len(weather_requests) == 1

    go_to(page, "History")
    page.get_by_alt_text("photo.jpg").click()
    box = page.get_by_role("dialog")
    expect(box.locator(".description p")).to_have_text(
        [
            re.compile(r"Jun 1, 2025, 12:00\sPM UTC\+02:00from the photo"),
            "45.50° N, 9.20° Eyour saved place",
            "24 °Cfrom Open-Meteo",
            "40% humiditytyped in",
        ]
    )
    type_in(box, {"Time, by": "2025-06-02T02:00", "Sensor reading": "31"}, "Correct the time")
    box.get_by_role("button", name="Save").click()
    expect(box.get_by_role("alert")).to_contain_text("below the horizon")
    page.complaints.clear()
    assert kept().pm25 is None

    box.get_by_label("Time, by").fill("2025-06-02T15:00")
    box.get_by_role("button", name="Save").click()
    expect(page.get_by_text("sensor 31")).to_be_visible()
    corrected = datetime.fromisoformat("2025-06-02T15:00+02:00")
    assert kept().conditions == Conditions(corrected, 45.5, 9.2, humidity_pct=40)
    go_to(page, "Estimate")
    expect(page.get_by_text("How is the air?")).to_be_visible()
    expect(page.locator(".verdict")).to_have_count(0)


def test_back_closes_a_dialog_and_a_save_under_way_still_succeeds(device, visit, shots, kept):
    device.post("/api/photos", content=shots[0].jpeg).raise_for_status()
    page, held = visit(device.base_url), []
    go_to(page, "History")
    page.get_by_alt_text("photo").click()
    page.get_by_label("Sensor reading").fill("31")
    page.route(f"**/api/photos/{kept().id}", lambda route: held.append(route))
    with page.expect_request(lambda request: request.method == "PATCH"):
        page.get_by_role("button", name="Save").click()
    page.go_back()
    expect(page.get_by_text("How is the air?")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)
    held[0].continue_()
    expect(page.locator("#toast")).to_have_text("Saved.")
    assert kept().pm25 == 31
    assert page.locator("#toast").inner_text() == "Saved."


def test_the_bulletins_weather_and_label_never_become_the_owners(
    device, visit, upload, noon_photo, kept, deliver_bulletin
):
    device.put("/api/place", json={"lat": 45.5, "lon": 9.2})
    deliver_bulletin()
    page = visit(device.base_url)
    upload(page, noon_photo)
    expect(page.locator(".description")).to_contain_text("17 °Cfrom your federation’s bulletin")
    keep(page)
    assert kept().conditions.temperature_c is None

    deliver_bulletin()
    go_to(page, "History")
    expect(page.locator(".legend")).to_contain_text("Station, from the bulletin")
    expect(page.locator("main")).not_to_contain_text(re.compile("sensor", re.IGNORECASE))
    page.get_by_text("station 44").click()
    expect(page.get_by_role("dialog")).to_contain_text("17 °Cfrom your federation’s bulletin")
    expect(page.get_by_label("Sensor reading")).to_have_value("")
    type_in(page, {"Humidity": "40"}, "Correct the time")
    with page.expect_response("**/api/camera"):
        page.get_by_role("button", name="Save").click()
    assert kept().from_bulletin == {"pm25": 44, "temperature_c": 17}

    page.get_by_text("station 44").click()
    page.get_by_label("Do not use that reading").check()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("now has no reading")).to_be_visible()
    deliver_bulletin()
    assert kept().pm25 is None


def test_delete_all_takes_later_photos_and_the_answer_on_show(
    device, visit, upload, shots, noon_photo, weather_requests
):
    device.put("/api/place", json={"lat": 45.5, "lon": 9.2})
    page = visit(device.base_url, width=390)
    upload(page, noon_photo)
    page.get_by_role("button", name="Fetch the weather").click()
    expect(page.get_by_text("from Open-Meteo")).to_be_visible()
    keep(page)
    go_to(page, "Privacy")
    expect(page.locator(".sent")).to_contain_text("45.5, 9.2")
    page.get_by_role("button", name="Delete all photos").click()
    device.post("/api/photos", content=shots[1].jpeg).raise_for_status()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("Deleted 2 photos.")).to_be_visible()
    page.get_by_role("button", name="Forget the place").click()
    expect(page.locator("main")).not_to_contain_text("45.5")

    go_to(page, "Estimate")
    expect(page.get_by_text("How is the air?")).to_be_visible()
    expect(page.locator("main img")).to_have_count(0)
    assert device.get("/api/views").json() == []


def test_a_number_is_shown_in_the_category_that_the_legend_gives_it(
    device, visit, upload, shots, fix_interval
):
    device.put("/api/place", json={"lat": 45.5, "lon": 9.2, "typical_pm25": 18})
    page = visit(device.base_url)
    for scale, pm25, shown, category, start_of_next in (
        ("us", 34.8, "35", "Moderate", "35.5"),
        ("us", 9.3, "9.3", "Moderate", "35.5"),
        ("europe", 15.4, "15.4", "Moderate", "50.1"),
    ):
        fix_interval(pm25 - 1, pm25, pm25 + 1)
        with page.expect_response("**/api/estimate*"):
            upload(page, shots[0].jpeg)
        page.get_by_label("AQI scale").select_option(scale)
        expect(page.locator(".reading strong")).to_have_text(shown)
        expect(page.locator(".headline h2")).to_have_text(category)
        expect(page.locator(f".bar li[title={category}] + li")).to_have_text(start_of_next)
    keep(page)
    go_to(page, "History")
    expect(page.locator(".gallery b")).to_have_text("15.4 µg/m³")
    expect(page.locator(".bands")).to_contain_text("Moderate from 15.1")


def test_doubted_labels_can_be_overruled_and_the_cameras_health_is_shown(device, visit, shots):
    with Device() as library:
        library.add([Source(shot.jpeg, "odd.jpg", shot.conditions, 999) for shot in shots[:3]])
        library.take_frame(Source(shots[0].jpeg, "frame.jpg", Conditions(datetime.now(UTC))))
    page = visit(f"{device.base_url}#/history", width=390)
    expect(page.get_by_text("Camera: frozen")).to_be_visible()
    expect(page.get_by_text(re.compile("3 labels .* are left out: .*error code"))).to_be_visible()

    page.get_by_alt_text("odd.jpg").first.click()
    page.get_by_role("button", name="It is right: use it").click()
    expect(page.locator(".gallery").get_by_text("Reading left out")).to_have_count(2)
    page.get_by_role("button", name="They are right: use them").click()
    expect(page.get_by_text("left out")).to_have_count(0)
    with Device() as library:
        assert [entry.believed_pm25 for entry in library.entries()] == [999] * 3


def test_taking_part_is_green_only_while_a_real_server_answers(device, visit, tmp_path, cleanup):
    def start(*arguments):
        command = [sys.executable, "-m", "visionair", *map(str, arguments)]
        process = subprocess.Popen(command, stderr=subprocess.PIPE)
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        return process

    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    settings, path = Settings(secure=True), tmp_path / "server"
    with ServerFolder.create(path, *address, settings, Checkpoint.load()) as folder:
        _, invitation = folder.invite("roof")
    server = start("server", "run", "--dir", path, "--dashboard-port", 0)
    assert any(b"Serving" in line for line in server.stderr)
    joined = start("join", invitation)

    page = visit(f"{device.base_url}#/privacy")
    state = page.locator(".badge").first
    for process, words, tone in (
        (server, "Taking part", "good"),
        (joined, "Cannot reach the server", "bad"),
    ):
        expect(state).to_have_text(words)
        expect(state).to_have_class(f"badge {tone}")
        process.kill()
    expect(state).to_have_text("Not connected")


def test_the_privacy_tab_gives_the_budget_and_owns_up_to_unmasked_updates(device, visit):
    page = visit(f"{device.base_url}#/privacy", width=390)
    told = page.locator(".card", has_text="What a federation learns")
    for claim in ("ε = 0.00 of 8", "IP address", "hours online", "no counts"):
        expect(told).to_contain_text(claim)
    expect(told).not_to_contain_text("unmasked")

    with Membership() as membership:
        membership.keep_note("epsilon", 4)
        membership.keep_note("rho_spent", 0.05)
        membership.keep_note("allows_unmasked", True)
        spent = membership.standing().epsilon_spent
    expect(told).to_contain_text(f"ε = {spent:.2f} of 4")
    expect(told.locator(".notice.warn")).to_contain_text("exact step and its number of photos")


def test_the_privacy_tab_names_what_its_buttons_leave(device, visit, private_home):
    with Membership() as membership:
        membership.keep_note("watch", {"folder": "/srv/roof", "lat": 45.5, "lon": 9.2})
    left = [private_home / f"monitor.{kind}" for kind in ("sqlite", "json", "env", "id")]
    for path in left:
        path.touch()
    feature_cache.keep(feature_cache.key_of("a photo"), b"its copy")
    page = visit(f"{device.base_url}#/privacy", width=390)
    for path in "/srv/roof", feature_cache.folder(), *left:
        expect(page.locator(".card", has_text="Kept on this device")).to_contain_text(str(path))


def test_every_link_and_download_leads_where_it_says(device, visit, upload, shots):
    targets = {
        "VisionAir device": "How is the air?",
        "Estimate": "How is the air?",
        "Estimate a photo": "How is the air?",
        "History": "History",
        "See the history": "History",
        "Review those readings": "History",
        "Privacy": "Privacy",
        "API": "VisionAir device",
    }
    seen, clicked = set(), set()

    def click(name):
        seen.update(" ".join(text.split()) for text in page.locator("a[href]").all_inner_texts())
        page.get_by_role("link", name=name, exact=True).click()
        clicked.add(name)
        if name in targets:
            expect(page.get_by_role("heading", name=targets[name]).first).to_be_attached()

    page = visit(device.base_url)
    click("History")
    expect(page.get_by_text("No photos kept yet")).to_be_visible()
    click("Estimate a photo")
    with Device() as library:
        library.add([Source(shot.jpeg, "odd.jpg", shot.conditions, 999) for shot in shots[1:6]])
    upload(page, shots[0].jpeg)
    keep(page)
    for name in "See the history", "Estimate", "Review those readings":
        expect(page.locator("main .card").first).to_be_visible()
        click(name)
    expect(page.get_by_text("are left out")).to_be_visible()

    with Membership() as membership:
        membership.record("air.test", "/push", "a masked update", {}, b"\x00\xff", 7)
    click("Privacy")
    page.get_by_role("button", name="Inspect").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download all 2 B").click()
    assert download.value.path().read_bytes() == b"\x00\xff"
    page.get_by_role("button", name="Close").click()
    click("VisionAir device")
    click("API")
    expect(page.get_by_text("/api/trust")).to_be_visible()
    assert seen == clicked


def test_a_frame_whose_picture_was_thinned_can_still_be_labelled(
    device, visit, shots, kept, private_home
):
    with Device() as camera:
        camera.take_frame(Source(shots[0].jpeg, "frame.jpg", shots[0].conditions))
    with closing(Library(private_home / "library.sqlite")) as library, library.change():
        library.photos.drop_picture(kept().id)
    page = visit(f"{device.base_url}#/history", width=390)
    expect(page.get_by_text("Camera: down")).to_be_visible()
    page.get_by_text("No picture kept").click()
    page.get_by_label("Sensor reading").fill("31")
    page.keyboard.press("Enter")
    expect(page.get_by_text("sensor 31")).to_be_visible()


def test_show_more_goes_beyond_the_first_page(device, visit, shots, monkeypatch):
    monkeypatch.setattr(Device, "history", partialmethod(Device.history, limit=2))
    with Device() as library:
        library.add([Source(s.jpeg, f"{n}.jpg", s.conditions) for n, s in enumerate(shots[:3])])
        newest_first = [entry.name for entry in reversed(library.entries())]
    page = visit(f"{device.base_url}#/history")
    expect(page.locator(".gallery img")).to_have_count(2)
    page.get_by_role("button", name="Show more").click()
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()
    assert [img.get_attribute("alt") for img in page.locator(".gallery img").all()] == newest_first


def test_an_answer_follows_a_keep_and_a_change_in_history(device, visit, upload, shots):
    for shot in shots[:2]:
        known = {"taken_at": shot.conditions.taken_at.isoformat(), "pm25": 20}
        device.post("/api/photos", content=shot.jpeg, params=known).raise_for_status()
    upload(page := visit(device.base_url), shots[2].jpeg)
    expect(page.get_by_text("This view is new")).to_be_visible()
    page.get_by_label("Sensor reading").fill("1070")
    page.get_by_role("button", name="Keep photo").click()
    expect(page.locator(".notice.warn", has_text="Kept, with a reading of 1070")).to_be_visible()
    expect(page.get_by_text("has calibrated it")).to_be_visible()

    page.get_by_role("link", name="History", exact=True).click()
    page.locator(".gallery button").last.click()
    page.get_by_label("Sensor reading").fill("40")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("sensor 40")).to_be_visible()
    with page.expect_request("**/api/estimate?*"):
        page.get_by_role("link", name="Estimate", exact=True).click()
    expect(page.locator(".verdict")).to_be_visible()


def test_a_typed_time_outlasts_another_tab_a_deletion_and_the_next_photo(
    device, visit, upload, shots, kept
):
    upload(page := visit(device.base_url, timezone_id="UTC"), shots[0].jpeg)
    page.get_by_text("Type them in").click()
    page.get_by_label("Time, by").fill("2025-06-01T12:00")
    for tab in ("Privacy", "Estimate"):
        page.get_by_role("link", name=tab, exact=True).click()
    expect(page.get_by_label("Time, by")).to_have_value("2025-06-01T12:00")
    page.get_by_role("button", name="Keep photo").click()
    expect(page.get_by_text("See the history")).to_be_visible()
    device.post("/api/forget", json={"everything": True}).raise_for_status()

    held = []
    page.route("**/api/photos?*", lambda route: held.append(route))
    page.get_by_label("Sensor reading").fill("20")
    page.get_by_role("button", name="Keep photo").click()
    upload(page, shots[1].jpeg, "next.jpg")
    expect(page.get_by_text("next.jpg")).to_be_visible()
    held[0].continue_()
    expect(page.locator("#toast")).to_contain_text("photo.jpg: Kept, with a reading of 20")
    assert (kept().pm25, str(kept().day)) == (20, "2025-06-01")
    page.complaints.clear()  # of the photo that was gone


def test_a_time_is_corrected_in_the_photos_own_zone(device, visit, noon_photo, kept):
    device.post("/api/photos", content=noon_photo).raise_for_status()
    page = visit(f"{device.base_url}#/history", width=390, timezone_id="Pacific/Honolulu")
    page.locator(".gallery button").click()
    page.get_by_text("Correct the time").click()
    expect(page.get_by_role("button", name="Close")).to_be_in_viewport()
    expect(page.get_by_label("Time, by")).to_have_value("2025-06-01T12:00")
    page.get_by_label("Time, by").fill("2025-06-01T11:00")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#toast")).to_contain_text("Saved")
    assert kept().conditions.taken_at.isoformat() == "2025-06-01T11:00:00+02:00"


def test_a_small_correction_of_a_place_keeps_the_rest(device, noon_photo):
    for place in ({"lat": 45.5, "typical_pm25": 18}, {"lat": 45.501}):
        device.put("/api/place", json=place | {"lon": 9.2}).raise_for_status()
    assert device.get("/api/setup").json()["place"]["typical_pm25"] == 18
    photo_id = device.post("/api/photos", content=noon_photo).json()["kept"]["id"]
    known = device.patch(f"/api/photos/{photo_id}", json={"lat": 45.52}).json()["conditions"]
    assert (known["lat"], known["lon"]) == (45.52, 9.2)
    device.put("/api/place", json={"lat": 40, "lon": 9.2}).raise_for_status()
    assert device.get("/api/setup").json()["place"]["typical_pm25"] is None


def test_a_view_whose_labels_are_left_out_is_not_called_calibrated(device, shots):
    for label, is_calibrated in ((999, False), (20, True)):
        for shot in shots[:3]:
            known = {"taken_at": shot.conditions.taken_at.isoformat(), "pm25": label}
            device.post("/api/photos", content=shot.jpeg, params=known).raise_for_status()
        assert device.get("/api/views").json()[0]["is_calibrated"] == is_calibrated
