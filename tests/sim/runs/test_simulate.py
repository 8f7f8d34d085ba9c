import gc
import signal
import subprocess
import sys
import time
import tracemalloc
from contextlib import closing, contextmanager

import numpy as np
import pandas as pd
import pytest

import visionair
from visionair_model.errors import InputError
from visionair_model.estimator.scale import from_log
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.spec import CURRENT
from visionair_server.rounds.run_store import RunStore
from visionair_sim.datasets.table import examples_of
from visionair_sim.engines.federation import federate, in_process
from visionair_sim.engines.grid import InProcessGrid
from visionair_sim.runs.plan import Simulation
from visionair_sim.runs.simulate import resume, simulate

RELIABLE = {"dropout": 0, "late": 0}


@pytest.fixture(scope="module")
def table(planted):
    """Sixty phones with 30 photos each, of which 6 are held out."""
    rows = planted(1800)
    about = {"pm25": rows.pm25, "day": rows.day, "fold": rows.fold, "view": -1, "refused": False}
    device = np.arange(1800) // 30
    return pd.DataFrame(rows.inputs, columns=CURRENT.inputs.names).assign(
        **about, device=device, site=device, test=np.arange(1800) % 30 < 6
    )


def run(table, progress=lambda *_: None, engine=in_process, **options):
    with closing(RunStore()) as store:
        store.begin(Checkpoint.untrained(Provenance()))
        checkpoint = federate(table, store, Simulation(**options), None, progress, engine=engine)
        return checkpoint, store.records()


@pytest.fixture(scope="module")
def error(table):
    """The network's RMSE as a share of that of the mean. An estimate would add a prior's pull."""
    test = examples_of(table[table["test"]])

    def share(checkpoint):
        said = from_log(checkpoint.evidence(test.inputs).averaged().log_pm25)
        return np.sqrt(np.mean((said - test.pm25) ** 2)) / test.pm25.std()

    return share


@pytest.mark.parametrize("strategy", ["fedavg", "fedprox", "fedadam", "median"])
def test_every_strategy_learns(table, error, strategy):
    assert error(run(table, rounds=40, strategy=strategy)[0]) < 0.6


def test_a_private_run_learns(table, error):
    """On average, since one draw of the noise differs from the next by a tenth or more."""
    runs = [run(table, rounds=10, per_round=35, epsilon=20, seed=n, **RELIABLE) for n in (0, 1)]
    assert np.mean([error(checkpoint) for checkpoint, _ in runs]) < 0.8
    assert [records[-1].epsilon for _, records in runs] == pytest.approx([20, 20], abs=1e-3)


def test_the_median_withstands_poisoned_phones(table, error):
    plain, robust = (
        error(run(table, poisoned=0.25, rounds=20, per_round=10, strategy=strategy)[0])
        for strategy in ("fedavg", "median")
    )
    assert robust < 0.8 < 1 < plain


def test_phones_drop_out_and_run_late_as_often_as_asked(table):
    records = run(table, dropout=0.3, late=0.1, rounds=5, per_round=40)[1]
    lost = pd.DataFrame(record.dropped for record in records).sum() / 200
    assert lost.to_dict() == pytest.approx({"offline": 0.3, "late": 0.1}, abs=0.1)
    assert all(r.answered + sum(r.dropped.values()) == r.asked == 40 for r in records)


@pytest.mark.parametrize(
    "settings", [{}, {"secure": True}, {"epsilon": 50, "per_round": 20}], ids=str
)
def test_one_seed_gives_the_same_weights_twice(table, settings):
    first, again, other = (
        run(table, rounds=2, seed=seed, **settings)[0].to_bytes() for seed in (4, 4, 5)
    )
    assert first == again != other


def test_memory_stays_flat(table):
    held = {}

    def progress(stage, done, total):
        if done == 5:
            tracemalloc.start()
        if done in (10, 30):
            gc.collect()
            held[done] = tracemalloc.get_traced_memory()[0]

    try:
        # Each device's rows are prepared once, so all must have been drawn before the measuring.
        run(table[table["device"] < 4], progress=progress, rounds=30, per_round=3, **RELIABLE)
    finally:
        tracemalloc.stop()
    # One message kept from each device in each round would be 2 MB.
    assert held[30] - held[10] < 100_000


def test_a_run_that_learns_nothing_says_why(album, tmp_path):
    plan = Simulation((album,), rounds=3, dropout=1, late=0)
    with pytest.raises(InputError, match=r"no round changed the model \(\d+ × offline\)"):
        simulate(plan, tmp_path / "run")


def test_too_few_devices_for_the_privacy_asked_leave_no_run_behind(album, tmp_path):
    in_two = {"partition": lambda photos, *_: photos["day"] % 2}
    plan = Simulation.of({"data": [album], "rounds": 3, "epsilon": 8} | in_two)
    with pytest.raises(InputError, match="devices in each round, not 2"):
        simulate(plan, tmp_path / "run")
    assert not list((tmp_path / "run").iterdir())


def test_a_new_run_never_overwrites_an_old_one(command, tmp_path):
    with closing(RunStore.create(tmp_path / "run")) as store:
        store.begin(Checkpoint.untrained(Provenance()))
    before = (tmp_path / "run" / "run.sqlite").read_bytes()
    assert "--resume" in command("simulate", "--out", tmp_path / "run", status=1).stderr
    assert (tmp_path / "run" / "run.sqlite").read_bytes() == before


def rounds_done(folder):
    if not (folder / "table.safetensors").exists():
        return 0
    with closing(RunStore.open(folder)) as store:
        return store.latest().round


# Starts a run without Ray and, once that has been stopped, resumes it.
TWICE = """
import signal, sys
sys.modules["ray"] = None
signal.signal(signal.SIGINT, signal.default_int_handler)
from visionair.cli import main
try:
    main()
except SystemExit as stop:
    print("exit status", stop.code, file=sys.stderr, flush=True)
    sys.stdin.readline()
sys.argv[4:] = ["--resume"]
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_resume_after_ctrl_c_and_a_kill_equals_an_unbroken_run(album, tmp_path):
    """Also without Ray, and with nothing on standard error but the stages."""
    folder = tmp_path / "broken"
    # Far more rounds than are ever run, so that a signal cannot come too late.
    options = "--data", str(album), "--strategy", "fedadam", "--rounds", "100000", "--no-rivals"
    command = [sys.executable, "-c", TWICE, "simulate", "--out", str(folder), *options]

    def stop(how, after_round):
        deadline = time.monotonic() + 300
        while rounds_done(folder) < after_round:
            assert process.poll() is None, process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.1)
        process.send_signal(how)

    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, **pipes) as process:
        try:
            stop(signal.SIGINT, 3)
            said = next(line for line in process.stderr if not line.endswith("...\n"))
            assert said.startswith("Stopped. Carry on with: visionair simulate --resume")
            assert next(process.stderr) == "exit status 130\n"
            assert Checkpoint.load(folder).provenance.round >= 3
            done = rounds_done(folder)
            process.stdin.close()
            stop(signal.SIGKILL, done + 3)
            assert process.wait(120) == -signal.SIGKILL
        finally:
            process.kill()

    rounds = rounds_done(folder) + 5
    plan = Simulation((album,), rounds=rounds, strategy="fedadam", rivals=False)
    unbroken = simulate(plan, tmp_path / "unbroken")
    assert resume(folder, {"rounds": rounds}).model.read_bytes() == unbroken.model.read_bytes()


def test_a_manifest_that_is_a_link_finds_the_photos_beside_the_link(album, tmp_path, undrawn):
    """Tools that keep data under version control, such as git-annex, store files in this way."""
    (content := tmp_path / "content").write_bytes(album.read_bytes())
    (link := album.with_name("linked.csv")).symlink_to(content)
    run = visionair.simulate(tmp_path / "run", data=link, rounds=1, rivals=False)
    assert run.training_photos + run.test_photos > 40
    # The last release stored a link's target.
    with RunStore.open(run.folder) as store:
        store.keep_note("simulation", store.note("simulation") | {"data": [str(content)]})
    assert visionair.simulate(run.folder, resume=True, data=link, rounds=2).rounds == 2
    with pytest.raises(InputError, match="was started with --data"):
        visionair.simulate(run.folder, resume=True, data=album)


def test_a_manifest_that_is_a_link_finds_the_photos_beside_its_target(album, tmp_path):
    (link := tmp_path / "shortcut.csv").symlink_to(album)
    assert Simulation.of({"data": link}).data == (album.resolve(),)


def test_a_missing_manifest_is_named(tmp_path):
    for name in ("gone.csv", ""):
        with pytest.raises(InputError, match=f"{name}' is no file"):
            visionair.simulate(tmp_path / "run", data=tmp_path / name)
    with pytest.raises(InputError, match="no manifest was given"):
        visionair.evaluate(tmp_path.glob("*.csv"))


def test_phones_that_train_together_take_the_steps_that_they_would_alone(table):
    @contextmanager
    def one_by_one(phones, delay, app_of):
        app = app_of(lambda context, _: phones[context.node_config["partition-id"]])
        yield InProcessGrid(app, len(phones), delay)

    # The first device has more steps than one call takes.
    uneven = table.assign(device=np.maximum(table["device"] - 19, 0))
    options = {"rounds": 2, "per_round": 41, "strategy": "fedprox", "poisoned": 0.1}
    together, alone = (run(uneven, engine=one, **options)[0] for one in (in_process, one_by_one))
    assert together.to_bytes() == alone.to_bytes()
