"""Use the VisionAir that this Python has installed, from an empty folder, as a new user would."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from urllib.parse import urljoin

import httpx

from visionair_sim.world.city import City

COMMAND = str(Path(sys.executable).with_name("visionair"))
EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "own_strategy.py"
_ASSET = re.compile(r"""["'](/?static/[\w./-]+\.\w+|\.\.?/[\w/-]+\.js)["']""")


def run(line: str) -> None:
    subprocess.run([COMMAND, *line.split()], check=True)


def visit(
    line: str, route: str, expected: str, photo: bytes | None = None, command: str = COMMAND
) -> None:
    """Fetch the page, every script and style that it leads to, and one route of its API."""
    with subprocess.Popen([command, *line.split()], stdout=subprocess.PIPE, text=True) as server:
        try:
            link, _, token = server.stdout.readline().strip().partition("?token=")
            bearer = {"Authorization": f"Bearer {token}"}
            with httpx.Client(headers=bearer, trust_env=False, timeout=120) as client:
                waiting, seen = [link], {link}
                for url in waiting:
                    text = client.get(url).raise_for_status().text
                    new = {urljoin(url, path) for path in _ASSET.findall(text)} - seen
                    waiting += [] if "plotly.min" in url else new
                    seen |= new
                answer = client.request("POST" if photo else "GET", link + route, content=photo)
            assert len(waiting) > 10, waiting
            assert expected in answer.raise_for_status().text, answer.text
            print(f"{line}: served {len(waiting)} files and {route}")
        finally:
            server.terminate()


def own_strategy() -> None:
    """The documented example, and the dashboard's comparison of its runs."""
    import pandas as pd

    subprocess.run([sys.executable, EXAMPLE], check=True)
    table = pd.read_csv("runs/mine/table.csv")
    assert table["runs"].tolist() == [3] * 6, table
    assert table["rmse"].nunique() == 6, table
    uploads = table.groupby("mods")["upload_mb"].mean()
    assert uploads["TopK"] < 0.12 * uploads["none"], table
    assert "Midhinge" in Path("runs/mine/table.tex").read_text("utf-8")
    assert Path("runs/mine/curves.pdf").read_bytes().startswith(b"%PDF")
    visit("dashboard runs/mine --port 0", "api/comparison?folder=.", '"averaged":3')


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["VISIONAIR_HOME"] = str(Path(folder) / "home")
        Path("photo.jpg").write_bytes(jpeg := City().shots(0)[0].jpeg)
        run("estimate photo.jpg")
        run("simulate --devices 4 --rounds 10 --out run")
        run("estimate photo.jpg --model run/model.safetensors")
        visit("dashboard run --port 0", "api/runs", '"stage":"finished"')
        own_strategy()
        visit("app --port 0", "api/estimate", '"refused":null', jpeg)
