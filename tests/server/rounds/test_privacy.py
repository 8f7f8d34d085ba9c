import math
import random
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from visionair_client.federation import client_app
from visionair_client.training.counting import count
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.counts import Counts
from visionair_model.model.intervals import half_widths, never_seen
from visionair_model.model.spec import CURRENT
from visionair_model.protocol import private_update
from visionair_model.protocol.update import Update
from visionair_server.deployment.folder import ServerFolder
from visionair_server.rounds.loop import RoundPolicy
from visionair_server.rounds.privacy import Budget, check_cohort
from visionair_server.rounds.settings import Settings


@pytest.mark.parametrize(("epsilon", "rounds"), [(1, 10), (8, 30), (20, 300)])
def test_the_budget_holds_by_the_exact_formula(epsilon, rounds):
    """Balle and Wang 2018, theorem 8, for the one Gaussian that all releases compose to."""
    budget = Budget.of(Settings(rounds=rounds, epsilon=epsilon))
    mu = math.sqrt(rounds * (budget.training_sd**-2 + budget.trial_sd**-2))

    def delta(at):
        return norm.cdf(mu / 2 - at / mu) - math.exp(at) * norm.cdf(-mu / 2 - at / mu)

    assert delta(epsilon) <= 1e-5 < delta(0.85 * epsilon)
    assert budget.spent(0) < budget.spent(1) < budget.spent(rounds) <= epsilon
    assert budget.spent(rounds + 1) > epsilon


def test_five_devices_are_refused_with_the_cohort_that_would_work():
    settings = Settings(rounds=30, epsilon=8)
    with pytest.raises(InputError, match="swamp") as refusal:
        check_cohort(settings, 5)
    needed = int(re.search(r"needs (\d+) or more", str(refusal.value))[1])
    check_cohort(settings, needed)
    with pytest.raises(InputError):
        check_cohort(settings, needed - 1)


@given(st.integers(0, 10**6), st.floats(1e-3, 1e6), st.floats(1, 1e4))
def test_whatever_a_device_holds_its_vector_is_no_longer_than_one(seed, size, weight):
    rng = np.random.default_rng(seed)
    counts = Counts.from_vector(
        CURRENT, weight * (rng.random(Counts.empty(CURRENT).to_vector().size) < 0.3)
    )
    update = Update.of(CURRENT, rng.normal(0, size, CURRENT.shape), weight, counts, clip_norm=0.1)
    assert np.linalg.norm(private_update.private_vector(update, 0.1).astype(float)) <= 1


def test_intervals_from_the_summary_are_near_the_true_ones_and_no_narrower(planted, planted_model):
    own = planted(200, seed=5)
    true = count(planted_model, own)
    vector = private_update.private_vector(
        Update.of(CURRENT, np.zeros(CURRENT.shape), 200, true, 1), 1
    )
    rebuilt = private_update.counts_from(
        CURRENT, private_update.step_and_summary(CURRENT, vector, 1)[1], 0.01, 200
    )
    ratio = half_widths(rebuilt) / half_widths(true)
    assert 0.97 < ratio.min() <= ratio.max() < 1.4
    assert (never_seen(rebuilt) == never_seen(true)).all()


@pytest.mark.parametrize("secure", [False, True])
def test_the_published_step_has_the_noise_that_is_accounted_for(
    federation, phones, monkeypatch, secure
):
    monkeypatch.setattr(client_app, "vector_for", lambda _, task: np.zeros(task.size, np.float32))
    settings = Settings(rounds=100, per_round=10, epsilon=50, secure=secure)

    class OneRound(RoundPolicy):
        def wait_for_round(self, grid, store):
            return None if store.latest().round else grid.get_node_ids()

    run, budget = federation(phones(10), OneRound(settings)), Budget.of(settings)
    # One device can move the mean step by this much.
    sensitivity = settings.recipe_for(1).clip_norm / private_update.STEP_LENGTH / 10
    assert run.step.std() == pytest.approx(budget.training_sd * sensitivity, rel=0.04)
    assert run.record.epsilon == budget.spent(1)


def test_nothing_is_released_but_through_the_noise(federation, phones, monkeypatch):
    """With the noisy sums fixed, different data must give the same checkpoint and record."""
    monkeypatch.setattr(
        "visionair_server.rounds.loop.noised", lambda total, *_: np.full_like(total, 0.01)
    )

    others = [
        replace(p, own=replace(p.own, pm25=9 * p.own.pm25).where(np.arange(9))) for p in phones()
    ]
    policy = RoundPolicy(Settings(rounds=2, epsilon=8), tries_on_devices=True)
    one, other = (federation(p, policy) for p in (phones(), others))
    assert one.record.held_back is None
    assert one.checkpoint.to_bytes() == other.checkpoint.to_bytes()
    untimed = {"seconds": 0, "finished_at": 0}
    assert replace(one.record, **untimed) == replace(other.record, **untimed)


def test_the_spend_outlives_a_rollback_and_stops_at_the_budget(federation, phones):
    class Insisting(RoundPolicy):
        def wait_for_round(self, grid, store):
            if store.latest().round == 2:
                store.roll_back(0)
            return grid.get_node_ids() if store.latest().round < 5 else None

    def delay_s(device, message):
        return None if message.metadata.group_id == "2" else 0

    run = federation(phones(), Insisting(Settings(rounds=3, epsilon=8)), delay_s=delay_s)
    spent = [record.epsilon for record in run.records]
    assert spent[0] == spent[1] < spent[2] < spent[3] == spent[4] == pytest.approx(8, abs=1e-3)
    assert run.record.held_back == "the privacy budget is spent"
    assert run.record.bytes_sent == 0


def test_a_round_that_is_interrupted_in_its_trial_is_charged(
    federation, phones, tmp_path, monkeypatch
):
    class Real(RoundPolicy):
        def rng(self, round_number):
            return random.SystemRandom()

    def interrupt(index, asked, reply):
        if "candidate" in asked:
            raise KeyboardInterrupt

    monkeypatch.setattr(Budget, "least_cohort", lambda *_: 3)
    settings = Settings(rounds=2, epsilon=50)
    ServerFolder.create(tmp_path / "s", "localhost", 1, settings, Checkpoint.load()).__exit__()
    for releases in (1, 2):
        with ServerFolder(tmp_path / "s") as server, pytest.raises(KeyboardInterrupt):
            federation(
                phones(),
                Real(settings, tries_on_devices=True),
                tamper=interrupt,
                store=server.store,
            )
        with ServerFolder(tmp_path / "s") as server:
            assert server.status().epsilon_spent == Budget.of(settings).spent(releases)
    with ServerFolder(tmp_path / "s") as server:
        run = federation(
            phones(), Real(settings, tries_on_devices=True), tamper=interrupt, store=server.store
        )
    assert {record.held_back for record in run.records} == {"the privacy budget is spent"}


def test_devices_are_not_sent_the_counts_of_labels(federation, phones):
    sent = []

    def keep(index, asked, reply):
        sent.append(Checkpoint.from_bytes(asked["checkpoint"]["safetensors"]).counts)

    run = federation(phones(), Settings(rounds=2), tamper=keep)
    assert run.store.checkpoint(1).counts.pairs.any()
    assert sent[-1].errors.any()
    assert not any(counts.pairs.any() or counts.covered.any() for counts in sent)
