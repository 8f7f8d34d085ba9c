"""Rounds with noise, as a real network runs them."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest, norm
from visionair_model.protocol.private_update import (
    NOISE_SD,
    Noise,
    cost_rho,
    discrete_gaussian,
    whole_step,
    worth_sending,
)
from visionair_model.protocol.secure_aggregation import Terms
from visionair_server.deployment.teams import whole_teams
from visionair_server.rounds.denoising import NoisyTotal

from visionair_model.errors import InputError
from visionair_model.estimator.scale import from_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.spec import MEMBERS
from visionair_model.protocol.accounting import epsilon_of, rho_of
from visionair_model.protocol.messages import answer, read_answer
from visionair_model.protocol.update import MAX_COHORT
from visionair_server.rounds.loop import RoundPolicy
from visionair_server.rounds.private.budget import Budget, check_cohort, noise_for
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.settings import Settings
from visionair_sim.engines.phones import Phone

STARTER = Checkpoint.load()
PRIVATE = Settings(private=True)


def level_by(model, rows):
    return model.evidence(rows).averaged().log_pm25


@pytest.fixture
def from_start(federation):
    def run(start, devices, rounds, **how):
        (store := RunStore()).begin(start)
        settings = Settings(rounds, len(devices), private=True)
        return federation(devices, settings, store=store, **how)

    return run


@pytest.mark.parametrize(("epsilon", "rounds"), [(1, 10), (8, 30), (20, 300)])
def test_the_budget_holds_by_the_exact_formula(epsilon, rounds):
    """Balle and Wang 2018, theorem 8, for the one Gaussian that all releases compose to."""
    budget = Budget.of(Settings(rounds=rounds, epsilon=epsilon))
    mu = math.sqrt(rounds) / budget.multiplier

    def delta(at):
        return norm.cdf(mu / 2 - at / mu) - math.exp(at) * norm.cdf(-mu / 2 - at / mu)

    assert delta(epsilon) <= 1e-5 < delta(0.85 * epsilon)
    assert budget.spent(0) < budget.spent(1) < budget.spent(rounds) == pytest.approx(epsilon)


def test_three_devices_are_enough_and_two_are_not():
    check_cohort(Settings(epsilon=8), 3)
    with pytest.raises(InputError, match="3 to"):
        check_cohort(Settings(epsilon=8), 2)
    with pytest.raises(InputError, match="nothing but noise"):
        check_cohort(Settings(rounds=10**6, epsilon=0.01), 3)


@given(st.integers(0, 10**6), st.floats(0.1, 10), st.floats(1e-6, 1e30), st.floats(0.01, 50))
def test_no_server_can_overdraw_a_devices_budget(seed, multiplier, size, epsilon):
    rng, spent = np.random.default_rng(seed), 0
    for _ in range(200):
        left = rho_of(epsilon) - spent
        whole = whole_step(rng.normal(0, size, 9), 1, Noise(multiplier, 3), 100, left)
        assert np.linalg.norm(whole) <= NOISE_SD / multiplier
        spent += cost_rho(whole)
    assert epsilon_of(spent) <= epsilon


def test_a_small_cohort_is_sent_nothing_about_weather_time_or_a_views_look():
    spec = STARTER.spec
    small, large = (spec.split(worth_sending(np.ones(spec.shape), spec, n)) for n in (24, 25))
    rows = [item.block in ("weather", "time", "usual", "clouds") for item in spec.network_inputs]
    for layer in ("first_kernel", "direct_kernel"):
        assert not small[layer][:, np.flatnonzero(rows)].any()
        assert large[layer][:MEMBERS].all()


def test_noise_never_moves_how_far_the_evidence_is_trusted(from_start, phones):
    step = from_start(STARTER, phones(25), 1).step
    assert (step[:MEMBERS].any(), step[MEMBERS:].any()) == (True, False)


def test_a_step_that_diverged_is_sent_as_none():
    assert not whole_step(np.array([1, np.nan]), 1, Noise(1, 3), 100, 1).any()


def test_the_noise_is_gaussian_and_whole():
    noise = discrete_gaussian(3000.5, 200_000, random.Random(0).randbytes)
    assert noise.dtype.kind == "i"
    assert kstest(noise / 3000.5, "norm").pvalue > 0.01


@given(st.integers(3, MAX_COHORT))
def test_the_largest_entry_fits_under_a_mask(cohort):
    noise = Noise(0.1, cohort)
    largest = discrete_gaussian(noise.device_sd, 1, lambda size: b"\xff" * size)[0] + noise.longest
    assert largest < min(Terms(cohort).half_range, 2**24)


@pytest.mark.parametrize("devices", [3, 5, 20])
def test_the_smallest_sum_has_its_noise_even_for_one_of_its_members(from_start, planted, devices):
    sent, quorum = [], devices // 2 + 1 if devices > 3 else 3
    phones = [Phone(planted(0), number) for number in range(devices)]
    from_start(STARTER, phones, 1, tamper=lambda _, __, reply: sent.append(read_answer(reply)))
    assert np.std(sum(sent[: quorum - 1])) == pytest.approx(NOISE_SD, rel=0.04)


@pytest.mark.parametrize("secure", [False, True])
def test_a_sum_with_too_little_noise_is_never_made(federation, phones, secure):
    """In so large a cohort, the masks alone would let fewer than half be summed."""
    stages = []

    def delay_s(device, message):
        stages.append(message.content.get("secaggplus_configs", {}).get("stage"))
        return None if device % 2 and "noise" in message.content else 0

    settings = Settings(1, 24, secure=secure, private=True)
    run = federation(phones(24), settings, delay_s=delay_s)
    assert run.record.held_back == "12 devices answered, and their noise needs 13"
    assert "unmask" not in stages


def test_masks_change_no_noisy_sum(federation, phones):
    plain, masked = (federation(phones(), Settings(2, secure=s, private=True)) for s in (0, 1))
    assert plain.step.any()
    assert plain.checkpoint.to_bytes() == masked.checkpoint.to_bytes()


def test_a_checkpoint_holds_no_count_from_a_device(from_start, phones):
    counts = from_start(STARTER, phones(), 2).checkpoint.input_counts
    np.testing.assert_array_equal(counts, STARTER.input_counts)


def test_three_devices_teach_the_model_their_level(from_start, planted):
    def dirtier(photos, seed):
        """Than the starter says, by a factor of two."""
        own = planted(photos, seed=seed)
        return replace(own, pm25=from_log(level_by(STARTER, own.inputs) + 0.7))

    run, test = (
        from_start(STARTER, [Phone(dirtier(30, n), n) for n in range(3)], 60),
        dirtier(99, 9),
    )
    assert np.abs(level_by(run.checkpoint, test.inputs) - test.log_pm25).mean() < 0.5


def test_a_year_of_noise_alone_hardly_changes_an_estimate(planted):
    spec, rows, noise, changes = STARTER.spec, planted(50).inputs, noise_for(PRIVATE, 3), []
    for rng in map(np.random.default_rng, range(8)):
        noisy = NoisyTotal.empty(spec)
        for _ in range(365):
            total = rng.normal(0, noise.device_sd * math.sqrt(3), spec.weight_count)
            noisy, _ = noisy.with_round(spec, total, noise, 3, PRIVATE.recipe_for(1).clip_norm)
        moved = replace(STARTER, weights=STARTER.weights + noisy.followed)
        changes.append(np.abs(level_by(moved, rows) - level_by(STARTER, rows)).mean())
    assert np.mean(changes) < 0.1


def test_a_cheat_that_hides_in_the_noise_gains_a_few_steps_and_no_more(from_start, phones):
    def tamper(index, asked, reply):
        if index and not cheated.count(index):
            cheated.append(index)
            return answer(np.eye(1, STARTER.spec.weight_count, level)[0] * 55 * NOISE_SD)
        return None

    level = STARTER.spec.shape[1] - len(STARTER.spec.gates)
    cheated, longest = [], PRIVATE.recipe_for(1).clip_norm
    run = from_start(STARTER, phones(3), 20, tamper=tamper)
    assert (run.records[0].answered, run.records[0].step_norm) == (3, pytest.approx(longest))
    assert abs(run.step[0, level]) < 8 * longest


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


def test_no_number_of_cohorts_can_be_solved_for_one_member():
    rng = random.Random(0)
    teams = [whole_teams(range(21), lambda node: node // 3, 10, rng) for _ in range(200)]
    free = [rng.sample(range(21), 10) for _ in range(200)]
    for cohorts, best in ((teams, 1 / 3), (free, 1)):
        asked = np.array([np.isin(range(21), cohort) for cohort in cohorts], float)
        # The share of each device's own vector in the nearest that the sums can be combined to.
        assert np.diag(np.linalg.pinv(asked) @ asked) == pytest.approx(best)
