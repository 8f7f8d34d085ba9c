"""Flower's strategies where the server sees only a sum, and what they remember."""

from collections import deque

import numpy as np
import pytest

from visionair_model.errors import InputError
from visionair_model.protocol.flower import Array, ArrayRecord, stock
from visionair_server.rounds.exchange import RoundFailedError
from visionair_server.rounds.policy import RoundPolicy
from visionair_server.rounds.settings import Settings
from visionair_server.rounds.strategies.catalogue import STRATEGIES
from visionair_server.rounds.strategies.state_dict import (
    load_state_dict,
    state_dict,
    state_from_bytes,
    state_to_bytes,
    unstorable_key,
)
from visionair_server.rounds.strategy_adapter import StrategyAdapter

YOGI = "flwr:FedYogi(eta=0.002)"


class Halved(stock.FedAvgM):
    def aggregate_train(self, server_round, replies):
        return super().aggregate_train(server_round, replies)


class SaysSo(Halved):
    needs_only_mean = True


def test_a_rule_that_needs_only_the_mean_takes_its_step_from_a_masked_sum(federation, phones):
    plain = federation(phones(), Settings(rounds=1))
    settings = Settings(rounds=1, strategy="SaysSo", secure=True)
    adapter = StrategyAdapter(settings, SaysSo(server_learning_rate=0.5))
    masked = federation(phones(), RoundPolicy(settings, adapter=adapter))
    assert np.abs(plain.step).max() > 0.01
    np.testing.assert_allclose(masked.step, plain.step / 2, atol=1e-5)


@pytest.mark.parametrize("privacy", [{"secure": True}, {"private": True}], ids=str)
@pytest.mark.parametrize(
    ("name", "strategy"),
    [
        ("flwr:Krum", None),
        ("flwr:QFedAvg(0.1)", None),
        ("flwr:DifferentialPrivacyServerSideFixedClipping(FedAvg(), 1, 1, 5)", None),
        ("fedavg(fraction_train=0.5)", None),
        ("fedavg(weighted_by_key='photos')", None),
        ("Halved", Halved()),
    ],
)
def test_any_other_is_refused_by_name(name, strategy, privacy):
    with pytest.raises(InputError, match="neither secure aggregation nor") as refusal:
        StrategyAdapter(Settings(strategy=name, **privacy), strategy)
    assert name in str(refusal.value)


class LooksAhead(stock.FedAvg):
    def configure_train(self, server_round, arrays, config, grid):
        ahead = ArrayRecord({name: Array(one.numpy() + 1) for name, one in arrays.items()})
        return super().configure_train(server_round, ahead, config, grid)


class ClipsHarder(stock.FedAvg):
    def configure_train(self, server_round, arrays, config, grid):
        config["clip-norm"] /= 2
        return super().configure_train(server_round, arrays, config, grid)


@pytest.mark.parametrize(("kind", "cause"), [(LooksAhead, "other arrays"), (ClipsHarder, "clip-")])
def test_what_masked_devices_would_not_obey_is_refused(federation, phones, kind, cause):
    settings = Settings(rounds=1, strategy="mine", secure=True)
    with pytest.raises(InputError, match=cause):
        federation(phones(), RoundPolicy(settings, adapter=StrategyAdapter(settings, kind())))


def test_fedavgm_goes_on_from_the_published_model_when_its_steps_are_clipped(federation, phones):
    """Without momentum it only lengthens the mean, and clipping undoes that."""

    def step(rate):
        strategy = f"flwr:FedAvgM(server_learning_rate={rate})"
        return federation(phones(20), Settings(3, 20, strategy, private=True)).step

    fast = step(1000)
    assert np.linalg.norm(fast) > 0.05
    np.testing.assert_allclose(step(2000), fast, atol=1e-5)


def test_a_restarted_server_takes_the_steps_of_an_unbroken_one(federation, phones):
    def settings(rounds):
        return Settings(rounds=rounds, strategy=YOGI, private=True)

    unbroken = federation(phones(), settings(3))
    store = federation(devices := phones(), settings(1)).store
    assert state_from_bytes(store.latest().strategy_state)["m_t"]["direct_bias"].any()
    assert federation(devices, settings(3), store=store).checkpoint.id == unbroken.checkpoint.id
    # It may turn a private step, but not lengthen it.
    plain = federation(phones(), Settings(rounds=1, private=True))
    assert unbroken.records[0].step_norm <= plain.record.step_norm * 1.0001


def test_a_strategy_forgets_a_candidate_that_was_held_back(federation, phones):
    class Doubting(RoundPolicy):
        def vetted(self, candidate):
            if candidate.provenance.round == 1:
                raise RoundFailedError("worse")
            return candidate

    doubted = federation(phones(), Doubting(Settings(rounds=2, strategy="fedadam")))
    unheard = federation(
        phones(),
        Settings(rounds=2, strategy="fedadam"),
        delay_s=lambda device, message: None if message.metadata.group_id == "1" else 0,
    )
    assert doubted.step.any()
    assert doubted.checkpoint.id == unheard.checkpoint.id


def test_attributes_come_back_as_they_were():
    inner = stock.FedAvg()
    inner.by_node = {7: [np.float32(0.5), (None, "a")], 9: {1, 2}}
    inner.arrays, inner.rng = ArrayRecord({"w": Array(np.eye(2))}), np.random.default_rng(3)
    inner.rng.random()
    outer, again = (
        stock.DifferentialPrivacyServerSideAdaptiveClipping(one, 0.1, 10)
        for one in (inner, stock.FedAvg())
    )
    outer.clipping_norm = 7.5

    stored = state_to_bytes(state_dict(outer))
    load_state_dict(again, state_from_bytes(stored))

    assert (again.clipping_norm, again.strategy.by_node) == (7.5, inner.by_node)
    assert type(again.strategy.by_node[7][0]) is np.float32
    assert again.strategy.arrays == inner.arrays
    assert again.strategy.rng.random() == inner.rng.random()
    assert unstorable_key(stored) is None
    with pytest.raises(InputError, match="makes no strategy `strategy`"):
        load_state_dict(stock.FedAvg(), state_from_bytes(stored))
    assert unstorable_key(state_to_bytes({"fine": 1, "recent": [deque()]})) == "recent"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sgd", "no strategy is called sgd; choose from fedavg"),
        ("fedadam(rate=1)", "unexpected keyword argument 'rate'"),
        ("fedadam(eta=-1)", "must be above 0"),
        ("fedadam(eta=)", "cannot read its arguments"),
        ("fedadam(eta=1/2)", "1 / 2 is no plain value"),
        ("flwr:FedNope", "flwr has nothing called FedNope"),
        ("flwr:QFedAvg", "client_learning_rate"),
        ("flwr:FedXgbCyclic", "combines trees"),
        ("flwr:Result", "is no strategy"),
        ("not_installed_anywhere:Mine", "cannot import not_installed_anywhere"),
    ],
)
def test_a_wrong_name_gets_one_line(text, cause):
    with pytest.raises(InputError, match=cause):
        StrategyAdapter(Settings(strategy=text))


def test_spellings_of_one_strategy_agree():
    assert STRATEGIES.normalised(" FedAdam( eta = 1e-2 )") == "fedadam(eta=0.01)"
    assert STRATEGIES.normalised("flwr.serverapp.strategy:FedYogi") == "flwr:FedYogi"
    assert STRATEGIES.make("fedprox").proximal_mu == 0.3


def test_a_server_is_made_with_a_stock_rule_or_refuses_it(command, tmp_path):
    made = ("server", "init", "--dir", tmp_path / "server", "--strategy")
    assert "flwr:Bulyan needs single updates" in command(*made, "flwr:Bulyan", status=1).stderr
    assert "secure aggregation" in command(*made, YOGI).stdout
