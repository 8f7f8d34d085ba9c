"""Private queries, as a real network runs them."""

import math
import random
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare, kstest, norm

from visionair_client.federation.contributing import Contributor
from visionair_model.errors import InputError
from visionair_model.estimator.assumptions import READING_SPREAD
from visionair_model.estimator.scale import from_log
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.descent import slopes_along
from visionair_model.model.inputs import OF_A_KNOWN_VIEW, Inputs, without
from visionair_model.model.spec import MEMBERS
from visionair_model.model.trainer import row_gradients
from visionair_model.protocol.accounting import MOST_SHARE, Account, epsilon_of, rho_of
from visionair_model.protocol.masking import packed, unpacked
from visionair_model.protocol.messages import DeclineReason
from visionair_model.protocol.noise import NOISE_SD, discrete_gaussian
from visionair_model.protocol.query import Contribution, Query
from visionair_server.rounds.aggregation import apply_step
from visionair_server.rounds.exchange import RoundFailedError
from visionair_server.rounds.policy import RoundPolicy
from visionair_server.rounds.private.budget import Budget, check_cohort
from visionair_server.rounds.private.directions import candidates
from visionair_server.rounds.private.inbox import QueryNotes, RejectionReason
from visionair_server.rounds.private.queries import Queries
from visionair_server.rounds.private.smoke_response import keeping_smoke_response
from visionair_server.rounds.public_photos import PublicPhotos, public_photos
from visionair_server.rounds.run_store import RoundRecord, RunStore
from visionair_server.rounds.settings import Settings
from visionair_sim.engines.grid import FIRST_NODE
from visionair_sim.engines.phones import Phone, StateNotes

STARTER = Checkpoint.load()


def level_by(model, rows):
    return model.evidence(rows).averaged().log_pm25


def private(rounds):
    return Settings(rounds, 100, secure=True, private=True)


@pytest.fixture
def from_start(federation):
    def run(devices, policy, **how):
        (store := RunStore()).begin(STARTER)
        return federation(devices, policy, store=store, **how)

    return run


@pytest.fixture
def dirtier(planted):
    """Photos whose labels are twice what the starter says."""

    def make(photos, seed):
        own = planted(photos, seed=seed)
        return replace(own, pm25=from_log(level_by(STARTER, own.inputs) + 0.7))

    return make


@pytest.fixture(scope="module")
def designed():
    return candidates(
        STARTER, public_photos(STARTER.spec.inputs), 0, None, STARTER.seen_inputs.photos
    )


@pytest.fixture(scope="module")
def query(designed):
    return Query(STARTER, designed.chosen(100, 40, 1)[0], 1, 0.78, (), 1)


@pytest.mark.parametrize(("epsilon", "rounds"), [(1, 10), (8, 30), (20, 300)])
def test_the_budget_holds_by_the_exact_formula(epsilon, rounds):
    """Balle and Wang 2018, theorem 8, for the one Gaussian that all releases compose to."""
    budget = Budget.of(Settings(rounds=rounds, epsilon=epsilon))
    mu = math.sqrt(rounds) * budget.longest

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


@given(st.lists(st.integers(-300, 1000), min_size=1, max_size=100), st.floats(0.01, 50))
def test_no_labels_and_no_server_can_overdraw_a_devices_budget(gaps, epsilon):
    account, days = Account(), 700_000 + np.cumsum(gaps)
    for count in range(1, len(days) + 1):
        rho = account.affordable_rho(epsilon, days[:count])
        account = account.after_spending(rho, epsilon, days[:count])
    assert 0 < account.rho_spent < rho_of(epsilon)
    assert epsilon_of(account.rho_spent) <= epsilon


def test_a_camera_pays_only_for_news_and_has_something_left_in_its_second_year():
    account, lengths = Account(), []
    for today in range(60, 730, 60):
        days = 700_000 + np.arange(today)
        lengths.append((2 * (rho := account.affordable_rho(8, days))) ** 0.5)
        account = account.after_spending(rho, 8, days)
    # Days 480 and 60. What is left falls by 1/e in 200 days, and a length with its root.
    assert lengths[7] / lengths[0] == pytest.approx(math.exp(-420 / 400), rel=0.1)
    for _ in range(3):
        account = account.after_spending(account.affordable_rho(8, days), 8, days)
    assert account.affordable_rho(8, days) == pytest.approx(0, abs=1e-9)


def test_the_noise_has_the_discrete_gaussians_chances():
    """Its definition, at so small a variance that a rounded normal curve would fail."""
    values = np.arange(-3, 4)
    drawn = discrete_gaussian(1, 60_000, random.Random(0))
    counts = (drawn == values[:, None]).sum(axis=1)
    chances = np.exp(-(values**2) / 2)
    assert chisquare(counts, chances / chances.sum() * counts.sum()).pvalue > 0.01
    wide = discrete_gaussian(NOISE_SD**2, 5000, random.Random(0))
    assert kstest(wide / NOISE_SD, "norm").pvalue > 0.01


def test_without_helpers_a_device_adds_the_whole_noise(query, planted):
    def sent(seed):
        content = Contributor(StateNotes(), 8, random.Random(seed)).contribution(query, planted(0))
        return unpacked(Contribution.from_bytes(content).numbers, query.size)

    noise = np.array([*map(sent, range(30))])
    standard_error = 1 / math.sqrt(2 * noise.size)  # of a normal sample's standard deviation
    assert noise.std() == pytest.approx(NOISE_SD, rel=3 * standard_error)


@pytest.mark.parametrize("times", [1e-3, 1, 1e3, np.nan])
def test_a_contribution_costs_its_length_whatever_the_directions(query, planted, times):
    direct = (query.directions.direct.astype(float) * times).astype(np.float16)
    greedy = replace(query, directions=query.directions._replace(direct=direct), longest=10)
    device, tapped = Contributor(StateNotes(), 8, random.Random(0)), []
    device.contribution(greedy, planted(60), lambda numbers: tapped.append(numbers) or numbers)
    assert tapped[0] @ tapped[0] / (2 * NOISE_SD**2) < device.account().rho_spent <= rho_of(8) / 4


def test_more_devices_unlock_more_directions_which_reach_the_hidden_layers(designed):
    chosen = [designed.chosen(n, 0.4 * n, 1.25)[0] for n in (3, 30, 100)]
    few, some, many = (len(one.direct) for one in chosen)
    assert few < some < many <= 96
    layers = STARTER.spec.split(chosen[-1].in_full().reshape(-1, *STARTER.spec.shape))
    assert all(layer[:, :MEMBERS].any() for layer in layers.values())


def test_the_prior_holds_in_cities_that_had_no_part_in_it():
    """A prior that promised more would make the server take noise for a city's own step."""
    start = Checkpoint.untrained(Provenance())  # The starter was trained on these cities.
    public = public_photos(start.spec.inputs)
    seen, unseen = (
        PublicPhotos(
            public.examples.where(rows), public.city[rows], public.camera[rows], public.haze[rows]
        )
        for rows in (public.city <= 32, public.city > 32)
    )
    designed = candidates(start, seen, 0)
    rows, factors = row_gradients(start, unseen.examples, 3000, np.random.default_rng(1))
    steps = designed.directions.in_full()[:16].reshape(-1, *start.spec.shape)
    slopes = np.column_stack([slopes_along(factors, start.spec.split(one)) for one in steps])
    city, camera = unseen.city[rows], unseen.camera[rows]
    pairs = (city == city[:, None]) & (camera != camera[:, None])
    found = (slopes @ slopes.T)[pairs].mean()
    assert 1 / 3 < designed.city_variances[:16].sum() / found < 3


def changes_by_noise(model, designed, rows):
    """Variances add up, so one standard deviation along each direction stands for all draws."""
    noise = designed.city_variances[:, None] ** 0.5 * designed.directions.in_full()
    noisy = (replace(model, weights=model.weights + one.reshape(model.spec.shape)) for one in noise)
    return np.array([level_by(one, rows) for one in noisy]) - level_by(model, rows)


def test_noise_moves_thick_haze_little_more_than_other_photos(designed):
    """Its inputs are several times as large, and a number there is the most costly to get wrong."""
    rows = public_photos(STARTER.spec.inputs).examples.inputs[::10]
    changes = changes_by_noise(STARTER, designed, rows)
    is_thick = STARTER.spec.inputs.unscaled(rows, "distant_haze") > 1
    assert changes[:, is_thick].std() < 1.25 * changes[:, ~is_thick].std()


def test_from_scratch_noise_moves_thick_haze_less_than_in_proportion_to_its_inputs():
    """An untrained model has its slopes on haze yet to learn, so some change there is needed."""
    start, inputs = Checkpoint.untrained(Provenance()), STARTER.spec.inputs
    rows = (public := public_photos(inputs)).examples.inputs[::10]
    changes = changes_by_noise(start, candidates(start, public, 0), rows)
    haze = inputs.unscaled(rows, "distant_haze")
    thick, thin = haze > 1, haze <= 1
    in_proportion = np.sqrt(np.mean(haze[thick] ** 2) / np.mean(haze[thin] ** 2))
    assert changes[:, thick].std() < in_proportion * changes[:, thin].std()


@pytest.mark.parametrize("lacking", [(), ("weather",), ("weather", "time")])
def test_a_query_leaves_what_a_single_photo_of_smoke_says(designed, lacking):
    """A clean city lowers the level. A known view's calibration undoes that, but nothing else."""
    photos = public_photos(inputs := STARTER.spec.inputs).examples
    smoke = photos.inputs[photos.pm25 > 100]
    known, single = (
        changes_by_noise(STARTER, designed, rows).std()
        for rows in (smoke, without(smoke, inputs.in_blocks(*OF_A_KNOWN_VIEW, *lacking)))
    )
    assert single < known / 4


@pytest.mark.parametrize("change", [-0.2, 0.2])
def test_a_step_may_steepen_the_answer_to_smoke_but_not_flatten_it(change):
    start = Checkpoint.untrained(Provenance())
    public, step = public_photos(start.spec.inputs), np.zeros(start.spec.shape)
    column = start.spec.design_columns.index("upper_haze")
    start.spec.split(step)["direct_kernel"][:MEMBERS, column, 0] = change
    photos = public.examples.where(public.examples.view >= 0)

    def rise(step):
        level = level_by(replace(start, weights=start.weights + step), photos.inputs)
        return level[photos.pm25 > 200].mean() - level[photos.pm25 < 20].mean()

    assert abs(rise(step) / rise(0) - 1) > 0.3
    kept = keeping_smoke_response(step, start, start, public)
    assert rise(kept) == pytest.approx(max(rise(0), rise(step)), rel=0.1)


def test_a_query_asks_again_about_the_last_steps():
    public, step = public_photos(STARTER.spec.inputs), np.zeros(STARTER.spec.shape, np.float32)
    column = STARTER.spec.design_columns.index("far_fading")
    STARTER.spec.split(step)["direct_kernel"][:MEMBERS, column, 0] = 0.3
    earlier = replace(STARTER, weights=STARTER.weights - step)
    first = candidates(STARTER, public, 0, earlier).directions.in_full()[0]
    assert abs(np.corrcoef(first, step.ravel())[0, 1]) > 0.9


def test_the_steps_that_a_rollback_undid_are_not_asked_about_again(federation, phones):
    """So the same queries follow it, whatever those steps were."""

    def directions_after_rollback(devices):
        settings = Settings(rounds=3, epsilon=8)
        store = federation(phones(devices), settings).store
        store.roll_back(0)
        state = replace(store.latest(), round=4)
        store.append(apply_step(state, np.zeros(state.checkpoint.spec.shape)), RoundRecord(4))
        Queries(store, RoundPolicy(replace(settings, rounds=9))).open_if_due(None, [2])
        return store.inbox.query().full_directions

    np.testing.assert_array_equal(directions_after_rollback(4), directions_after_rollback(9))


def test_a_query_opens_though_an_upgrade_erased_the_checkpoint_of_a_rollback(
    federation, phones, tmp_path
):
    settings = Settings(rounds=2)
    with closing(RunStore(tmp_path)) as store:
        store.begin(STARTER)
        federation(phones(), settings, store=store)
        store.roll_back(1)
        federation(phones(), replace(settings, rounds=3), store=store)
        with closing(sqlite3.connect(tmp_path / "run.sqlite")) as database, database:
            database.execute("DELETE FROM checkpoints WHERE round IN (1, 2)")
        Queries(store, RoundPolicy(private(9))).open_if_due(None, [2])
        assert store.inbox.query().checkpoint.id == store.checkpoint(3).id


def test_the_haziest_public_photos_are_the_same_for_a_model_that_cannot_tell():
    inputs = STARTER.spec.inputs
    weather = Inputs(tuple(item for item in inputs if item.block == "weather"))
    every, few = (public_photos(one).haziest_and_usual()[0] for one in (inputs, weather))
    np.testing.assert_array_equal(few, every[:, inputs.in_blocks("weather")])
    assert np.nanmin(inputs.unscaled(every, "distant_haze")) > 0


def test_a_model_of_two_inputs_has_fewer_directions_than_a_query_may():
    two = Inputs(tuple(item for item in STARTER.spec.inputs)[:2])
    small = Checkpoint.untrained(Provenance(), replace(STARTER.spec, inputs=two))
    directions, _ = candidates(small, public_photos(two), 0).chosen(10_000, 4000, 1)
    assert Query.from_bytes(Query(small, directions, 1, 0.78, (), 1).content).size < 97


def test_a_city_that_is_scored_helps_to_design_no_query():
    assert set(public_photos(STARTER.spec.inputs).city) - set(
        public_photos(STARTER.spec.inputs, 7).city
    ) == {7}


def test_devices_teach_the_model_their_level_and_send_no_counts(from_start, dirtier):
    run = from_start([Phone(dirtier(30, n), n, epsilon=8) for n in range(30)], private(7))
    test = dirtier(99, 99)
    before, after = (
        np.abs(level_by(model, test.inputs) - test.log_pm25).mean()
        for model in (STARTER, run.checkpoint)
    )
    assert after < 0.8 * before
    assert [record.number for record in run.records if record.has_published] == [1, 3, 7]
    np.testing.assert_array_equal(run.checkpoint.input_counts, STARTER.input_counts)


def test_a_year_of_noise_alone_hardly_changes_an_estimate(from_start, planted):
    """It may add a twentieth to the error of an estimate that is as good as a sound sensor."""
    run = from_start([Phone(planted(0), n, epsilon=8) for n in range(3)], private(365))
    rows = public_photos(STARTER.spec.inputs).examples.inputs
    assert sum(record.closed_query for record in run.records) == 12
    added = np.sqrt(np.mean((level_by(run.checkpoint, rows) - level_by(STARTER, rows)) ** 2))
    assert READING_SPREAD < math.hypot(READING_SPREAD, added) < 1.05 * READING_SPREAD


def test_three_devices_save_their_budgets_for_when_the_network_has_grown(from_start, dirtier):
    def spent_with(count):
        devices = [Phone(dirtier(30, n), n, epsilon=8) for n in range(count)]
        from_start(devices, private(1))
        return devices[0].contributor().account().rho_spent / rho_of(8)

    assert 0 < spent_with(3) < 0.01 < 0.05 < spent_with(10)


def test_a_larger_budget_is_asked_for_longer_contributions(from_start, dirtier):
    def spent_with(device_epsilon):
        policy = RoundPolicy(private(1))
        policy.device_epsilon = device_epsilon
        devices = [Phone(dirtier(30, n), n, epsilon=50) for n in range(10)]
        from_start(devices, policy)
        return devices[0].contributor().account().rho_spent

    assert spent_with(8) <= MOST_SHARE * rho_of(8) < spent_with(50) / 2


def gone_at(stage, devices, rounds):
    def delay_s(device, message):
        asked = message.content.get("helper", {}).get("stage")
        is_gone = asked == stage and device in devices and int(message.metadata.group_id) in rounds
        return None if is_gone else 0

    return delay_s


def test_nobody_spends_on_a_sum_whose_helpers_are_away(from_start, dirtier):
    devices = [Phone(dirtier(30, n), n, epsilon=8) for n in range(5)]
    run = from_start(devices, private(1), delay_s=gone_at("noise", range(3), [1]))
    assert run.record.held_back == "2 helpers answered, and a masked sum needs 4"
    assert not any(device.contributor().account().rho_spent for device in devices)


def test_a_stalled_sum_is_reported_though_an_open_camera_publishes(from_start, dirtier):
    policy = RoundPolicy(private(1))
    policy.is_open = lambda node: node == FIRST_NODE + 4
    devices = [Phone(dirtier(30, n), n, epsilon=8) for n in range(5)]
    record = from_start(devices, policy, delay_s=gone_at("noise", range(3), [1])).record
    assert record.has_published
    assert record.in_words().endswith("but 2 helpers answered, and a masked sum needs 4.")


def test_an_open_camera_that_is_held_back_does_not_waste_the_private_sum(from_start, dirtier):
    class VetoingTheHiddenLayers(RoundPolicy):
        """Only an open camera changes those of the last tower."""

        def is_open(self, node):
            return node == FIRST_NODE

        def vetted(self, candidate):
            if STARTER.spec.split(candidate.weights - STARTER.weights)["first_kernel"][-1].any():
                raise RoundFailedError("it is worse")
            return candidate

    devices = [Phone(dirtier(30, n), n, epsilon=8) for n in range(13)]
    run = from_start(devices, VetoingTheHiddenLayers(private(1)))
    assert (run.record.has_published, run.record.failed_part) == (True, "it is worse")
    assert run.step.any()
    np.testing.assert_allclose(run.step, run.store.latest().private_step, atol=1e-6)


def test_a_sealed_sum_waits_for_its_helpers_and_comes_out_the_same(from_start, dirtier):
    class Stopping(RoundPolicy):
        def wait_for_round(self, grid, store):
            return None if store.published_round() else grid.get_node_ids()

    prompt, late = (
        from_start(
            [Phone(dirtier(30, n), n, epsilon=8) for n in range(5)], Stopping(private(9)), **how
        )
        for how in ({}, {"delay_s": gone_at("release", range(3), [1, 2])})
    )
    assert (prompt.record.number, late.record.number) == (1, 3)
    assert (late.records[0].answered, late.records[0].dropped) == (5, {})
    assert prompt.checkpoint.id == late.checkpoint.id


def test_helpers_that_have_paused_still_release_their_sum(from_start, dirtier):
    paused = set()

    class Pausing(Phone):
        def decline_reason(self, *, private):
            return DeclineReason.PAUSED if self.number in paused else None

    class ThreePauseAfterRoundOne(RoundPolicy):
        def wait_for_round(self, grid, store):
            self.everyone = sorted(grid.get_node_ids())
            paused.update(range(3 * store.rounds_run()))
            return self.everyone[len(paused) :] if store.rounds_run() < 2 else None

        def connected(self, online):
            return self.everyone

    devices = [Pausing(dirtier(30, n), n, epsilon=8) for n in range(5)]
    policy = ThreePauseAfterRoundOne(private(9))
    run = from_start(devices, policy, delay_s=gone_at("release", range(3), [1]))
    assert [record.has_published for record in run.records] == [False, True]
    assert run.record.answered == 5


def test_a_query_whose_helpers_never_return_gives_way_to_one_without(from_start, dirtier):
    devices = [Phone(dirtier(30, n), n, epsilon=8) for n in range(5)]
    run = from_start(devices, private(16), delay_s=gone_at("release", range(3), range(99)))
    assert "given up" in run.records[14].held_back
    assert (run.record.has_published, run.record.answered) == (True, 5)


def test_open_cameras_train_every_round_and_take_no_noise_from_the_others(from_start, dirtier):
    class Mixed(RoundPolicy):
        def is_open(self, node):
            return node < 4

    asked = []

    def tamper(index, content, reply):
        asked.append((index, content["helper"]["stage"] if "helper" in content else [*content][-1]))

    run = from_start(
        [Phone(dirtier(30, n), n, epsilon=8) for n in range(5)], Mixed(private(3)), tamper=tamper
    )
    assert [record.answered for record in run.records] == [5, 2, 5]
    assert {index for index, kind in asked if kind == "recipe"} == {0, 1}
    assert {index for index, kind in asked if kind == "query"} == {2, 3, 4}
    assert sum(kind == "noise" for _, kind in asked) == 2 * 5
    assert all(layer.any() for layer in STARTER.spec.split(run.step).values())


def test_the_spend_of_a_run_outlives_a_rollback(federation, phones):
    class RollingBack(RoundPolicy):
        def wait_for_round(self, grid, store):
            if store.latest().round == 2:
                store.roll_back(0)
            return grid.get_node_ids() if store.latest().round < 4 else None

    def delay_s(device, message):
        return None if message.metadata.group_id == "2" else 0

    run = federation(phones(), RollingBack(Settings(rounds=3, epsilon=8)), delay_s=delay_s)
    spent = [record.epsilon for record in run.records]
    assert spent[0] == spent[1] < spent[2] < spent[3] == pytest.approx(8, abs=1e-3)


class TestTheInbox:
    @pytest.fixture
    def inbox(self, query, designed):
        (store := RunStore()).inbox.open(query, QueryNotes([], 0.4, designed.chosen(100, 40, 1)[1]))
        yield store.inbox
        store.close()

    def sound(self, query, serial=1):
        return Contribution(query.digest, serial, packed(np.ones(query.size))).to_bytes()

    def test_takes_one_contribution_from_a_device(self, inbox, query):
        assert inbox.accept("a", self.sound(query)) is None
        assert inbox.accept("a", self.sound(query)) is RejectionReason.REPLAYED
        assert inbox.accept("a", self.sound(query, 2)) is RejectionReason.REPLAYED
        assert (len(inbox), inbox.serial_of("a")) == (1, 1)

    def test_takes_none_for_another_query_or_once_it_is_sealed(self, inbox, query):
        assert inbox.accept("a", self.sound(replace(query, round=2))) is RejectionReason.CLOSED
        inbox.seal({})
        assert inbox.accept("a", self.sound(query)) is RejectionReason.CLOSED

    def test_refuses_whatever_is_malformed_and_changes_nothing(self, inbox, query):
        sound, rng = self.sound(query), random.Random(0)
        too_long = sound[:36] + packed(np.full(query.size, 3 * NOISE_SD))
        damaged = [sound[:cut] for cut in range(len(sound))] + [sound + b"\0", too_long]
        damaged += [sound[:36] + rng.randbytes(len(sound) - 36) for _ in range(50)]
        assert {inbox.accept("a", content) for content in damaged} == {RejectionReason.MALFORMED}
        assert (len(inbox), inbox.serial_of("a"), list(inbox.uploads())) == (0, 0, [])


def test_a_damaged_query_is_refused_in_a_line(query):
    assert Query.from_bytes(query.content).digest == query.digest
    bases = query.directions._replace(bases=query.directions.bases[:, :, 1:])
    for content in (
        *(b"", query.content[:-1], STARTER.to_bytes()),
        *(replace(query, **one).content for one in ({"longest": np.inf}, {"directions": bases})),
        replace(query, helpers=(bytes(33),) * 3).content,
    ):
        with pytest.raises(InputError, match="damaged"):
            Query.from_bytes(content)


def test_what_queries_taught_is_no_drift_after_a_rollback(federation, phones):
    store = federation(phones(), Settings(rounds=2, epsilon=8)).store
    taught = store.latest().private_step
    store.roll_back(2)
    assert taught.any()
    assert store.latest().private_step == pytest.approx(taught, abs=1e-6)
