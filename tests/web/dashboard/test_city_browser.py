import re
from functools import partial

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from visionair_model.storage.files import write_atomically
from visionair_server.bulletin.bulletin_publisher import BulletinInputs, BulletinPublisher
from visionair_server.dashboard.site import dashboard

NAME = "<img src=x onerror=alert(1)>"


def save(readings, path):
    """In one step, since the dashboard may look at any moment."""
    write_atomically(path, readings.to_csv(index=False).encode())
    return path


def write_readings(path, hours):
    """Five stations whose air gets worse by the hour; NAME's sticks at 900 from the ninth day."""
    hour, station = np.divmod(np.arange(5 * hours), 5)
    columns = {
        "station": np.array(["a", "b", "c", "d", NAME])[station],
        "lat": 45.4 + np.array([0, 0.1, 0, 0.1, 0.05])[station],
        "lon": 9.1 + np.array([0, 0, 0.15, 0.15, 0.07])[station],
        "time": pd.Timestamp("2025-01-01T00:00+01:00") + pd.to_timedelta(hour, "h"),
        "pm25": np.where((station == 4) & (hour >= 192), 900, 5 + hour / 2 + 3 * station),
    }
    return save(pd.DataFrame(columns), path)


def test_the_map_follows_the_slider_and_the_file(serve, visit, tmp_path):
    readings = write_readings(tmp_path / "readings.csv", 240)
    board = serve(partial(dashboard, readings=[readings]), tmp_path, None)
    page = visit(f"{board.base_url}#/city", width=390)
    pm25 = page.get_by_role("img", name="Map of PM2.5")

    expect(page.get_by_role("heading", name="10 Jan 2025, 23:00")).to_be_visible()
    expect(pm25).to_have_attribute("aria-label", re.compile(r"from 1[23]\d to 1[34]\d "))
    expect(pm25.locator(".heatmaplayer image")).to_be_visible()
    expect(page.get_by_role("row", name=NAME)).to_contain_text("Doubted")
    expect(page.get_by_role("group", name="Best new sites").get_by_role("row")).to_have_count(4)
    expect(page.get_by_role("heading", name="of PM2.5:").first).to_be_visible()

    write_readings(readings, 241)
    expect(page.get_by_role("heading", name="11 Jan 2025, 00:00")).to_be_visible()

    page.get_by_role("slider").press("ArrowLeft")
    expect(page.get_by_role("heading", name="10 Jan 2025, 23:00")).to_be_visible()
    page.get_by_role("button", name="Week before").click()
    page.get_by_role("slider").press("Home")
    expect(pm25).to_have_attribute("aria-label", re.compile(r"from \d to 1\d "))
    expect(page.get_by_role("row", name=NAME)).to_contain_text("Moderate")
    page.get_by_label("AQI scale").select_option("india")
    expect(page.get_by_role("row", name=NAME)).to_contain_text("Good")


def test_any_cell_can_be_read_zoomed_to_typed_and_linked(serve, visit, eventually, tmp_path):
    source = [write_readings(tmp_path / "readings.csv", 170)]
    board = serve(partial(dashboard, readings=source), tmp_path, None)
    page = visit(f"{board.base_url}#/city")
    pm25, answer = page.get_by_role("img", name="Map of PM2.5"), page.locator(".card [role=status]")

    def ranges():
        axes = "plot => [plot.layout.xaxis.range, plot.layout.yaxis.range]"
        return np.array(pm25.evaluate(axes))

    def point_at(lat, lon):
        (west, east), (south, north) = ranges()
        box = pm25.locator(".nsewdrag").bounding_box()
        x = box["x"] + box["width"] * (lon - west) / (east - west)
        page.mouse.move(x, y := box["y"] + box["height"] * (north - lat) / (north - south))
        return x, y

    # Right on a station's marker, the tooltip is still the cell's.
    pm25.locator(".heatmaplayer image").scroll_into_view_if_needed()
    spot = point_at(45.451, 9.171)
    tooltip = pm25.locator(".hoverlayer")
    expect(tooltip).to_contain_text(
        re.compile(r"\d+ µg/m³ \(\d+ to \d+\).*45\.4[45]\d, 9\.1[67]\d")
    )
    expect(tooltip).to_contain_text(f"Station {NAME}")
    page.mouse.click(*spot)
    expect(answer).to_contain_text(re.compile(r"at 45\.4[45]\d, 9\.1[67]\d"))

    page.get_by_label("Date and time").fill("2025-01-02T06:00")
    page.get_by_role("button", name="Go").click()
    page.get_by_label("Place").fill("45.49° N, 9.12° E")
    page.keyboard.press("Enter")
    expected = board.get("/api/city/hours/30/place?lat=45.49&lon=9.12").json()["pm25"]
    assert 20 < expected < 32  # the stations read from 20 to 32 in that hour
    expect(answer).to_contain_text(f"{expected} µg/m³, Moderate at 45.490, 9.120")
    assert page.url.endswith("#/city/2025-01-02T06:00+01:00/45.49,9.12")

    whole = ranges()
    page.get_by_role("button", name="Zoom in").click()
    eventually(lambda: np.allclose(np.diff(ranges()), np.diff(whole) / 2))
    np.testing.assert_allclose(ranges().mean(axis=1), [9.12, 45.49])
    x, y = point_at(45.49, 9.12)
    page.mouse.down()
    page.mouse.move(x - 60, y, steps=3)
    page.mouse.up()
    uncertainty = page.get_by_role("img", name="Map of the interval")
    eventually(lambda: np.mean(uncertainty.evaluate("plot => plot.layout.xaxis.range")) > 9.13)

    page.reload()
    expect(page.get_by_role("heading", name="2 Jan 2025, 06:00")).to_be_visible()
    expect(answer).to_contain_text(f"{expected} µg/m³")
    for typed, said in (
        ("Duomo", "Type a latitude"),
        ("9.12, 45.49", "more than 75 km"),
        ("A", "0.0 km"),
    ):
        page.get_by_label("Place").fill(typed)
        page.keyboard.press("Enter")
        expect(answer).to_contain_text(said)


def test_an_open_tab_warns_as_the_commands_do_and_takes_up_a_correction(serve, visit, tmp_path):
    readings = pd.read_csv(path := write_readings(tmp_path / "readings.csv", 170))
    readings = readings[readings["station"].isin(["a", "b", "c"])].reset_index(drop=True)
    readings.loc[len(readings) - 3 :, "pm25"] = [139, 120, 624]
    save(readings, path)
    board = serve(partial(dashboard, readings=[path]), tmp_path, None)
    page = visit(f"{board.base_url}#/city/2025-01-08T01:00/45.45,9.15")
    disagreement = page.get_by_text(re.compile("disagree grossly in 1 h.*b 120, c 624"))
    expect(disagreement).to_have_count(2)  # above the maps, and above the patterns
    expect(page.get_by_text("Go by the interval")).to_be_visible()
    expect(page.get_by_text("can tell apart 1 of 4 patterns")).to_be_visible()

    # The number of readings, their last hour and their 99th percentile all stay the same.
    readings.loc[len(readings) - 1, "pm25"] = 162.4
    save(readings, path)

    expect(page.get_by_role("row", name="c 162.4")).to_be_visible()
    expect(disagreement).to_have_count(0)


def test_a_servers_map_appears_with_its_first_readings(serve, visit, server, tmp_path):
    board = serve(dashboard, tmp_path / "runs", server.path)
    # Three hours have no patterns, and a request may cross the readings' removal.
    page = visit(f"{board.base_url}#/city", provoked="422|404")
    expect(page.get_by_text("No station readings yet")).to_be_visible()
    assert board.get("/api/city/hours/0").status_code == 404

    readings = write_readings(tmp_path / "readings.csv", 3)
    BulletinPublisher(BulletinInputs((readings,)), print, server.path)

    expect(page.get_by_role("heading", name="5 of 5 stations reporting")).to_be_visible()
    expect(page.get_by_text("Synthetic")).to_have_count(0)
    assert board.get("/api/city/hours/3").status_code == 404

    (server.path / "city-readings.csv").rename(readings)
    expect(page.get_by_text("No station readings yet")).to_be_visible()
    readings.rename(server.path / "city-readings.csv")
    expect(page.get_by_role("heading", name="5 of 5 stations reporting")).to_be_visible()
