"""The real protocol in a simulation, on a small rendered city."""

import re

import numpy as np
import pytest
from flwr.serverapp.strategy import DifferentialPrivacyServerSideFixedClipping, FedAvg

import visionair
from visionair.flower import flatten, unflatten
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_server.rounds.run_store import RunStore
from visionair_sim.datasets.table_file import FILE_NAME, load_table
from visionair_sim.engines.federation import federate
from visionair_sim.runs.first_model import first_model
from visionair_sim.runs.plan import Simulation
from visionair_sim.runs.preparation import extra_devices

SMALL = {"devices": 12, "rendered": 4, "rivals": False}
SHORT = SMALL | {"deployed": True, "rounds": 8}


def weights(run):
    return Checkpoint.load(run.model).weights


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return visionair.simulate(
        tmp_path_factory.mktemp("run"), **SHORT, phones=0.5, open_cameras=0.25
    )


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    return visionair.simulate(tmp_path_factory.mktemp("run"), **SHORT)


@pytest.fixture(scope="module")
def rounds(private):
    """Only the rounds of a run like the private one. Gives its weights and its records."""
    table = load_table(private.folder / FILE_NAME)

    def run(**options):
        plan = Simulation.of(SHORT | options)
        with RunStore() as store:
            store.begin(first_model(plan))
            end = federate(table, store, plan, extra_devices=extra_devices(plan, table))
            return end.weights, store.records()

    return run


def test_a_run_names_its_protocol_and_writes_every_estimate_and_device(mixed):
    assert mixed.protocol == "the deployed protocol, ε = 8 for each device"
    estimates, devices = mixed.estimates, mixed.device_scores
    for method in ("federated", "no rounds"):
        own = estimates[estimates["method"] == method]
        error = np.sqrt(np.mean((own["estimate"] - own["pm25"]) ** 2))
        assert error == pytest.approx(mixed.scores[method]["rmse"], abs=0.01)
        scored = devices[devices["method"] == method]
        assert np.average(scored["rmse"] ** 2, weights=scored["test_photos"]) ** 0.5 == (
            pytest.approx(error, abs=0.01)
        )
    assert "federated, without tuning" in set(estimates["method"])
    each = devices.groupby("device").first()
    assert each["kind"].value_counts().to_dict() == {
        "calls in": 6,
        "always on": 3,
        "open camera": 3,
    }
    assert 0 < each["epsilon_spent"].max() == pytest.approx(mixed.epsilon_spent, abs=0.001)
    assert mixed.epsilon_spent < 8


def test_labels_are_not_known_before_their_day(rounds):
    seen = []

    def note(message, context, call_next):
        reply = call_next(message, context)
        seen.append((int(message.metadata.group_id), reply.content["metrics"]["photos"]))
        return reply

    rounds(devices=4, rounds=30, open_cameras=1, dropout=0, late=0, mods=note)
    by_round = [sum(photos for number, photos in seen if number == one) for one in (1, 15, 30)]
    assert by_round[0] < by_round[1] < by_round[2]


def test_a_resumed_run_gives_the_same_weights(private, tmp_path, undrawn):
    visionair.simulate(tmp_path, **SHORT | {"rounds": 4})
    np.testing.assert_array_equal(
        weights(visionair.simulate(tmp_path, resume=True, rounds=8)), weights(private)
    )


def times(factor):
    def mod(message, context, call_next):
        reply, start = call_next(message, context), flatten(message.content["arrays"])
        if context.node_config["partition-id"] < 4:
            step = flatten(reply.content["arrays"]) - start
            reply.content["arrays"] = unflatten(start + factor * step, reply.content["arrays"])
        return reply

    return mod


def test_a_mod_faces_the_protocol(private, rounds):
    (same, _), (flipped, _) = rounds(mods=times(1)), rounds(mods=times(-1))
    np.testing.assert_array_equal(same, weights(private))
    assert np.abs(flipped - weights(private)).max() > 1e-3

    _, records = rounds(mods=times(1000))
    assert records[0].held_back == "the masked sum is impossible"
    assert max(sum(record.rejected.values()) for record in records) in (3, 4)


def test_a_run_from_a_model_has_that_model_as_no_rounds(private, tmp_path):
    onward = visionair.simulate(tmp_path, **SMALL, rounds=1, model=private.model)
    assert onward.scores["no rounds"] == private.scores["federated"]
    assert onward.protocol == "exact rounds without noise"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"phones": 0.5}, "go with --deployed"),
        ({"deployed": True, "phones": 0.7, "open_cameras": 0.7}, "add up"),
        ({"deployed": True, "scenario": "season"}, "leave --scenario out"),
        ({"model": "starter", "city": 7}, "was trained on cities 1 to 48"),
        ({"model": "starter", "widths": "8-8"}, "its own widths"),
        ({"model": "missing.safetensors"}, "no such model"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_made(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        visionair.simulate(tmp_path / "run", **options)
    assert not list(tmp_path.iterdir())


def test_a_sweep_plots_the_error_against_a_number(tmp_path, undrawn):
    grids = [{"deployed": True, "epsilon": [1, None]}, {}]
    sweep = visionair.sweep(tmp_path, grids=grids, **SMALL, rounds=2)
    assert sweep.table["protocol"].nunique() == 3
    assert sweep.table["no_rounds_rmse"].nunique() == 1
    assert sorted(sweep.table["epsilon"].dropna()) == [1, 8]
    # The deployed runs have another `per_round` too, but no two runs differ in that alone.
    (figure,) = tmp_path.glob("error-by-*.svg")
    assert figure.name == "error-by-epsilon.svg"
    texts = re.findall("<!-- (.*) -->", figure.read_text("utf-8"))
    assert {"1", "8", "no rounds"} < set(texts)
    assert [text for text in texts if "without" in text] == [
        "per_round: 10, deployed: False, without epsilon"
    ]


class TestFlowersPrivacyWrappers:
    def wrapped(self, **more):
        return DifferentialPrivacyServerSideFixedClipping(FedAvg(), 0.01, 1, 6, **more)

    def test_get_equal_weights_and_no_round_with_too_few_replies(self, tmp_path, monkeypatch):
        counts, aggregate = [], FedAvg.aggregate_train

        def noting(strategy, number, replies):
            counts.append([reply.content["metrics"]["num-examples"] for reply in replies])
            return aggregate(strategy, number, replies)

        monkeypatch.setattr(FedAvg, "aggregate_train", noting)
        options = {"rounds": 12, "per_round": 6, "dropout": 0, "late": 0.08}
        run = visionair.simulate(tmp_path, **SMALL, **options, strategy=self.wrapped())
        assert counts == [[1] * 6] * run.history["held_back"].isna().sum()
        assert "noise is sized for 6" in run.history["held_back"].dropna().iloc[0]

    def test_an_accountant_is_refused_with_the_reason(self, tmp_path):
        (strategy := self.wrapped()).accountant = (lambda: (yield))()  # which cannot be copied
        with pytest.raises(InputError, match="accountant"):
            visionair.simulate(tmp_path, **SMALL, strategy=strategy)
