"""How fast a run of 10,000 rounds opens, and whether 50 viewers lose requests or stall training.

Run: python benchmarks/dashboard.py    (needs Chromium on PATH)
"""

import asyncio
import json
import os
import secrets
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path

import httpx
from playwright.sync_api import CDPSession, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from visionair_server.rounds.run_store import FILE_NAME, RunStore

ROUNDS, VIEWERS, WATCHED_S = 10_000, 50, 15
VISIONAIR = (sys.executable, "-m", "visionair")
TOKEN = os.environ["VISIONAIR_TOKEN"] = secrets.token_urlsafe()
AS_OWNER = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "trust_env": False}
# Milliseconds from the start of navigation until that many charts hold a drawing.
_TIMER = """
window.drawn = {};
new MutationObserver(() => {
  drawn[document.querySelectorAll(".plot:has(.trace)").length] ??= performance.now();
}).observe(document, {subtree: true, childList: true});
"""


@contextmanager
def running(*arguments: str | Path) -> Iterator[subprocess.Popen[str]]:
    command = [*VISIONAIR, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def lengthen(folder: Path) -> None:
    """Repeat a finished run's records up to ROUNDS, since training that many takes minutes."""
    with closing(sqlite3.connect(folder / FILE_NAME)) as database, database:
        real = [json.loads(text) for (text,) in database.execute("SELECT json FROM rounds")]
        numbers = range(len(real) + 1, ROUNDS + 1)
        rows = ((n, json.dumps(real[n % len(real)] | {"number": n})) for n in numbers)
        database.executemany("INSERT INTO rounds VALUES (?, ?)", rows)
        database.execute("UPDATE state SET round = ?", (ROUNDS,))
        database.execute(
            "UPDATE notes SET json = json_set(json, '$.settings.rounds', ?) WHERE name = ?",
            (ROUNDS, "simulation"),
        )


def time_opening(link: str, run_id: str, profile: Path) -> None:
    """Time a run's page in a profile on disk, where Chromium keeps its compiled scripts."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch_persistent_context(
            profile,
            executable_path=shutil.which("chromium"),
            viewport={"width": 1440, "height": 900},
            args=["--disable-gpu"],
        )
        browser.add_init_script(_TIMER)
        for case in ("first visit ever", "second visit", "later visit", "from the list"):
            page = browser.new_page()
            tools = browser.new_cdp_session(page)
            tools.send("Performance.enable", {"timeDomain": "threadTicks"})
            start_ms = start_cpu_s = 0.0
            if case == "from the list":
                page.goto(f"{link}?token={TOKEN}")
                page.locator(".runs a").wait_for()
                page.evaluate("import('/static/web/charts.js').then(c => c.loadPlotly())")
                start_cpu_s = main_thread_s(tools)
                start_ms = page.locator(".runs a").evaluate("a => (a.click(), performance.now())")
            else:
                page.goto(f"{link}?token={TOKEN}#/runs/{run_id}")
            page.locator(".plot:has(.trace)").nth(4).wait_for(state="attached")
            first, last = ((page.evaluate("drawn")[n] - start_ms) / 1000 for n in "15")
            print(
                f"{case}: curve in {first:.2f} s, all charts in {last:.2f} s; "
                f"{main_thread_s(tools) - start_cpu_s:.2f} s of CPU in the page"
            )
            page.close()
        browser.close()


def main_thread_s(tools: CDPSession) -> float:
    metrics = tools.send("Performance.getMetrics")["metrics"]
    return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")


def dashboard_cpu_s(link: str) -> float:
    """Return the dashboard's CPU time, which is known on Linux only."""
    families = text_string_to_metric_families(httpx.get(f"{link}metrics", **AS_OWNER).text)
    spent = (one.samples[0].value for one in families if one.name == "process_cpu_seconds")
    return next(spent, float("nan"))


async def watch(run_url: str) -> None:
    """Have each viewer ask what an open page asks, once a second."""
    waits: list[float] = []
    lost = 0
    end = time.monotonic() + WATCHED_S

    async def viewer(number: int) -> None:
        nonlocal lost
        async with httpx.AsyncClient(verify=False, **AS_OWNER) as client:
            await asyncio.sleep(number / VIEWERS)
            while time.monotonic() < end:
                for url in (run_url, f"{run_url}/rounds"):
                    started = time.perf_counter()
                    try:
                        (await client.get(url)).raise_for_status()
                    except httpx.HTTPError:
                        lost += 1
                    waits.append(1000 * (time.perf_counter() - started))
                await asyncio.sleep(1)

    await asyncio.gather(*map(viewer, range(VIEWERS)))
    print(
        f"{VIEWERS} viewers: {len(waits)} requests, {lost} lost; median "
        f"{statistics.median(waits):.0f} ms, 99th percentile "
        f"{statistics.quantiles(waits, n=100)[-1]:.0f} ms"
    )


def report_pace(case: str, folder: Path, since: float) -> None:
    with closing(RunStore.open(folder)) as store:
        ends = [r.finished_at for r in store.records(ROUNDS + 1) if r.finished_at >= since]
    now = time.time()
    gap = max(later - earlier for earlier, later in pairwise([since, *ends, now]))
    print(f"training, {case}: {len(ends) / (now - since):.1f} rounds/s, longest gap {gap:.2f} s")


def main(folder: Path) -> None:
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    with running("simulate", "--devices", "8", "--rounds", "50", "--out", folder) as simulation:
        assert simulation.wait() == 0
    lengthen(folder)
    with running("dashboard", folder, "--port", "0") as dashboard:
        assert dashboard.stdout
        link = dashboard.stdout.readline().partition("?")[0]
        run_id = httpx.get(f"{link}api/runs", **AS_OWNER).json()["runs"][0]["id"]
        time_opening(link, run_id, folder.with_name("profile"))

        with running("simulate", "--resume", "--out", folder, "--rounds", "1000000") as training:
            with closing(RunStore.open(folder)) as store:
                while not store.records(ROUNDS + 30) and training.poll() is None:
                    time.sleep(0.5)
            since = time.time()
            time.sleep(WATCHED_S)
            report_pace("no viewers", folder, since)
            cpu_s, since = dashboard_cpu_s(link), time.time()
            asyncio.run(watch(f"{link}api/runs/{run_id}"))
            report_pace(f"{VIEWERS} viewers", folder, since)
            print(f"dashboard: {(dashboard_cpu_s(link) - cpu_s) / WATCHED_S:.0%} of a core")
    print(f"load at the end {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch) / "long")
