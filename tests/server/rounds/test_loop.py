from dataclasses import replace

import numpy as np
import pytest

from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.descent import with_numpy
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import CURRENT
from visionair_model.model.trainer import train_locally
from visionair_model.protocol import messages
from visionair_model.protocol.flower import ConfigRecord, Error, Message, RecordDict
from visionair_model.protocol.messages import TrainingTask
from visionair_model.protocol.update import MAX_WEIGHT, Update
from visionair_server.rounds.aggregation import summed
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.settings import Settings
from visionair_server.rounds.strategy_adapter import StrategyAdapter
from visionair_sim.engines.grid import FIRST_NODE

# isort: split
from flwr.app import Array, ArrayRecord, MetricRecord
from flwr.serverapp import strategy as stock

START = Checkpoint.untrained(Provenance())


def by_flower(strategy, weights, updates):
    """What one of Flower's own strategies makes of the same devices' results."""
    replies = [
        Message(
            RecordDict(
                {
                    "arrays": ArrayRecord([(weights + update.step).astype(float)]),
                    "metrics": MetricRecord({"num-examples": update.weight}),
                }
            ),
            reply_to=Message(RecordDict(), node, "train"),
        )
        for node, update in enumerate(updates, FIRST_NODE)
    ]
    return strategy.aggregate_train(1, replies)[0].to_numpy_ndarrays()[0]


@pytest.mark.parametrize(
    ("ours", "theirs"), [("fedavg", "FedAvg"), ("fedprox", "FedProx"), ("median", "FedMedian")]
)
def test_a_round_equals_flowers_own_strategy(federation, phones, ours, theirs):
    run = federation(devices := phones(), Settings(rounds=1, strategy=ours))
    updates = [phone.last_update for phone in devices]
    assert len({update.weight for update in updates}) == 5
    expected = by_flower(getattr(stock, theirs)(), START.weights, updates)
    assert np.abs(run.step).max() > 0.01
    np.testing.assert_allclose(run.checkpoint.weights, expected, atol=1e-6)


def test_fedprox_adds_the_papers_pull_to_each_step(federation, phones, planted):
    """Li et al. 2020: the second step differs by rate x mu x the first."""
    own, settings = planted(32), Settings(strategy="fedprox")
    federation(phones(1), Settings(rounds=1))  # gives messages an identity
    task = StrategyAdapter(settings).adjusted(
        1, TrainingTask(START, settings.recipe_for(1), 0), [FIRST_NODE]
    )
    pulled = replace(task.recipe, epochs=2, batch_size=32)
    assert pulled.proximal_mu > 0 == Settings().recipe_for(1).proximal_mu
    free, once, twice = (
        train_locally(
            START, own, replace(pulled, proximal_mu=mu * pulled.proximal_mu), 0, with_numpy
        )
        for mu in (0, 1, 2)
    )
    np.testing.assert_allclose(twice - once, once - free, atol=1e-6)
    first_step = (free - once) / (pulled.learning_rate * pulled.proximal_mu)
    one_epoch = train_locally(START, own, replace(pulled, epochs=1), 0, with_numpy) - START.weights
    assert np.linalg.norm(first_step) == pytest.approx(np.linalg.norm(one_epoch), rel=0.3)
    assert np.linalg.norm(once - START.weights) < np.linalg.norm(free - START.weights)


def test_fedadam_follows_flowers_without_its_bias_correction(federation, phones):
    """Reddi et al. 2021, algorithm 2, has no correction; Flower scales its first step by one."""
    federation(phones(1), Settings(rounds=1))  # gives messages an identity
    settings, rng = Settings(strategy="fedadam"), np.random.default_rng(0)
    theirs = stock.FedAdam(eta=0.005, beta_1=0.9, beta_2=0.99, tau=1e-3)
    correction = np.sqrt(1 - 0.99**2) / (1 - 0.9**2)
    adapter, task = StrategyAdapter(settings), TrainingTask(START, Recipe(), 0)
    for _ in range(4):
        steps = rng.normal(0, 0.01, (3, *CURRENT.shape))
        updates = [Update.of(CURRENT, step, 5 * n + 5, 1) for n, step in enumerate(steps)]
        before = START.weights
        theirs.current_arrays = {"0": before.astype(float)}
        expected = (by_flower(theirs, before, updates) - before) / correction
        adapter.adjusted(1, task, [FIRST_NODE])
        step = adapter.step_from_updates(1, task, {FIRST_NODE: summed(updates)})
        np.testing.assert_allclose(step, expected, atol=1e-6)


def answer(vector):
    return messages.answer(vector.tobytes())


def read_answer(reply):
    return np.frombuffer(messages.read_answer(reply), "<f4")


def changed(position, value):
    def change(vector):
        vector = vector.copy()
        vector[position] = value
        return answer(vector)

    return change


BAD_REPLIES = {
    "NaN": (changed(7, np.nan), "not finite"),
    "infinity": (changed(7, np.inf), "not finite"),
    "a NaN weight": (changed(CURRENT.weight_count, np.nan), "not finite"),
    "no examples": (changed(CURRENT.weight_count, 0), "no examples"),
    "a negative weight": (changed(CURRENT.weight_count, -5), "no examples"),
    "a weight of 1e12": (changed(CURRENT.weight_count, 1e12), "absurd weight"),
    "a huge step": (changed(7, 1e30), "step too long"),
    "negative photos": (changed(-1, -1), "absurd weight"),
    "a million photos": (changed(-1, 1e6), "absurd weight"),
    "a short vector": (lambda vector: answer(vector[:-1]), "wrong shape"),
    "one number, which broadcasts": (lambda vector: answer(vector[:1]), "wrong shape"),
    "an array": (lambda v: RecordDict({"answer": ArrayRecord({"vector": Array(v)})}), "unreadable"),
    "nothing": (lambda vector: RecordDict(), "unreadable"),
    "text": (lambda vector: RecordDict({"answer": ConfigRecord({"vector": "x"})}), "unreadable"),
    "broken bytes": (
        lambda vector: RecordDict({"answer": ConfigRecord({"vector": b"odd"})}),
        "unreadable",
    ),
}


@pytest.mark.parametrize(("spoil", "reason"), BAD_REPLIES.values(), ids=BAD_REPLIES)
def test_a_bad_reply_never_reaches_the_model(federation, phones, spoil, reason):
    def tamper(index, asked, reply):
        return spoil(read_answer(reply)) if index == 2 else None

    run = federation(devices := phones(), Settings(rounds=1), tamper=tamper)
    assert (run.record.answered, run.record.rejected) == (4, {reason: 1})
    honest = [phone.last_update for index, phone in enumerate(devices) if index != 2]
    expected = by_flower(stock.FedAvg(), START.weights, honest)
    np.testing.assert_allclose(run.checkpoint.weights, expected, atol=1e-6)


@pytest.mark.parametrize("strategy", ["fedavg", "fedprox", "fedadam", "median"])
def test_rounds_without_a_usable_reply_leave_the_model_unchanged(federation, phones, strategy):
    def tamper(index, asked, reply):
        return changed(CURRENT.weight_count, 0)(read_answer(reply))

    run = federation(phones(), Settings(rounds=2, strategy=strategy), tamper=tamper)
    assert run.checkpoint.to_bytes() == START.to_bytes()
    assert [record.held_back for record in run.records] == ["no usable reply"] * 2


@pytest.mark.parametrize("secure", [False, True])
def test_training_goes_on_after_every_device_was_gone(federation, phones, secure):
    def delay_s(device, message):
        return {"2": None, "3": 1e9}.get(message.metadata.group_id, 0)

    run = federation(phones(), Settings(rounds=4, secure=secure), delay_s=delay_s)
    assert [record.dropped for record in run.records] == [{}, {"offline": 5}, {"late": 5}, {}]
    assert run.store.kept_rounds() == [0, 1, 4]


def test_devices_without_photos_say_so(federation, phones, planted):
    devices = phones(3)
    devices[0].own = planted(0)
    assert federation(devices, Settings(rounds=1)).record.dropped == {"no examples": 1}


def test_a_devices_own_words_are_not_stored(federation, phones):
    run = federation(phones(1), Settings(rounds=1), tamper=lambda *_: Error(0, "<b>45.52 N</b>"))
    assert run.record.dropped == {"failed": 1}


def test_a_fault_in_a_simulated_device_ends_the_run(federation, phones):
    devices = phones()
    devices[3].own = replace(devices[3].own, inputs=devices[3].own.inputs[:, :-1])
    with pytest.raises(ValueError, match="shape"):
        federation(devices, Settings(rounds=1))


def test_every_device_is_sent_the_last_checkpoint(federation, phones):
    delivered = {}

    def delay_s(device, message):
        if message.metadata.message_type == "evaluate":
            delivered[device] = messages.read_checkpoint(message.content).id
        return 0

    run = federation(phones(9), Settings(rounds=2, per_round=2), delay_s=delay_s)
    assert delivered == dict.fromkeys(range(9), run.checkpoint.id)


def test_a_device_with_many_photos_counts_for_no_more_than_the_limit(federation, phones, planted):
    devices = phones(2)
    devices[0].own = planted(2000)
    federation(devices, Settings(rounds=1, recipe=Recipe(clip_norm=0.01)))
    assert devices[0].last_update.weight == pytest.approx(MAX_WEIGHT)
    assert np.linalg.norm(devices[0].last_update.step) == pytest.approx(0.01, rel=1e-4)


def test_a_rollback_during_a_round_wins_over_it(federation, phones):
    store = federation(phones(), Settings(rounds=2)).store

    def tamper(index, asked, reply):
        if index == 0:
            store.roll_back(1)

    run = federation(phones(), Settings(rounds=3), store=store, tamper=tamper)
    assert "rolled back" in run.record.held_back
    assert (run.checkpoint.id, store.latest().round) == (store.checkpoint(1).id, 3)
    with pytest.raises(InputError, match="no checkpoint of round 3; choose from 0, 1, 2"):
        store.roll_back(3)


def test_a_long_run_keeps_few_checkpoints(federation, phones):
    run = federation(phones(1), Settings(rounds=75))
    assert run.store.kept_rounds() == [0, 50, *range(56, 76)]


def test_two_processes_cannot_both_write_a_round(federation, phones, tmp_path):
    store = RunStore.create(tmp_path / "run")
    store.begin(START)
    run = federation(phones(1), Settings(rounds=1), store=store)
    with pytest.raises(InputError, match="another process"):
        RunStore.open(tmp_path / "run").append(store.latest(), run.record)
