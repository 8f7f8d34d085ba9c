"""Write one of everything that this release stores, from rendered and made-up data.

    python tests/stored/make.py v3

It writes v3/files.zip and v3/expected.json, in about a minute.
docs/architecture.md says when to run it.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import chdir, contextmanager, suppress
from dataclasses import replace
from datetime import UTC
from pathlib import Path

import contents
import numpy as np
import pandas as pd

from visionair_client.device import Device
from visionair_client.federation import joining
from visionair_client.federation.enrolment import enrol
from visionair_client.federation.watch import Watch
from visionair_client.membership import Membership
from visionair_client.monitor.alerts import Alerts, Switch
from visionair_client.monitor.history import SEEN, FrameRecord, History, Reading
from visionair_client.monitor.settings import MonitorSettings
from visionair_client.page.place import Place, save_place
from visionair_data.photos.source import Source
from visionair_model.protocol.wire import Invitation
from visionair_server.deployment.folder import ServerFolder
from visionair_sim.datasets.table_file import load_table
from visionair_sim.engines.federation import federate
from visionair_sim.runs.plan import Simulation
from visionair_sim.world.city import City

COMMAND = (sys.executable, "-m", "visionair")
EPSILON = 50
KEPT = (
    *("run", "sweep", "sweep.toml", "server", "device"),
    *("calibration.json", "invitation.txt", "photo.jpg", "photo.csv"),
)
# Not left to the defaults, which may change.
TRAINING = {"epochs": 2, "batch_size": 32, "per_round": 5}
SWEEP = {
    "devices": 6,
    "rounds": 2,
    "strategy": "fedavg",
    "scenario": "season",
    "change_after": 1,
    "seed": [0, 1],
}
# Private keys; certificates, which expire; and what is never read again.
LEFT_OUT = ("*.key", "*.crt", "*.lock", "*.png", "rounds.csv")


def visionair(words):
    return subprocess.run([*COMMAND, *words.split()], check=True, stdout=subprocess.PIPE).stdout


def make_photos():
    """Six shots of one view. The last is to be estimated, and the one before it to be watched."""
    shots = City(0).shots(0)
    ((view, _),) = Counter(shot.view for shot in shots).most_common(1)
    *kept, watched, asked = [shot for shot in shots if shot.view == view][:6]
    Path("photo.jpg").write_bytes(asked.jpeg)
    known = vars(asked.conditions) | {"taken_at": asked.conditions.taken_at.isoformat()}
    pd.DataFrame([{"photo": "photo.jpg"} | known]).to_csv("photo.csv", index=False)
    Path("camera").mkdir()
    when = watched.conditions.taken_at.astimezone(UTC)
    Path(f"camera/{when:%Y%m%d-%H%M%S}.jpg").write_bytes(watched.jpeg)
    return kept, watched


def other_view():
    """Shots of a second view, so that the stored signatures decide the order of the two."""
    shots = City(0).shots(1)
    ((view, _),) = Counter(shot.view for shot in shots).most_common(1)
    return [shot for shot in shots if shot.view == view][:3]


def make_runs():
    """A run, and a sweep of a scenario that has the first of its two runs."""
    options = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in TRAINING.items())
    visionair(f"simulate --out run --devices 6 --rounds 3 --strategy fedadam --no-rivals {options}")
    lines = (f"{name} = {json.dumps(value)}\n" for name, value in (SWEEP | TRAINING).items())
    Path("sweep.toml").write_text("".join(lines))
    visionair("sweep sweep.toml --out sweep")
    shutil.rmtree("sweep/seed=1")


def make_readings(shot):
    """Three stations in the hours around the shot, one of them beside it."""
    known = shot.conditions
    hour = pd.Timestamp(known.taken_at).tz_convert(UTC).floor("h")
    rows = [
        {"station": f"s{n}", "lat": known.lat + 0.03 * n, "lon": known.lon, "minutes": 60}
        | {"time": hour + pd.Timedelta(hours=h), "pm25": round(shot.pm25 + n + h / 4, 1)}
        | {"temperature_c": 12 + h, "humidity_pct": 60 - h}
        for n in range(3)
        for h in range(-4, 2)
    ]
    pd.DataFrame(rows).to_csv("readings.csv", index=False)


def make_calibration():
    rng = np.random.default_rng(0)
    times = pd.date_range("2025-01-01", periods=120, freq="h", tz=UTC)
    air, humidity = rng.uniform(5, 80, 120).round(1), rng.uniform(30, 90, 120).round()
    raw = (air * (1.2 + humidity / 200) + rng.normal(0, 1, 120)).round(1)
    station = pd.DataFrame({"time": times, "lat": 45.5, "lon": 9.2, "pm25": air})
    station.to_csv("station.csv", index=False)
    station.assign(pm25=raw, humidity_pct=humidity).to_csv("sensor.csv", index=False)
    visionair("dataset calibrate --sensor sensor.csv --readings station.csv")


def make_server():
    """Simulated phones take its rounds, which spares the script a process for each."""
    cohort = 5
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    # Not from the starter model, which has seen real photos.
    visionair(
        f"server init --dir server --model run/model.safetensors --port {port} "
        f"--per-round {cohort} --strategy fedavg --epsilon {EPSILON}"
    )
    table = load_table(Path("run/table.safetensors"))
    with ServerFolder(Path("server")) as server:

        class WithServersSettings(Simulation):
            settings = server.settings

        plan = WithServersSettings(dropout=0, late=0)
        for last in (1, 3):
            federate(table, server.store, plan, extra_devices=cohort, last_round=last)
            if last == 1:
                server.roll_back(0)
    Path("invitation.txt").write_bytes(visionair("server invite waiting --dir server"))


@contextmanager
def serving():
    words = "server run --dir server --readings readings.csv --dashboard-port 0"
    with subprocess.Popen([*COMMAND, *words.split()], stderr=subprocess.PIPE) as process:
        try:
            assert any(b"Serving" in line for line in process.stderr), "the server did not start"
            yield
        finally:
            process.send_signal(signal.SIGTERM)


def make_device(kept, watched):
    home, known = Path("device"), watched.conditions
    sources = [Source(s.jpeg, f"{n}.jpg", s.conditions, s.pm25) for n, s in enumerate(kept)]
    with Device(home) as device:
        device.add([*sources[:3], replace(sources[3], name="Città, no label.jpg")])
        device.label(sources[3].id(), None)
        device.add(
            [Source(s.jpeg, f"other-{n}.jpg", s.conditions) for n, s in enumerate(other_view())]
        )
    save_place(home, Place(lat=known.lat, lon=known.lon))

    def until_labelled(line):
        if line.startswith("The bulletin labelled"):
            raise KeyboardInterrupt

    with serving(), ServerFolder(Path("server")) as server:
        with Membership(Path("other-device")) as other:
            enrol(Invitation.parse(server.invite("gone")[1]), other)
        server.revoke("gone")
        watch = Watch("camera", known.lat, known.lon, "UTC")
        choices = {"watch": vars(watch), "allows_unmasked": True, "max_km": 2, "minutes_an_hour": 5}
        with suppress(KeyboardInterrupt):
            joining.join(Invitation.parse(server.invite("roof")[1]), choices, until_labelled, home)
        joining.join(None, {}, print, home, once=True)
    with Membership(home) as membership:
        membership.set_paused(True)


def make_monitor(home):
    MonitorSettings(source="0", lat=45.5, lon=9.2, name="Roof", alert_above=(30, 80)).remember(home)
    history = History(home)
    quantiles = np.array([3, 5, 7, 8, 9.5, 12, 15, 20, 40], "<f4").tobytes()
    history.add_frame(FrameRecord(1.7e9, SEEN, 10, 5, 20, "labels", 1.1, quantiles))
    history.add_readings([Reading(1.7e9, "station", 1.7e9 - 3600, 9)])
    history.keep_note("alerts", Alerts(switches={"above 30": Switch(on=True)}).model_dump_json())
    history.save()
    history.close()


def check_anonymous(folder, work):
    for path in filter(Path.is_file, folder.rglob("*")):
        for private in (work, contents.ROOT, Path.home(), "PRIVATE KEY"):
            assert str(private).encode() not in path.read_bytes(), f"{path} holds {private}"


def main(name):
    if (target := Path(__file__).resolve().with_name(name)).exists():
        sys.exit(f"{target} exists, and released fixtures never change; give a new name")
    with tempfile.TemporaryDirectory() as work, chdir(work):
        os.environ["VISIONAIR_HOME"] = str(Path(work, "home"))
        make_runs()
        kept, watched = make_photos()
        make_readings(watched)
        make_calibration()
        make_server()
        make_device(kept, watched)
        make_monitor(Path("device"))
        with ServerFolder(Path("server")) as server:
            server.store.keep_note("command_folder", None)  # it is this machine's

        def unwanted(folder, names):
            extra = set(names) - set(KEPT) if folder == "." else set()
            # That lock marks its folder as a sweep's.
            return extra | shutil.ignore_patterns(*LEFT_OUT)(folder, names) - {"sweep.lock"}

        shutil.copytree(".", made := Path("made"), ignore=unwanted)
        expected = {name: contents.read(name, made) for name in contents.READERS}
        recorded = json.dumps({"versions": contents.versions()} | expected, indent=1)
        (made / "expected.json").write_text(f"{recorded}\n")
        check_anonymous(made, work)
        target.mkdir()
        shutil.move(made / "expected.json", target)
        shutil.make_archive(target / "files", "zip", made)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
