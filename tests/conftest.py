import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

# BLAS's threads spin while they wait for a core, which tests in parallel never leave free.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real photos and readings, which is not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("VISIONAIR_TEST_DATA", default)).resolve()
    if not folder.is_dir():
        reason = f"no real data in {folder}; set VISIONAIR_TEST_DATA"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return folder


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """Link a home to one cache of measured photos, so that all workers render a phone only once."""
    from visionair_data.research_cache import research_cache

    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "measured"
    shared.mkdir(exist_ok=True)

    def link(home):
        research_cache(home).parent.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(OSError):  # Windows may not allow links
            research_cache(home).symlink_to(shared, target_is_directory=True)
        return home

    return link


@pytest.fixture
def undrawn(monkeypatch):
    """A run's plots are made but not turned into pixels, which takes half a second."""
    import visionair_sim.sweeps.curves  # noqa: F401  (which keeps the real one for its own figures)

    monkeypatch.setattr("visionair_sim.evaluation.plots.save", lambda figure, path: None)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory, shared_cache):
    """Wider fixtures run before `private_home` does, and some fill the feature cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VISIONAIR_HOME", str(shared_cache(tmp_path_factory.mktemp("home"))))
        yield


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """No test touches the device state of whoever runs it."""
    monkeypatch.setenv("VISIONAIR_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def visionair():
    """Run the command line in a process of its own, as a user does."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "visionair", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run the command line in this process and the test's folder, so that TensorFlow loads once."""
    from visionair.cli import main

    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["visionair", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        stdout, stderr = capsys.readouterr()
        assert stop.value.code == status, stderr
        return SimpleNamespace(stdout=stdout, stderr=stderr)

    return run


@pytest.fixture(scope="session")
def chromium_flags():
    """A browser that resolves no outside name, and does not load its address bar for each test."""
    costly = """WebUIOmniboxPopup WebUIOmniboxAimPopup WebUIOmniboxFullPopup InitialWebUI
        WebUIReloadButton PreloadTopChromeWebUI SpareRendererForSitePerProcess"""
    # Playwright switches these off itself, but Chromium heeds only the last such list.
    as_playwright = """AimEnabled AvoidCorsURLLoaderRestartOnRedirect DestroyProfileOnBrowserClose
        AvoidUnnecessaryBeforeUnloadCheckSync HttpsFirstBalancedModeAutoEnable HttpsUpgrades
        LensOverlay MediaRouter NetworkTimeServiceQuerying OptimizationHints PaintHolding
        PreconnectToSearch SuppressFullscreenFromUnfocusedView ThirdPartyStoragePartitioning"""
    return [
        "--disable-gpu",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
        "--disable-features=" + ",".join(costly.split() + as_playwright.split()),
    ]


@pytest.fixture
def fix_interval(monkeypatch):
    """Makes this process's estimates these, to see how each kind of interval is presented."""
    from visionair_client.estimating.predictor import Predictor
    from visionair_model.estimator.distribution import Distribution

    predict = Predictor.predict

    def fix(low, pm25, high):
        def fixed(self, rows, *arguments):
            parts = (np.stack([part] * len(rows)) for part in Distribution.through(low, pm25, high))
            found = predict(self, rows, *arguments)
            vars(found)["distribution"] = Distribution(*parts)
            return found

        monkeypatch.setattr(Predictor, "predict", fixed)

    return fix


@pytest.fixture(scope="session")
def planted():
    """Make examples whose PM2.5 follows a known law: haze to the power of one, less humidity."""
    from visionair_model.estimator.scale import from_log
    from visionair_model.model.examples import Examples
    from visionair_model.model.spec import CURRENT

    def make(rows=400, seed=0, noise=0.15, offset=0.0, slope=1.0, a_day=2):
        rng = np.random.default_rng(seed)
        inputs = rng.normal(0, 1, (rows, len(CURRENT.inputs.names))).astype(np.float32)
        inputs[:, CURRENT.inputs.in_blocks("past")] = np.nan
        # It never rains, and the view is neither blind nor saturated.
        inputs[:, CURRENT.inputs.column["log_precip"]] = 0
        inputs[:, CURRENT.inputs.named("distant_veil", "scenery_veil")] = np.nan
        inputs[:, CURRENT.inputs.named("view_log_air_depth", "log_air_depth")] = 1.5
        inputs[:, CURRENT.inputs.named("view_log_blank_noise", "log_blank_noise")] = -3
        inputs[:, CURRENT.inputs.column["humidity_growth"]] *= 0.5
        log_pm25 = 3.6 + offset + rng.normal(0, noise, rows)
        log_pm25 += slope * 0.35 * inputs[:, CURRENT.inputs.column["far_haze"]]
        log_pm25 -= 0.4 * inputs[:, CURRENT.inputs.column["humidity_growth"]]
        day = np.arange(rows) // a_day
        return Examples(inputs, from_log(log_pm25), day, day % 5, np.zeros(rows, int))

    return make


@pytest.fixture(scope="session")
def trained_on():
    """Train a model from scratch in NumPy, which takes TensorFlow's steps without its start-up."""
    from dataclasses import replace

    from visionair_model.model.checkpoint import Checkpoint, Provenance
    from visionair_model.model.descent import with_numpy
    from visionair_model.model.recipe import Recipe
    from visionair_model.model.trainer import train_to_best

    def train(examples, *provenance):
        start = Checkpoint.untrained(Provenance(*provenance))
        weights = train_to_best(start, examples, Recipe(), 0, with_numpy)
        return replace(start, weights=weights, input_counts=examples.input_counts)

    return train


@pytest.fixture(scope="session")
def planted_model(planted, trained_on):
    return trained_on(planted(1000), "a test", ["planted"])


@pytest.fixture(scope="session")
def album(tmp_path_factory):
    """A manifest of two rendered phones' photos. Its `view` column says which scene each shows."""
    import pandas as pd

    from visionair_sim.world.city import City

    folder, rows = tmp_path_factory.mktemp("album"), []
    for phone in (0, 1):
        for number, shot in enumerate(City(0).shots(phone)[:24]):
            name = f"{phone}-{number:02}.jpg"
            (folder / name).write_bytes(shot.jpeg)
            known = vars(shot.conditions) | {"taken_at": shot.conditions.taken_at.isoformat()}
            if phone:  # a stand-in for a station 7 km away
                known |= {"past_pm25": shot.pm25 + number, "past_age_h": 2, "past_km": 7}
            about = {"photo": name, "site": f"phone-{phone}", "pm25": shot.pm25, "view": shot.view}
            rows.append(about | known)
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"
