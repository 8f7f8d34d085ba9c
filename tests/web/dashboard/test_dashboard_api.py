import csv
import io
import math
import os
import shutil
import time
from contextlib import closing
from functools import partial
from statistics import stdev

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from visionair_model.errors import InputError
from visionair_model.estimator.scale import MAX_PM25
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.storage.private_files import held
from visionair_server.dashboard.progress import MAX_POINTS, curve_of, recent_of
from visionair_server.dashboard.schema import ScoredEstimates
from visionair_server.dashboard.site import dashboard
from visionair_server.deployment.validation import keep_validation
from visionair_server.rounds.run_locks import RUN_LOCK, SWEEP_LOCK
from visionair_server.rounds.run_store import RoundRecord, RunStore


def runs_by_name(board):
    return {run["name"]: run for run in board.get("/api/runs").json()["runs"]}


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (one.name, *(value for _, value in sorted(one.labels.items()))): one.value
        for family in families
        for one in family.samples
    }


def records(errors):
    return [RoundRecord(n, 5, 5, {}, {}, 1, 0, 0, 0, error) for n, error in enumerate(errors, 1)]


def test_each_stage_is_told_apart_and_one_broken_run_spoils_no_other(
    board, write_run, add_rounds, cleanup
):
    write_run("done", data=["/photos/manifest.csv"])
    (write_run("broken") / "run.sqlite").write_text("not a database at all")
    write_run("just-killed", finished=False, rounds=9)
    write_run("killed-early", (), finished=False, rounds=9)
    write_run("stopped-sweep/queued", (), finished=False, rounds=9)
    queued = write_run("sweep/queued", (), finished=False, rounds=9)
    with closing(RunStore.open(write_run("old-failure", (), finished=False, rounds=2))) as store:
        add_rounds(store, [9, 9], held_back="no usable reply")
    alive = [
        write_run("sweep/slow", (), finished=False, rounds=9),
        write_run("frozen", finished=False, rounds=9),
        write_run("new", (), finished=False, rounds=9),
        write_run("last-round", finished=False),
    ]
    with closing(RunStore.open(alive[0])) as store:
        add_rounds(store, [9], seconds=10_000)
    for folder in alive:
        os.utime(folder / "run.sqlite", (0, time.time() - 86_400))
        cleanup.enter_context(held(folder / RUN_LOCK, ""))
    cleanup.enter_context(held(queued.with_name(SWEEP_LOCK), ""))
    runs = runs_by_name(board)
    assert {name: (run["stage"], run["resumable"]) for name, run in runs.items()} == {
        "done": ("finished", False),
        "broken": ("unreadable", False),
        "just-killed": ("stopped", True),
        "killed-early": ("stopped", True),
        "stopped-sweep/queued": ("stopped", True),
        "sweep/queued": ("waiting", False),
        "old-failure": ("failed", False),
        "sweep/slow": ("training", False),
        "frozen": ("stalled", False),
        "new": ("preparing", False),
        "last-round": ("scoring", False),
    }
    assert (runs["done"]["synthetic"], runs["new"]["synthetic"]) == (False, True)
    assert board.get(f"/api/runs/{runs['broken']['id']}").json()["latest"] is None


def test_a_run_is_followed_as_it_grows_and_when_another_takes_its_folder(
    board, write_run, add_rounds, eventually
):
    folder = write_run("run", (30, 20), finished=False, rounds=9)
    path = f"/api/runs/{runs_by_name(board)['run']['id']}"

    def curve():
        return board.get(path).json().get("curve", {}).get("series", {}).get("test_rmse")

    assert curve() == [30, 20]
    with closing(RunStore.open(folder)) as store:
        add_rounds(store, [10])
    eventually(lambda: curve() == [30, 20, 10])
    shutil.rmtree(folder)
    write_run("run", (4, 3, 2, 1))
    eventually(lambda: curve() == [4, 3, 2, 1])


def test_rounds_come_in_pages_and_checkpoints_as_model_files(board, write_run):
    folder = write_run("run", (5, 4, 3, 2, 1))
    path = f"/api/runs/{runs_by_name(board)['run']['id']}"

    def page(**query):
        found = board.get(f"{path}/rounds", params=query).json()
        return [one["number"] for one in found["rounds"]], found["older"]

    assert page(limit=2) == ([5, 4], True)
    assert page(limit=2, before=3) == ([2, 1], False)
    assert page(troubled=True) == ([4, 2], False)
    with closing(RunStore.open(folder)) as store:
        downloaded = Checkpoint.from_bytes(board.get(f"{path}/checkpoints/3").content)
        assert downloaded.id == store.checkpoint(3).id != store.checkpoint(4).id
    assert board.get(f"{path}/checkpoints/99").status_code == 404
    assert board.get("/api/runs/nothing").status_code == 404


def test_one_csv_holds_every_round_and_names_stay_text(board, write_run):
    write_run('=SUM(1,"2")', (9, 8), strategy="fedadam")
    write_run("plain", (7, 6), finished=False)
    ids = [run["id"] for run in runs_by_name(board).values()]
    assert board.get("/api/comparison", params={"run": ids}).json()["differing"] == ["strategy"]
    text = board.get("/api/comparison.csv", params={"run": ids}).text
    columns = ("run", "strategy", "round", "test_rmse", "dropped", "final_rmse")
    assert [tuple(row[name] for name in columns) for row in csv.DictReader(io.StringIO(text))] == [
        ('\'=SUM(1,"2")', "fedadam", "1", "9", "0", "8"),
        ('\'=SUM(1,"2")', "fedadam", "2", "8", "1", "8"),
        ("plain", "fedavg", "1", "7", "0", ""),
        ("plain", "fedavg", "2", "6", "1", ""),
    ]


def test_a_sweep_is_compared_on_the_seeds_that_all_have_finished(board, write_run):
    for strategy, finals in (("fedavg", (10, 20, 40, 99)), ("median", (11, 24.2, 53.24))):
        for seed, final in enumerate(finals):
            name = f"sweep/{strategy}-{seed}"
            write_run(name, (60, final), strategy=strategy, seed=seed, label=seed)
    write_run("sweep/median-3", (50,), finished=False, rounds=2, strategy="median", seed=3)
    write_run("sweep/other-photos", (60, 1), strategy="fedadam", label=7)
    write_run("elsewhere")
    found = board.get("/api/comparison", params={"folder": "sweep"}).json()
    fedavg, median, apart = found["variants"]
    assert found["differing"] == ["strategy"]
    assert [(one["averaged"], len(one["runs"])) for one in (fedavg, median)] == [(3, 4)] * 2
    assert fedavg["final"]["rmse"] == pytest.approx(70 / 3)
    assert (median["rmse"], median["mean_rmse"]) == ([60, 29.48], 44.74)
    # Each seed's error as a share of its row's mean; Student's t for 2 degrees of freedom is 4.303.
    differences = [11 / 29.48 - 30 / 70, 24.2 / 29.48 - 60 / 70, 53.24 / 29.48 - 120 / 70]
    ratio, factor = 88.44 / 70, math.exp(4.303 * stdev(differences) / 3**0.5)
    assert median["behind_best"]["share"] == pytest.approx(ratio - 1)
    interval = [ratio / factor - 1, ratio * factor - 1]
    assert median["behind_best"]["interval"] == pytest.approx(interval, rel=1e-3)
    assert (fedavg["behind_best"]["share"], apart["behind_best"]) == (0, None)
    assert fedavg["test_photos_id"] == median["test_photos_id"] != apart["test_photos_id"]
    assert board.get("/api/comparison", params={"folder": "nowhere"}).status_code == 404


def test_the_gap_follows_the_rank_and_its_interval_is_possible(board, write_run):
    """The median is the better by the geometric mean, and the worse by the mean that is shown."""
    for strategy, finals in (("fedavg", (6, 14)), ("median", (4.5, 15.72))):
        for seed, final in enumerate(finals):
            write_run(f"sweep/{strategy}{seed}", [final], strategy=strategy, seed=seed, label=seed)
    fedavg, median = board.get("/api/comparison", params={"folder": "sweep"}).json()["variants"]
    assert (fedavg["final"]["rmse"], median["final"]["rmse"]) == (10, 10.11)
    assert fedavg["behind_best"] == {"share": 0, "interval": None}
    low, high = median["behind_best"]["interval"]
    assert median["behind_best"]["share"] == pytest.approx(0.011)
    assert -1 < low < 0.011 < high


def test_the_csv_keeps_the_privacy_budget_apart_from_what_was_spent(board, write_run):
    write_run("a", (9, 8), epsilon=4)
    write_run("b", (9, 8), epsilon=8)
    rows = csv.DictReader(io.StringIO(board.get("/api/comparison.csv?folder=.").text))
    spent = [(float(row["epsilon"]), float(row["epsilon_spent"])) for row in rows]
    assert spent == [(4, 2), (4, 4), (8, 4), (8, 8)]


def test_metrics_count_what_happened(board, write_run):
    write_run(name := 'a "quoted" run', (9, 8, 7, 6))
    found = samples(board)
    assert found["visionair_rounds_total", "published", name] == 4
    assert found["visionair_replies_total", "answered", "", name] == 18
    assert found["visionair_replies_total", "dropped", "late", name] == 2
    assert found["visionair_rmse_ug_per_m3", name] == 6


@given(st.integers(0, 3000))
def test_a_curve_of_any_length_is_short_and_ends_at_the_last_round(length):
    curve = curve_of(records(range(1, length + 1)))
    assert len(curve.round) <= MAX_POINTS
    assert curve.round[-1:] == ([length] if length else [])
    starts = [1, *(end + 1 for end in curve.round)]
    assert curve.series["test_rmse"] == [
        (start + end) / 2 for start, end in zip(starts, curve.round, strict=False)
    ]


@pytest.mark.parametrize(
    ("latest", "trend"),
    [
        ([21.0, 20.7, 21.0, 21.4, 21.2], "level"),
        ([20.9, 21.6, 22.8, 23.5, 24.5], "worse"),
        ([20.9, 21.0, 21.0, 21.0, 24.5], "unsteady"),
        ([20, 19, 18, 17, 16], "better"),
    ],
)
def test_the_trend_is_that_of_the_curves_end_whatever_came_before(latest, trend):
    idle = [RoundRecord(99, is_idle=True)] * 9
    for before in (10, 22.2, 40):
        recent = recent_of(records([before] * 5 + latest) + idle)
        assert (recent.trend, recent.answered) == (trend, 25)


def test_a_trend_needs_five_rounds_and_is_a_share_of_the_first():
    assert recent_of(records([20, 19, 18, 17, 16])).error_change == pytest.approx(-0.2)
    assert recent_of(records([20, 10])).trend is None


def test_a_run_names_its_protocol_and_what_it_needs_to_resume(board, write_run):
    unfinished = {"finished": False, "rounds": 9}
    write_run("plain", **unfinished)
    write_run("modded", world={"mods": "mine:TopK"}, epsilon=4, **unfinished)
    own = write_run("own", strategy="mine:Midhinge", world={"deployed": True}, **unfinished)
    with closing(RunStore.open(own)) as store:
        store.keep_note("code", {"strategy": "a digest"})
    assert {
        name: (run["protocol"], run["resumable"], run["own_code"])
        for name, run in runs_by_name(board).items()
    } == {
        "plain": ("exact rounds without noise", True, []),
        "modded": ("private rounds, ε = 4 for the run", False, []),
        "own": ("the deployed protocol, ε = 8 for each device", True, ["mine:Midhinge"]),
    }
    budgets = {name: run["settings"]["epsilon"] for name, run in runs_by_name(board).items()}
    assert budgets == {"plain": None, "modded": 4, "own": 8}


def test_a_server_that_is_made_later_gets_its_tab(serve, tmp_path, request):
    board = serve(dashboard, tmp_path / "runs", tmp_path / "server")
    assert "#/federation" not in board.get("/").text
    assert ("visionair_server_running",) not in samples(board)
    request.getfixturevalue("server")
    assert "#/federation" in board.get("/").text
    assert board.get("/api/federation").json()["status"]["state"] == "stopped"


def test_the_rendered_city_is_mapped_only_until_there_is_a_server(serve, tmp_path, request):
    readings = {"station": ["a"], "lat": 45.0, "lon": 9.0, "minutes": 60.0, "pm25": 8.0}
    rendered = pd.DataFrame(readings).assign(time=pd.Timestamp("2025-01-13T09:00Z"))
    board = serve(partial(dashboard, readings=lambda: rendered), tmp_path, tmp_path / "server")
    assert board.get("/api/city").json()["synthetic"]
    server = request.getfixturevalue("server")
    assert board.get("/api/city").json() is None
    rendered.to_csv(server.path / "city-readings.csv", index=False)
    assert board.get("/api/city").json()["synthetic"] is False


def test_each_checkpoint_has_its_own_error_on_the_one_table_in_use(
    serve, server, add_rounds, validate, eventually, tmp_path
):
    board = serve(dashboard, tmp_path, server.path)

    def shown(table_name):
        def state():
            found = board.get("/api/federation").json()
            return (found["validated"] or {}).get("table") == table_name and found

        found = eventually(state)
        kept = {one["round"]: one["rmse"] for one in found["checkpoints"]}
        return kept, found["training"]["curve"]["series"]["test_rmse"], found["validated"]

    add_rounds(server.store, [None] * 2, shift=0.02)
    assert shown(None) == ({0: None, 1: None, 2: None}, [None, None], None)

    validate(server, "first.csv")
    add_rounds(server.store, [77], shift=0.02)
    server.roll_back(1)
    add_rounds(server.store, [77], shift=-0.05)
    add_rounds(server.store, [77], held_back="30% worse")
    server.roll_back(2)
    table = validate(server, "second.csv", times=2)
    true = {number: table.rmse(server.checkpoint(number)) for number in range(5)}
    assert len({round(error, 2) for error in true.values()}) == 5
    kept, curve, validated = shown("second.csv")
    assert kept == pytest.approx(true)
    assert curve == pytest.approx([true[1], true[2], true[3], true[4], None], abs=1e-4)
    misses = [a - b for a, b in zip(validated["pm25"], validated["estimate"], strict=True)]
    assert math.hypot(*misses) / 30**0.5 == pytest.approx(true[2], abs=0.05)
    assert samples(board)["visionair_rmse_ug_per_m3", "federation"] == pytest.approx(true[2])

    keep_validation(server.store, None)
    assert shown(None) == (dict.fromkeys(true), [None] * 5, None)


def test_a_checkpoint_that_is_no_longer_kept_shows_only_an_error_from_the_same_table(
    serve, server, add_rounds, validate, tmp_path
):
    validate(server, "first.csv")
    add_rounds(server.store, [77])
    validate(server, "second.csv", times=2)
    add_rounds(server.store, [88])
    validate(server, "second.csv", times=2)
    add_rounds(server.store, [99] * 20)
    curve = serve(dashboard, tmp_path, server.path).get("/api/runs/federation").json()["curve"]
    assert curve["series"]["test_rmse"][:2] == [None, 88]


def test_an_operator_invites_revokes_and_rolls_back(serve, server, add_rounds, tmp_path):
    add_rounds(server.store, (20, 15))
    add_rounds(server.store, [15], held_back="30% worse")
    board = serve(dashboard, tmp_path, server.path)
    assert runs_by_name(board) == {}

    invited = board.post("/api/federation/invitations", json={"name": "roof"}).json()
    assert invited["invitation"] not in board.get("/api/federation").text
    again = board.post("/api/federation/invitations", json={"name": "ROOF"})
    assert (again.status_code, "choose another" in again.json()["detail"]) == (422, True)
    board.post("/api/federation/revocations", json={"name": "roof"}).raise_for_status()
    assert board.post("/api/federation/rollbacks", json={"round": 3}).status_code == 422
    board.post("/api/federation/rollbacks", json={"round": 1}).raise_for_status()

    assert [(one.name, one.standing) for one in server.members()] == [("roof", "revoked")]
    assert server.store.published_round() == 1
    state = board.get("/api/federation").json()
    assert [one["round"] for one in state["checkpoints"]] == [2, 1, 0]
    found = samples(board)
    assert found["visionair_rounds_total", "held_back", "federation"] == 1
    assert (found["visionair_server_running",], found["visionair_published_round",]) == (0, 1)


def test_a_name_that_has_ended_is_free_again_and_its_device_stays_shut_out(server, monkeypatch):
    roster = server.roster
    old_token = roster.invite("Roof", 1)[1]
    roster.enrol(old_token, b"stolen")
    roster.invite("late", 1)
    roster.invite("withdrawn", 9)
    with pytest.raises(InputError, match="revoke it first"):
        roster.remove("Roof")
    for name in ("roof", "withdrawn"):
        roster.revoke(name)
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 7200)

    new_token = roster.invite("roof", 1)[1]
    roster.invite("late", 1)
    roster.remove("withdrawn")

    assert [(one.name, one.standing) for one in roster.members()] == [
        ("roof", "invited"),
        ("late", "invited"),
    ]
    assert roster.enrol(old_token, b"stolen") is roster.enrol(new_token, b"stolen") is None
    assert roster.enrol(new_token, b"new") == "roof"
    assert (roster.name_of(b"stolen"), roster.revoked_keys()) == (None, {b"stolen"})


def test_a_saturated_photos_interval_has_no_upper_end():
    found = ScoredEstimates(pm25=[5, 400], estimate=[6, 300], low=[2, 120], high=[9, MAX_PM25])
    assert found.high == [9, None]
