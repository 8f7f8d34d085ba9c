"""Make the README's screenshots from the rendered city. Needs Chromium on PATH.

Run: visionair simulate --out runs/rendered-city && python docs/images/make.py runs/rendered-city
"""

import io
import shutil
import sys
import tempfile
from contextlib import closing
from itertools import takewhile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Browser, Page, sync_playwright
from starlette.staticfiles import StaticFiles

from visionair.cli.monitor import playing
from visionair_client.device import Device
from visionair_client.monitor.running import RunningMonitor
from visionair_client.page.site import device_page
from visionair_data.photos.source import Source
from visionair_model.model.checkpoint import Checkpoint
from visionair_phone.build import build
from visionair_server.dashboard.site import dashboard
from visionair_sim.world.city import City
from visionair_web.access import Access
from visionair_web.serving import serving

HERE = Path(__file__).parent
PHONE, SHOWN = 9, 55
KEEP = """async ([bytes, query]) => {
    const { api } = await import(new URL("static/web/api.js", location));
    await api("photos", { method: "POST", body: new Blob([new Uint8Array(bytes)]), query });
}"""
SMOKE_CLEARS = "08-31 12"


def captured(page: Page) -> Image.Image:
    page.wait_for_timeout(1000)
    return Image.open(io.BytesIO(page.screenshot())).convert("RGB")


def save(picture: Image.Image, name: str) -> None:
    picture.save(HERE / name, optimize=True)


def shoot_dashboard(browser: Browser, run: Path) -> None:
    with serving(dashboard(run, None, Access()), Access()) as link:
        page = browser.new_page(viewport={"width": 1280, "height": 1172})
        page.goto(link)
        page.locator(".runs a").click()
        page.locator(".plot .point").first.wait_for()
        save(captured(page), "dashboard.png")


def shoot_app(browser: Browser, run: Path, home: Path) -> None:
    """Three phone screens. The photo that is estimated is not in the library."""
    shots = City(0).shots(PHONE)
    shown = shots.pop(SHOWN)
    with Device(home) as device:
        device.receive(Checkpoint.load(run))
        device.add([Source(s.jpeg, "rendered.jpg", s.conditions, s.pm25) for s in shots])
    with serving(device_page(home, Access()), Access()) as link:
        size = {"width": 390, "height": 800}
        page = browser.new_page(viewport=size, is_mobile=True, has_touch=True)
        page.goto(link)
        upload = {"name": "rendered.jpg", "mimeType": "image/jpeg", "buffer": shown.jpeg}
        page.locator("input[type=file]").last.set_input_files(upload)
        page.locator(".verdict").wait_for()
        screens = [captured(page)]
        page.locator(".card:has(.causes)").evaluate("c => scrollTo(0, c.offsetTop - 12)")
        screens.append(captured(page))
        page.get_by_role("link", name="History").click()
        page.locator(".plot .point").first.wait_for()
        screens.append(captured(page))
    sheet = Image.new("RGB", (3 * 410 + 20, 840), "#d5dee4")
    for place, screen in enumerate(screens):
        sheet.paste(screen, (20 + 410 * place, 20))
    save(sheet, "app.png")


def shoot_phone(browser: Browser, folder: Path) -> None:
    """The real app, with a view that it has learned from six labelled photos."""
    build(folder, print)
    shown, *kept = (shot for shot in City(0).shots(PHONE)[SHOWN::-1] if shot.view == 0)
    with serving(StaticFiles(directory=folder, html=True), Access()) as link:
        size = {"width": 390, "height": 800}
        page = browser.new_page(viewport=size, is_mobile=True, has_touch=True)
        page.goto(link)
        page.locator(".picker").wait_for()
        for shot in kept[:6]:
            known = {"taken_at": str(shot.conditions.taken_at), "pm25": shot.pm25}
            page.evaluate(KEEP, [list(shot.jpeg), known])
        upload = {"name": "rendered.jpg", "mimeType": "image/jpeg", "buffer": shown.jpeg}
        page.locator("input[type=file]").last.set_input_files(upload)
        page.locator(".verdict").wait_for()
        save(captured(page), "phone.png")


def shoot_monitor(browser: Browser, home: Path) -> None:
    """The demo, on the day that its smoke clears."""
    demo = playing.demo({"port": 0}, frames_a_second=1000)
    with closing(RunningMonitor(home, demo.settings, playing=demo.playing)) as monitor:
        monitor.follow(takewhile(lambda tick: f"{tick.now:%m-%d %H}" <= SMOKE_CLEARS, demo.feed))
        page = browser.new_page(viewport={"width": 1280, "height": 990})
        page.goto(monitor.link)
        page.locator(".legend li").nth(8).wait_for()
        save(captured(page), "monitor.png")


if __name__ == "__main__":
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        shoot_dashboard(chromium, Path(sys.argv[1]))
        shoot_app(chromium, Path(sys.argv[1]), Path(scratch))
        shoot_phone(chromium, Path(scratch) / "phone")
        shoot_monitor(chromium, Path(scratch) / "monitor")
