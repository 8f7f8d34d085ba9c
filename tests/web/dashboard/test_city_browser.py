import re

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from visionair_server.bulletin.bulletin_publisher import BulletinInputs, BulletinPublisher
from visionair_server.dashboard.site import dashboard

NAME = "<img src=x onerror=alert(1)>"


def write_readings(path, hours):
    """Five stations whose air gets worse by the hour; NAME's sticks at 900 from the ninth day."""
    hour, station = np.divmod(np.arange(5 * hours), 5)
    pd.DataFrame(
        {
            "station": np.array(["a", "b", "c", "d", NAME])[station],
            "lat": 45.4 + np.array([0, 0.1, 0, 0.1, 0.05])[station],
            "lon": 9.1 + np.array([0, 0, 0.15, 0.15, 0.07])[station],
            "time": pd.Timestamp("2025-01-01T00:00+01:00") + pd.to_timedelta(hour, "h"),
            "pm25": np.where((station == 4) & (hour >= 192), 900, 5 + hour / 2 + 3 * station),
        }
    ).to_csv(path, index=False)
    return path


def test_the_map_follows_the_slider_and_the_file(launch, visit, tmp_path):
    readings = write_readings(tmp_path / "readings.csv", 240)
    _, link = launch("dashboard", tmp_path, "--readings", readings)
    page = visit(f"{link}#/city", width=390, locale="en-GB", timezone_id="America/Lima")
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


def test_a_servers_map_appears_with_its_first_readings(serve, visit, server, tmp_path):
    board = serve(dashboard, tmp_path / "runs", server.path)
    page = visit(f"{board.base_url}#/city")
    expect(page.get_by_text("No station readings yet")).to_be_visible()
    assert board.get("/api/city/hours/0").status_code == 404

    BulletinPublisher(
        BulletinInputs((write_readings(tmp_path / "readings.csv", 170),)), print, server.path
    )

    expect(page.get_by_role("heading", name="5 of 5 stations reporting")).to_be_visible()
    expect(page.get_by_text("Synthetic")).to_have_count(0)
    assert board.get("/api/city/hours/170").status_code == 404
