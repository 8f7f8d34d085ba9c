"""The phone app's download, start, speed and memory, in Chromium at a phone's size. Linux only.

    visionair phone --out APP
    python benchmarks/phone.py APP "$VISIONAIR_TEST_DATA"

CPU time and memory are those of the tab's process, with its worker. A photo's time is that of the
page's whole request, natively too, so it includes the preview and the explanation.
"""

import argparse
import base64
import gzip
import io
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from fastapi.testclient import TestClient
from PIL import Image
from playwright.sync_api import sync_playwright
from scale import resident_mb
from server_load import cpu_s
from starlette.staticfiles import StaticFiles

from visionair_client.page.routes import STATUSES, device_routes
from visionair_web.access import Access
from visionair_web.api import new_api
from visionair_web.serving import serving

REPEATS = 5
BROTLI = """const z = require("zlib"), params = {[z.constants.BROTLI_PARAM_LGWIN]: 24};
let sum = 0;
for (const name of process.argv.slice(1))
  sum += z.brotliCompressSync(require("fs").readFileSync(name), {params}).length;
console.log(sum)"""
HOLD = """(content) => {
    window.photo = new Blob([Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0))]);
}"""
ASK = """async (path) => {
    const { api } = await import(new URL("static/web/api.js", location));
    return (await api(path, { method: "POST", body: photo })).measurement?.view;
}"""


def download(app: Path) -> None:
    files = [path for path in app.rglob("*") if path.is_file()]
    plain = sum(path.stat().st_size for path in files)
    gzipped = sum(len(gzip.compress(path.read_bytes())) for path in files)
    brotli = int(subprocess.check_output(["node", "-e", BROTLI, *files]))
    print(f"download: {plain / 1e6:.1f} MB; gzip {gzipped / 1e6:.1f}, Brotli {brotli / 1e6:.1f}")


def photos_of(data: Path) -> tuple[list[bytes], bytes]:
    """Three photos of Milan's view, and a fourth enlarged to 12 megapixels."""
    *kept, last = sorted((data / "milan/photos").glob("*-1[23]00.jpg"))[:4]
    Image.open(last).resize((4608, 2592)).save(large := io.BytesIO(), "JPEG", quality=92)
    return [path.read_bytes() for path in kept], large.getvalue()


def native_s(kept: list[bytes], large: bytes) -> float:
    with tempfile.TemporaryDirectory() as home:
        client, times = TestClient(new_api("", device_routes(Path(home)), STATUSES)), []
        for content in kept:
            client.post("/api/photos", content=content).raise_for_status()
        for _ in range(REPEATS):
            started = time.process_time()
            client.post("/api/estimate", content=large).raise_for_status()
            times.append(time.process_time() - started)
    return statistics.median(times)


def in_browser(app: Path, kept: list[bytes], large: bytes) -> None:
    with (
        serving(StaticFiles(directory=app, html=True), Access()) as link,
        sync_playwright() as playwright,
        tempfile.TemporaryDirectory() as folder,
    ):
        options = {"executable_path": shutil.which("chromium"), "args": ["--disable-gpu"]}
        size = {"viewport": {"width": 390, "height": 844}, "is_mobile": True}

        def start():
            profile = playwright.chromium.launch_persistent_context(folder, **options, **size)
            (page := profile.pages[0]).goto(link)
            page.wait_for_selector(".picker")
            session = profile.browser.new_browser_cdp_session()
            found = session.send("SystemInfo.getProcessInfo")["processInfo"]
            tab = max(
                (one for one in found if one["type"] == "renderer"), key=lambda p: p["cpuTime"]
            )
            return profile, page, tab["id"]

        starts = []
        for number in range(4):
            profile, page, tab = start()
            starts.append(cpu_s(tab))
            for content in kept * (number == 0):
                page.evaluate(HOLD, base64.b64encode(content).decode())
                page.evaluate(ASK, "photos")
            if number < 3:
                profile.close()
        print("start, first and then warm:", *(f"{one:.1f}" for one in starts), "s of CPU")
        page.evaluate(HOLD, base64.b64encode(large).decode())
        times, memory_mb = [], []
        for _ in range(REPEATS):
            started = cpu_s(tab)
            if page.evaluate(ASK, "estimate") != "known":
                raise SystemExit("the view was not recognised")
            times.append(cpu_s(tab) - started)
            memory_mb.append(resident_mb(tab))
        profile.close()
    ours, native = statistics.median(times), native_s(kept, large)
    print(f"12 megapixels: {ours:.2f} s, natively {native:.2f} s; {ours / native:.1f} times")
    print(f"the tab: up to {max(memory_mb):.0f} MB; load {os.getloadavg()[0]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("app", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--no-download", action="store_true", help="Brotli takes two minutes")
    given = parser.parse_args()
    in_browser(given.app, *photos_of(given.data))
    if not given.no_download:
        download(given.app)


if __name__ == "__main__":
    main()
