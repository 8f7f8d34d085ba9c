import io
import re

from PIL import Image
from playwright.sync_api import expect

from visionair_client.device import Device
from visionair_client.membership import Membership
from visionair_client.page.guidance import shown_scale
from visionair_data.photos.source import Source
from visionair_model.aqi import aqi, band_of
from visionair_model.conditions import Conditions

MARKUP = "<img src=x onerror=alert(1)>.jpg"


def test_a_heic_gets_a_number_a_category_and_guidance_on_any_scale(
    device, visit, upload, shots, private_home, fix_interval
):
    fix_interval(37, 44, 54)
    heic = io.BytesIO()
    Image.open(io.BytesIO(shots[0].jpeg)).save(heic, "HEIF", quality=90)
    with Device() as same:
        (expected,) = same.estimate([Source(heic.getvalue(), "photo")])
    page = visit(device.base_url, width=390)
    upload(page, heic.getvalue(), "IMG_0001.HEIC")
    expect(page.locator(".headline")).to_have_text(
        "The air is unhealthy, at least for sensitive people"
    )
    page.get_by_role("button", name="Give the usual level").click()
    page.keyboard.type("30")
    page.keyboard.press("Enter")

    assert abs(int(page.locator(".reading strong").inner_text()) - expected.pm25) <= 0.5
    expect(page.get_by_text("90% interval")).to_be_visible()
    for scale in ("us", "india", "china", "europe"):
        page.get_by_label("AQI scale").select_option(scale)
        verdict, band = aqi(expected.pm25, scale), band_of(expected.pm25, scale)
        expect(page.locator(".headline h2")).to_have_text(verdict.category)
        expect(page.locator(".headline")).to_contain_text(f"{verdict.scale}: index {verdict.index}")
        expect(page.locator(".guidance").first).to_contain_text(
            shown_scale(scale).bands[band].at_risk
        )
    widths = "images => Promise.all(images.map(i => i.decode().then(() => i.naturalWidth)))"
    assert [width > 100 for width in page.locator("main img").evaluate_all(widths)] == [True, True]
    assert not private_home.exists()


def test_neither_tab_shows_a_number_or_a_colour_that_the_interval_does_not_support(
    device, visit, upload, shots, fix_interval, fix_hidden
):
    fix_interval(5, 37, 150)
    fix_hidden(False)
    with Device() as same:
        same.add([Source(shot.jpeg, "kept.jpg", shot.conditions) for shot in shots[1:6]])
    page = visit(device.base_url, width=390)
    upload(page, shots[0].jpeg)
    expect(page.locator(".headline")).to_contain_text("this view's usual haze")
    for words in ("between 5 and 150", "from Good to Very Unhealthy", "Chance of unhealthy air"):
        expect(page.locator(".verdict")).to_contain_text(words)
    expect(page.locator(".verdict")).not_to_contain_text("37")
    expect(page.locator(".reading, .pin, .verdict .stack > .guidance")).to_have_count(0)
    expect(page.locator(".supposing h3")).to_have_text(["If it is Very Unhealthy", "If it is Good"])
    assert not page.locator(".headline").get_attribute("style")

    # Rain hides the view in the latest photo, so it cannot be compared.
    fix_hidden([True, False, False, False, False])
    page.get_by_role("link", name="History").click()
    expect(page.locator(".gallery b")).to_have_text(
        ["5 to 150 µg/m³", *[re.compile("usual haze")] * 4]
    )
    expect(page.locator(".plot").last.locator(".js-line")).to_have_count(5)
    expect(page.locator(".plot").first.locator(".point")).to_have_count(4)
    expect(page.locator(".plot").last.locator(".point")).to_have_count(0)
    page.get_by_alt_text("kept.jpg").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("between 5 and 150")

    fix_interval(12, 20, 30)
    with Device() as same:
        same.add([Source(s.jpeg, "kept.jpg", Conditions(typical_pm25=15)) for s in shots[1:6]])
    page.reload()
    expect(page.locator(".gallery b")).to_have_text(["12 to 30 µg/m³", *["20 µg/m³"] * 4])
    expect(page.locator(".plot .point")).to_have_count(4)


def test_a_fetched_usual_level_is_saved_for_its_own_place_and_owned_up_to(
    device, visit, upload, shots, weather_requests
):
    def save(**typed):
        page.get_by_text("Type them in").click()
        for label, text in typed.items():
            page.get_by_label(label).fill(text)
        page.get_by_label("Save as my place").check()
        with page.expect_response("**/api/estimate*"):
            page.get_by_role("button", name="Estimate again").click()
        expect(page.get_by_label("Latitude")).to_be_hidden()
        return device.get("/api/setup").json()["place"]["typical_pm25"]

    device.put("/api/place", json={"lat": 45.5, "lon": 9.2}).raise_for_status()
    page = visit(device.base_url, width=390)
    upload(page, shots[0].jpeg)
    page.get_by_role("button", name="Fetch the usual level").click()
    expect(page.get_by_text("CAMS")).to_be_visible()
    assert save() == 17.5

    upload(page, shots[1].jpeg, "second.jpg")
    expect(page.get_by_text("second.jpg")).to_be_visible()
    expect(page.locator(".verdict")).to_contain_text("saved place, where PM2.5 is usually 17.5")
    page.get_by_role("button", name="Keep photo").click()
    expect(page.get_by_role("link", name="See the history")).to_be_visible()
    with Device() as library:
        assert library.entries()[0].conditions.typical_pm25 == 17.5
    assert save(Latitude="28.6", Longitude="77.2") is None
    assert len(weather_requests) == 1


def test_real_night_and_indoor_photos_get_advice_and_no_number(device, visit, upload, real_data):
    page = visit(device.base_url, width=390, color_scheme="dark")
    for name, advice in ("galaxy-s7-night.jpg", "daylight"), ("iphone8-indoor.heic", "outside"):
        upload(page, (real_data / "phone-photos" / name).read_bytes(), name)
        expect(page.get_by_text(name)).to_be_visible()
        expect(page.locator(".refusal")).to_contain_text(advice)
        expect(page.locator(".verdict")).to_have_count(0)


def test_a_dropped_photo_is_given_its_time_and_place_then_kept_relabelled_and_deleted(
    device, visit, shots
):
    page = visit(device.base_url, timezone_id="Asia/Kolkata")
    expect(page.get_by_text("How is the air?")).to_be_visible()
    page.evaluate(
        """([bytes, name]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
        }""",
        [list(shots[0].jpeg), MARKUP],
    )
    expect(page.get_by_role("button", name="Fetch the weather")).to_be_disabled()

    def estimate_again(typed):
        page.get_by_text("Type them in").click()
        for label, text in typed.items():
            page.get_by_label(label).fill(text)
        page.get_by_label("Save as my place").check()
        page.get_by_role("button", name="Estimate again").click()

    estimate_again({"Time, by": "2025-06-01T23:00", "Latitude": "28.6", "Longitude": "77.2"})
    expect(page.locator(".refusal")).to_contain_text("sun was below the horizon")
    estimate_again({"Time, by": "2025-06-01T11:00", "Humidity": "40"})
    page.get_by_label("Sensor reading").fill("42.5")
    page.get_by_role("button", name="Keep photo").click()
    page.get_by_role("link", name="See the history").click()
    with Device() as library:
        (entry,) = library.entries()
    assert (entry.name, entry.pm25, entry.conditions.humidity_pct) == (MARKUP, 42.5, 40)
    assert entry.conditions.taken_at.isoformat() == "2025-06-01T11:00:00+05:30"
    place = device.get("/api/setup").json()["place"]
    assert place == {"lat": 28.6, "lon": 77.2, "typical_pm25": None}

    # The interval and the reading: with no anchor, the estimate itself is not drawn.
    expect(page.locator(".plot .js-line")).to_have_count(1)
    expect(page.locator(".plot .point")).to_have_count(1)
    page.get_by_alt_text(MARKUP).click()
    page.get_by_label("Sensor reading").fill("61")
    page.keyboard.press("Enter")
    page.get_by_text("sensor 61").click()
    page.get_by_role("dialog", name=MARKUP).get_by_role("button", name="Delete").click()
    question = page.get_by_role("dialog", name="Delete this photo?")
    expect(question).to_contain_text("cannot be recalled")
    question.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No photos kept yet")).to_be_visible()
    with Device() as library:
        assert library.entries() == []


def test_an_old_clock_is_shown_and_keep_uses_what_is_typed(device, visit, upload, stamped):
    page = visit(device.base_url, width=390, timezone_id="Europe/Rome")
    upload(page, stamped("2019:06:01 11:00:00"))
    expect(page.locator(".verdict")).to_contain_text("years ago")
    expect(page.locator(".facts dd").first).to_contain_text("2019")
    expect(page.get_by_text("It will be kept as taken on")).to_contain_text("2019")

    page.get_by_label("Sensor reading").fill("80")
    page.get_by_text("Type them in").click()
    for time, outcome in ("2135-03-01T11:00", "in the future"), ("2025-03-01T11:00", "1, 2025"):
        page.get_by_label("Time, by").fill(time)
        page.get_by_role(
            "button", name="Keep photo" if "2135" in time else "Estimate again"
        ).click()
        expect(page.get_by_text(outcome).first).to_be_visible()
    page.complaints.clear()
    assert device.get("/api/views").json() == []
    page.get_by_text("Type them in").click()
    page.get_by_label("Time, by").fill("2025-03-02T11:00")
    page.get_by_label("Humidity").fill("40")
    page.get_by_role("button", name="Keep photo").click()
    expect(page.get_by_text("Kept, with a reading of 80")).to_be_in_viewport()
    with Device() as library:
        (entry,) = library.entries()
    assert (entry.day.isoformat(), entry.conditions.humidity_pct) == ("2025-03-02", 40)
    assert entry.pm25 == 80


def test_an_assumed_place_is_owned_up_to_and_fetch_holds_for_it_alone(
    device, visit, upload, stamped, weather_requests
):
    device.put("/api/place", json={"lat": 45.5, "lon": 9.2}).raise_for_status()
    page = visit(device.base_url, width=390)
    upload(page, stamped("2025:06:01 12:00:00", "+02:00"))
    assumed = page.get_by_text("Assumed to be at your saved place")
    expect(assumed).to_have_count(2)
    page.get_by_role("button", name="Fetch the weather").click()
    expect(page.get_by_text("from Open-Meteo")).to_be_visible()
    page.locator(".verdict").get_by_role("button", name="Not there?").click()
    expect(assumed).to_have_count(0)

    page.get_by_text("Type them in").click()
    page.get_by_label("Latitude").fill("48.1")
    page.get_by_label("Longitude").fill("11.6")
    page.get_by_role("button", name="Estimate again").click()
    expect(page.get_by_text("48.10° N")).to_be_visible()
    assert [one["latitude"] for one in weather_requests] == [["45.5"]]


def test_keeping_again_after_not_there_drops_the_place_and_its_weather(
    device, visit, upload, stamped, weather_requests
):
    def keep():
        page.get_by_role("button", name="Keep photo").click()
        expect(page.get_by_role("link", name="See the history")).to_be_visible()
        with Device() as library:
            (entry,) = library.entries()
        return entry.pm25, entry.conditions.lat, entry.conditions.temperature_c is not None

    device.put("/api/place", json={"lat": 45.5, "lon": 9.2}).raise_for_status()
    page = visit(device.base_url, width=390)
    upload(page, stamped("2025:06:01 12:00:00", "+02:00"))
    page.get_by_role("button", name="Fetch the weather").click()
    expect(page.get_by_text("from Open-Meteo")).to_be_visible()
    page.get_by_label("Sensor reading").fill("20")
    assert keep() == (20, 45.5, True)

    page.locator(".verdict").get_by_role("button", name="Not there?").click()
    expect(page.get_by_text("Assumed to be at your saved place")).to_have_count(0)
    page.get_by_label("Sensor reading").fill("")
    assert keep() == (20, None, False)


def test_the_owner_sees_the_exact_bytes_that_left_and_pauses(device, visit):
    page = visit(f"{device.base_url}#/privacy", width=390)
    expect(page.locator(".badge")).to_have_text(["Not in a federation", "Nothing"])
    body = bytes(range(256)) * 9
    with Membership() as membership:
        membership.keep_note("enrolment", {"address": "air.test:8443", "name": MARKUP})
        membership.record("air.test:8443", "/push", "a masked update", {"a": "b"}, body, 7)
        expect(page.locator(".sent li")).to_have_text([re.compile(r"A masked update.*round 7")])
        expect(page.get_by_text(MARKUP)).to_be_visible()
        page.get_by_role("button", name="Inspect").click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download all").click()
        assert download.value.path().read_bytes() == body
        page.keyboard.press("Escape")

        page.get_by_role("button", name="Pause").press("Enter")
        expect(page.get_by_role("button", name="Resume")).to_be_focused()
        assert membership.paused
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Pause")).to_be_visible()
        assert not membership.paused


def test_a_phone_opens_the_lan_link_and_is_told_where_its_photo_goes(launch, visit, upload, shots):
    _, link = launch("app", "--lan", "--host", "127.0.0.1")
    page = visit(link, width=390, ignore_https_errors=True, has_touch=True, is_mobile=True)
    expect(page.get_by_text("goes to your own computer and no further")).to_be_visible()
    assert "token" not in page.url
    expect(page.get_by_role("button", name="Take a photo")).to_be_visible()
    upload(page, shots[0].jpeg)
    expect(page.locator(".verdict")).to_contain_text("90% interval")


def test_another_page_in_the_same_browser_is_turned_away(device, visit, serve, shots):
    from starlette.responses import HTMLResponse

    page = visit(serve(lambda access: HTMLResponse("<p>Another site")).base_url)
    attempt = """async ([url, bytes]) => {
        const body = new Uint8Array(bytes);
        await fetch(url + "api/photos", {method: "POST", mode: "no-cors", body}).catch(() => {});
        return fetch(url + "api/setup").then(answer => answer.text(), () => "blocked");
    }"""
    assert page.evaluate(attempt, [str(device.base_url), list(shots[0].jpeg)]) == "blocked"
    assert device.get("/api/views").json() == []
    page.close()
    page.complaints.clear()
