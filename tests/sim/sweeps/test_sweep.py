import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from visionair_model.errors import InputError
from visionair_model.storage.private_files import held
from visionair_server.rounds.run_locks import SWEEP_LOCK
from visionair_server.rounds.run_store import RunStore
from visionair_sim.runs import preparation
from visionair_sim.runs.plan import OPTIONS, Simulation
from visionair_sim.runs.simulate import simulate
from visionair_sim.sweeps.grid import read_sweep
from visionair_sim.sweeps.sweep import sweep


@pytest.fixture
def read(tmp_path):
    def from_text(text, encoding="utf-8"):
        (tmp_path / "sweep.toml").write_bytes(text.encode(encoding))
        return read_sweep(tmp_path / "sweep.toml")

    return from_text


def test_lists_are_crossed_with_each_grid_and_no_run_comes_twice(read):
    plans = read(
        "seed = [0, 1]\nepochs = 2\n[[grid]]\nepochs = [1, 2]\n[[grid]]\nlate = [0.05, 0.3]"
    )
    assert [(p.settings.seed, p.settings.recipe.epochs, p.network.late) for p in plans] == [
        *[(0, 1, 0.05), (0, 2, 0.05), (1, 1, 0.05), (1, 2, 0.05)],
        *[(0, 2, 0.3), (1, 2, 0.3)],
    ]


def test_a_file_as_people_type_it_reads_as_a_clean_one(read):
    clean = read('per_round = [5, 10]\nstrategy = "fedadam"')
    assert (
        read('# mine\r\n\r\nPer-Round = [5.0, "10",]\r\nSTRATEGY = "FedAdam"', "utf-8-sig") == clean
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epoch = [1, 2]", "no setting is called epoch; choose from .*epochs"),
        ("epochs = [1, 2.5]", "epochs is 2.5, but should be a valid integer"),
        ("epochs = [1, [2]]", r"epochs is \[2\]"),
        ("epochs = [1, 500]", "epochs is 500; choose from 1 to 100"),
        ("epochs = []", "empty list"),
        ("epochs = 3", "nothing to vary"),
        ("strategy = [fedavg, median]", "not valid TOML .*line 1"),
        ('strategy = ["fedavg", "sgd"]', "no strategy is called sgd; choose from fedavg"),
        ('strategy = ["fedavg", "median"]\nsecure = true', "needs single updates"),
        ('scenario = "season"\nrounds = [1, 9]', "rounds on both sides"),
        ("epsilon = true\nseed = [0, 1]", "epsilon is true, but is not a switch"),
        ("seed = [0, 4294967296]", "seed from 0"),
        ("delta = [nan, 1e-5]", "delta"),
        (f"epochs = [1, {10**400}]", "choose from 1 to 100"),
        ("change_after = [1, 2]", "set a scenario"),
        ('data = "a\\u0000b"', "is no file"),
        ('data = "."\nseed = [0, 1]', "is no file"),
        ("grid = 3", r"\[\[grid\]\]"),
        ("seed = [1, 2]\nSeed = 3", "twice"),
        (f"seed = {[*range(100)]}\ncity = {[*range(100)]}", "10,000 runs"),
        ("seed = " + "[" * 5000, "not a TOML file"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named(read, text, cause):
    with pytest.raises(InputError, match=f"sweep.toml: .*{cause}"):
        read(text)


def test_the_example_is_a_sweep_and_every_option_is_one_of_the_command(command):
    assert len(read_sweep(Path(__file__).parents[3] / "examples/open-questions.toml")) == 33
    usage = command("simulate", "--help").stdout
    assert [name for name in OPTIONS if f"--{name.replace('_', '-')} " not in usage] == []


def test_a_sweep_resumes_and_grows_and_its_runs_are_ordinary(
    album, tmp_path, command, monkeypatch, undrawn
):
    file, out = tmp_path / "sweep.toml", tmp_path / "out"
    fixed = f"data = '{album}'\nrounds = 4\nseed = [0, 1]\n"
    file.write_text(fixed + "epochs = [1, 3]")

    def stop(stage, done, total):
        if (stage, done) == ("Runs", 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(read_sweep(file), out, stop)
    # Of the two workers, only the one with the last run must load TensorFlow. The other scores.
    with RunStore.open(out / "seed=0,epochs=1") as store:
        store.keep_note("results", None)
    with monkeypatch.context() as in_workers:
        in_workers.delenv("LOKY_MAX_CPU_COUNT")
        said = command("sweep", file, "--out", out).stdout
    best, other = (
        line for line in said.splitlines() if line.rstrip().endswith("%") and "." in line
    )
    assert "best" in best
    low, high = map(float, re.search(r"\((\S+) to (\S+)\)", other).groups())
    assert -100 <= low <= float(re.search(r"\+(\S+)%", other)[1]) <= high
    rounds = pd.read_csv(out / "rounds.csv")
    assert rounds.groupby(["seed", "epochs"]).size().to_dict() == dict.fromkeys(
        [(0, 1), (0, 3), (1, 1), (1, 3)], 4
    )
    plan = Simulation.of({"data": [album], "rounds": 4, "seed": 1, "epochs": 3, "rivals": False})
    alone = simulate(plan, tmp_path / "alone").model.read_bytes()
    assert (out / "seed=1,epochs=3/model.safetensors").read_bytes() == alone

    done = {path: path.stat().st_mtime_ns for path in out.glob("*/*")}
    file.write_text(fixed.replace("[0, 1]", "1") + "epochs = [1, 3, 4]")
    monkeypatch.delattr(preparation, "measure")  # no photo is measured again
    *_, new = sweep(read_sweep(file), out)
    assert {path: path.stat().st_mtime_ns for path in done} == done
    with closing(RunStore.open(new)) as store:
        assert store.note("results")["rounds"] == 4


def test_a_changed_manifest_is_not_mixed_with_its_old_runs(album, tmp_path, read, undrawn):
    manifest = album.with_name("changing.csv")
    manifest.write_text(album.read_text())
    plans = read(f"data = '{manifest}'\nrounds = 2\nepochs = [1, 2]")
    sweep(plans[:1], tmp_path / "out")
    manifest.write_text(album.read_text().rsplit("\n", 2)[0])
    for asked in (plans, plans[1:]):
        with pytest.raises(InputError, match="manifest has changed"):
            sweep(asked, tmp_path / "out")


def test_a_sweep_keeps_out_of_other_folders_and_of_a_running_sweep(read, tmp_path, monkeypatch):
    monkeypatch.setattr("visionair_model.storage.private_files._WAIT_FOR_CHECKS_S", 0)
    plans = read("seed = [0, 1]")
    with pytest.raises(InputError, match="not a sweep's"):
        sweep(plans, tmp_path)
    (out := tmp_path / "out").mkdir()
    with held(out / SWEEP_LOCK, ""), pytest.raises(InputError, match="another sweep"):
        sweep(plans, out)


def test_runs_that_learn_nothing_fail_the_sweep_after_the_others(album, tmp_path, command):
    file = tmp_path / "sweep.toml"
    file.write_text(f"data = '{album}'\nrounds = 2\nlate = 0\ndropout = [1, 0]")
    done = command("sweep", file, status=1)
    assert "no round changed the model" in done.stderr
    assert "1 of 2 runs failed" in done.stderr
    assert (tmp_path / "runs/sweep/dropout=0.0/estimates.png").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not tell that a parent has gone")
def test_workers_end_with_a_killed_parent(monkeypatch):
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT")
    script = """
from visionair_data.workers import in_parallel
job = "import time; print(flush=True); time.sleep(1000)"
list(in_parallel(exec, [job, job], "", lambda *_: None))"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        parent.kill()
        # The pipe stays open for as long as any worker lives.
        assert parent.communicate(timeout=120)[0].strip() == b""
