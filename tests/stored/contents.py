"""What the product finds in a folder of fixtures, as plain values.

`make.py` records these when it writes the fixtures, and the tests read them again. When an
interface changes, change the function here; the recorded values stay as they are.
"""

import json
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from visionair_client.device import Device
from visionair_client.membership import Membership
from visionair_client.monitor.alerts import Alerts, alert_limits_pm25
from visionair_client.monitor.history import History
from visionair_client.monitor.settings import MonitorSettings
from visionair_client.page.place import saved_place
from visionair_data.bulletin.bulletin import Bulletin
from visionair_data.manifests.manifest import manifest_sources
from visionair_data.readings.calibration import Calibration
from visionair_data.readings.reader import read_readings
from visionair_model.estimator.scale import from_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.inputs import input_values
from visionair_model.model.spec import CURRENT
from visionair_model.protocol.wire import Invitation, digest
from visionair_server.deployment.folder import ServerFolder
from visionair_server.rounds.run_migration import moments_in
from visionair_server.rounds.run_store import RunStore
from visionair_sim.datasets.table_file import load_table
from visionair_sim.runs.preparation import load_tables
from visionair_sim.runs.simulate import stored_plan

ROOT = Path(__file__).parents[2]
PACKAGES = ("visionair/**/*.py", "visionair_web/**/*.py", "*/visionair_*/**/*.py")
# Worked out again when their version differs, so they need no fixture.
CACHES = ("simulations/visionair_sim/datasets/cache.py",)
# JPEG decoders and image filters differ a little between versions and processors.
ESTIMATE_TOLERANCE = 0.05


def versions():
    """Every `FORMAT_VERSION` in the source, by its module's file, and the features' version."""
    found = {
        path.relative_to(ROOT).as_posix(): int(line.split()[2])
        for pattern in PACKAGES
        for path in sorted(ROOT.glob(pattern))
        for line in path.read_text("utf-8").splitlines()
        if line.startswith("FORMAT_VERSION = ")
    }
    formats = {name: version for name, version in found.items() if name not in CACHES}
    return formats | {"features": CURRENT.feature_version}


def checkpoint(folder):
    model = Checkpoint.load(folder / "run" / "model.safetensors")
    return _model(model) | {"estimate": _estimate(folder, folder / "no-device", model)}


def run(folder):
    table = load_table(folder / "run" / "table.safetensors")
    with closing(RunStore.open(folder / "run")) as store:
        return _rounds(store) | {
            "options": stored_plan(folder / "run").options(),
            "results": store.note("results"),
            "table": _table(table),
        }


def sweep(folder):
    (path,) = (folder / "sweep").glob("*/")
    plan = stored_plan(path)
    tables = load_tables(plan, path)
    with closing(RunStore.open(path)) as store:
        return _rounds(store) | {
            "options": plan.options(),
            "before_change": store.note("before_change"),
            "tables": {"before": _table(tables.before), "after": _table(tables.after)},
        }


def server(folder):
    with ServerFolder(folder / "server") as opened:
        # Whether an invitation has expired depends on the day.
        members = [
            asdict(member) | {"standing": member.standing.replace("expired", "invited")}
            for member in opened.members()
        ]
        return _rounds(opened.store) | {
            "status": asdict(opened.status())
            | {"outlook": None},  # which is worked out, not stored
            "contributions": [digest(numbers) for _, numbers in opened.store.inbox.uploads()],
            "settings": asdict(opened.settings),
            "members": members,
            "releases": sorted(opened.store.releases()),
            "rollbacks": list(map(asdict, opened.store.rollbacks())),
            "readings": _columns(read_readings([opened.path / "city-readings.csv"]).table),
        }


def invitation(folder):
    return asdict(Invitation.parse((folder / "invitation.txt").read_text()))


def library(folder):
    with Device(folder / "device") as device:
        photos = [
            asdict(entry) | {"picture": digest(device.picture(entry.id))}
            for entry in device.entries()
        ]
        model = _model(device.shared_model())
    for photo in photos:
        if photo["conditions"]["typical_pm25"] is None:  # as in every library from before it
            del photo["conditions"]["typical_pm25"]
    return {"photos": photos, "model": model, "estimate": _estimate(folder, folder / "device")}


def membership(folder):
    with Membership(folder / "device") as opened:
        sent = []
        for entry in opened.sent(1000):
            headers, body = opened.content_sent(entry.id)
            sent.append(asdict(entry) | {"headers": headers, "body": digest(body)})
        return {
            "standing": asdict(opened.standing()),
            "choices": {name: opened.note(name) for name in ("watch", "max_km", "minutes_an_hour")},
            "watched": sorted(opened.watched()),
            "sent": sent,
        }


def bulletin(folder):
    opened = Bulletin.from_bytes((folder / "device" / "bulletin.json").read_bytes())
    city_map = {
        name: {"shape": values.shape, "sum": np.nansum(values)}
        for name, values in vars(opened.map).items()
    }
    return {"readings": _columns(opened.readings.dropna(axis=1)), "map": city_map}


def place(folder):
    return saved_place(folder / "device").model_dump(exclude_none=True)


def calibration(folder):
    opened = Calibration.load(folder / "calibration.json")
    pm25 = opened.apply(np.array([10.0, 50, 200]), np.array([30.0, 60, 90]))
    return {"pm25": pm25.tolist(), "held_out_r2": opened.held_out_r2}


def monitor(folder):
    with closing(History(folder / "device")) as history:
        alerts, frames = history.note("alerts"), history.frames(0, 2e9)
        settings = MonitorSettings.remembered(folder / "device")
        limits = alert_limits_pm25(settings.scale, settings.alert_above)
        alerts = Alerts.model_validate_json(alerts or "{}")
        alerts.follow_limits(limits, settings.alert_above)
        return {
            "settings": settings.model_dump(mode="json") | {"alert_above": limits[0]},
            "frames": [frame[:7] for frame in frames],
            "quantiles": [frame.distribution.quantiles.tolist() for frame in frames],
            "readings": history.readings(0, 2e9),
            "episode": bool(alerts.limit_exceeded(limits)),
        }


READERS = {
    reader.__name__: reader
    for reader in (
        *(checkpoint, run, sweep, server, invitation, library),
        *(membership, bulletin, place, calibration, monitor),
    )
}


def read(name, folder):
    return json.loads(json.dumps(READERS[name](folder), default=str, allow_nan=False))


def assert_holds(found, expected, where=""):
    """A later release may add a name, but may lose or change none."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert name in found, f"{where}/{name} is lost"
            assert_holds(found[name], value, f"{where}/{name}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{where}/{index}")
    elif isinstance(expected, float) and "/estimate/" in where:
        assert found == pytest.approx(expected, rel=ESTIMATE_TOLERANCE), where
    elif isinstance(expected, float):
        # Sums of single-precision numbers, but also Unix times.
        assert found == pytest.approx(expected, abs=min(1e-5 * abs(expected), 0.5)), where
    else:
        assert found == expected, where


def still_holding(recorded):
    """A release with later features measures views anew, and may weigh the evidence otherwise."""
    if recorded["versions"].get("features", 1) == CURRENT.feature_version:
        return recorded
    held = without_derived(recorded) | {"versions": recorded["versions"]}
    for kind in ("checkpoint", "library"):
        held[kind]["estimate"] = {k: held[kind]["estimate"][k] for k in ("view", "refused")}
    # Before there was a prior, a stranger's estimate was what the network said.
    held["checkpoint"]["estimate"]["network_pm25"] = recorded["checkpoint"]["estimate"].get(
        "network_pm25", recorded["checkpoint"]["estimate"]["pm25"]
    )
    return held


def without_derived(expected):
    """What still holds once the features have changed: models get new ids, photos new numbers."""
    if isinstance(expected, list):
        return list(map(without_derived, expected))
    if not isinstance(expected, dict):
        return expected
    gone = {"features", "state", "published_id", "contributions"}
    gone |= {"id", "counts"} if "provenance" in expected else set()
    # The first release had these from devices' histograms, which could tell their places.
    gone |= {"device_rmse", "device_coverage", "untried"}
    return {name: without_derived(value) for name, value in expected.items() if name not in gone}


def _model(model):
    counts = {"inputs": float(model.input_counts.sum())}
    return {"id": model.id, "provenance": asdict(model.provenance), "counts": counts}


def _rounds(store):
    state = store.latest()
    moments = moments_in(state.strategy_state, state.checkpoint.spec)
    return {
        "rounds": list(map(asdict, store.records())),
        "checkpoints": {number: _model(store.checkpoint(number)) for number in store.kept_rounds()},
        "published": store.published_round(),
        "state": [float(np.abs(part).sum()) for part in (moments, state.private_step)],
    }


def _estimate(folder, home, model=None):
    """Of a photo that is not in the library."""
    with Device(home) as device:
        (found,) = device.estimate(manifest_sources(folder / "photo.csv"), model)
    said = {name: getattr(found, name) for name in ("pm25", "low", "high", "view", "refused")}
    if model:
        (source,) = manifest_sources(folder / "photo.csv")
        row = model.spec.inputs.scaled([input_values(found.features, source.conditions)])
        said["network_pm25"] = from_log(model.evidence(row).averaged().log_pm25).item()
    return said


def _table(table):
    return {"rows": len(table), "sums": table.astype(float).sum().to_dict()}


def _columns(table):
    return table.to_dict("list")
