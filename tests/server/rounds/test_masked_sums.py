"""Masks, and the helpers that take them off."""

from itertools import combinations
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import kstest

from visionair_client.federation.helping import Helper, UnsafeError
from visionair_model.errors import InputError
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import CURRENT
from visionair_model.protocol.keys import KEY_BYTES, KeyPair
from visionair_model.protocol.masking import PRIME, MaskingTerms, unpacked
from visionair_model.protocol.messages import answer, read_answer
from visionair_model.protocol.noise import NOISE_SD
from visionair_server.rounds.settings import Settings
from visionair_server.rounds.strategy_adapter import StrategyAdapter
from visionair_sim.engines.phones import StateNotes

SECURE = Settings(rounds=1, secure=True)


def mean_step(phones):
    updates = [phone.last_update for phone in phones]
    return np.average([u.step for u in updates], axis=0, weights=[u.weight for u in updates])


def kind_of(content):
    return content["helper"]["stage"] if "helper" in content else "update"


def leaving(kinds):
    """Each device in `kinds` does not answer that kind of message."""
    return lambda device, message: None if kind_of(message.content) == kinds.get(device) else 0


def committee(count, size=4, seed=0):
    helpers = [Helper(StateNotes(), Random(f"{seed} {n}")) for n in range(count)]
    return helpers, MaskingTerms(tuple(helper.key() for helper in helpers), size)


def opened(terms, helpers, uploads):
    senders = tuple(upload[:KEY_BYTES] for upload in uploads)
    masks = {one.key(): unpacked(one.release(terms, senders), terms.size) for one in helpers}
    return terms.opened(sum(map(terms.shares_in, uploads)), masks)


@settings(max_examples=10)
@given(st.integers(2, 9), st.lists(st.integers(-(10**8), 10**8), min_size=1, max_size=10))
def test_any_quorum_of_helpers_opens_the_sum_and_no_smaller_group_does(count, values):
    keys = [KeyPair() for _ in range(count)]
    terms = MaskingTerms(tuple(key.public for key in keys), 2)
    uploads = [terms.masked(np.array([value, -1]), KeyPair()) for value in values]
    shares, senders = sum(map(terms.shares_in, uploads)), [one[:KEY_BYTES] for one in uploads]
    masks = {key.public: terms.released(key, senders) for key in keys}
    for size in (terms.threshold, terms.threshold - 1):
        for some in combinations(masks, size):
            total = terms.opened(shares, {key: masks[key] for key in some}).tolist()
            assert (total == [sum(values), -len(values)]) == (2 * size > count + 1)


@pytest.mark.parametrize("count", [2, 3, 9])
def test_a_sum_has_its_whole_noise_even_for_a_helper_that_takes_its_own_away(count):
    noise = []
    for seed in range(12):
        helpers, terms = committee(count, 90, seed)
        adding = helpers[: terms.threshold]
        noise.append(opened(terms, adding, [helper.noise(terms) for helper in adding]))
    others_share = (terms.threshold - 1) / terms.threshold
    assert np.std(noise) * others_share**0.5 == pytest.approx(NOISE_SD, rel=0.07)


class TestAHelperRefuses:
    @pytest.fixture
    def batch(self):
        helpers, terms = committee(4)
        return helpers[0], terms, (*terms.helpers[:3], *(KeyPair().public for _ in range(3)))

    def test_a_sum_without_enough_noise(self, batch):
        helper, terms, senders = batch
        for lacking in (senders[1:], (senders[1], *senders[1:])):
            with pytest.raises(UnsafeError):
                helper.release(terms, lacking)

    def test_a_second_sum_but_repeats_the_first(self, batch):
        helper, terms, senders = batch
        assert helper.release(terms, senders) == helper.release(terms, senders)
        with pytest.raises(UnsafeError):
            helper.release(terms, senders[:-1])
        assert helper.key() not in terms.helpers

    def test_terms_that_do_not_name_it(self, batch):
        with pytest.raises(UnsafeError):
            batch[0].noise(committee(3)[1])


def test_a_release_without_noise_does_not_open_what_was_masked_for_a_noisy_sum():
    helpers, terms = committee(3)
    upload = terms.masked(np.zeros(4, int), KeyPair())
    assert opened(MaskingTerms(terms.helpers, 4, is_noisy=False), helpers[:2], [upload]).all()


def test_a_helper_that_is_asked_twice_gives_the_same_noise():
    """Under the same masks, two draws would give their difference away."""
    helpers, terms = committee(2)
    first, second = ([helper.noise(terms) for helper in helpers] for _ in range(2))
    senders = terms.helpers
    masks = {
        key: unpacked(one.release(terms, senders), 4)
        for key, one in zip(senders, helpers, strict=True)
    }
    totals = [terms.opened(sum(map(terms.shares_in, one)), masks) for one in (first, second)]
    assert totals[0].any()
    np.testing.assert_array_equal(*totals)


def test_masks_change_no_weight(federation, phones):
    plain, secure = (federation(phones(), Settings(rounds=3, secure=s)) for s in (False, True))
    np.testing.assert_allclose(secure.checkpoint.weights, plain.checkpoint.weights, atol=1e-5)


@pytest.mark.parametrize("kind", ["key", "update", "release"])
def test_two_of_five_may_drop_out_at_any_message(federation, phones, kind):
    run = federation(devices := phones(), SECURE, delay_s=leaving({1: kind, 3: kind}))
    counted = devices[::2] if kind == "update" else devices
    assert run.record.answered == len(counted)
    np.testing.assert_allclose(run.step, mean_step(counted), atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "why"),
    [
        ("update", "2 devices answered, and a sum needs 3"),
        ("release", "2 helpers answered, and a masked sum needs 3"),
    ],
)
def test_two_survivors_are_never_unmasked(federation, phones, kind, why):
    run = federation(phones(), SECURE, delay_s=leaving(dict.fromkeys(range(3), kind)))
    assert (run.record.held_back, run.record.broke_off) == (why, True)
    assert not run.step.any()


@pytest.mark.parametrize("kind", ["key", "update", "release"])
@pytest.mark.parametrize("junk", ["text", b"bytes", [b"one"], [1]])
def test_a_malformed_reply_costs_only_its_sender(federation, phones, kind, junk):
    def tamper(index, asked, reply):
        return answer(junk) if index == 0 and kind_of(asked) == kind else None

    run = federation(devices := phones(4), SECURE, tamper=tamper)
    np.testing.assert_allclose(run.step, mean_step(devices[kind == "update" :]), atol=1e-6)


def test_a_wrong_release_spoils_the_round_and_not_the_model(federation, phones):
    def tamper(index, asked, reply):
        return answer(bytes(len(read_answer(reply)))) if kind_of(asked) == "release" else None

    run = federation(phones(), SECURE, tamper=tamper)
    assert "impossible" in run.record.held_back
    assert not run.step.any()


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30, 200, 0.1])
def test_a_device_that_skips_its_checks_cannot_exceed_the_bound(
    federation, phones, monkeypatch, value
):
    honest = (devices := phones())[0].vector

    def cheating(task):
        vector = honest(task)
        vector[: CURRENT.weight_count] = value
        return vector

    monkeypatch.setattr(devices[0], "vector", cheating)
    assert np.linalg.norm(federation(devices, SECURE).step) <= Recipe.clip_norm


def test_a_masked_update_looks_like_noise(federation, phones):
    uploads = []

    def tamper(index, asked, reply):
        assert {name: list(one) for name, one in reply.items()} == {"answer": ["vector"]}
        if kind_of(asked) == "update":
            uploads.append(np.frombuffer(read_answer(reply)[KEY_BYTES:], "<i4").reshape(5, -1))

    federation(devices := phones(), SECURE, tamper=tamper)
    for shares, phone in zip(uploads, devices, strict=True):
        assert kstest(shares.ravel() / PRIME, "uniform").pvalue > 1e-6
        assert abs(np.corrcoef(shares, phone.last_update.vector)[-1, :-1]).max() < 0.08


@pytest.mark.parametrize("privacy", [{"secure": True}, {"epsilon": 8}])
def test_the_robust_rule_is_a_mode_of_its_own(privacy):
    with pytest.raises(InputError, match="needs single updates"):
        StrategyAdapter(Settings(strategy="median", **privacy))


@pytest.mark.parametrize("helpers", range(2, 10))
def test_one_conspiring_helper_cannot_open_two_sums(helpers):
    terms = MaskingTerms(tuple(KeyPair().public for _ in range(helpers)), 3)
    assert helpers - 1 < 2 * (terms.threshold - 1) <= 2 * (helpers - 1)


def test_a_helper_that_missed_a_release_has_new_noise_for_the_next_sum():
    helper, others = Helper(StateNotes(), Random(0)), [KeyPair(), KeyPair()]

    def noise_with(other):
        terms = MaskingTerms((helper.key(), other.public), 8)
        own = KeyPair(bytes.fromhex(helper.notes.note("helper")["secret"]))
        masks = {one.public: terms.released(one, [own.public]) for one in (own, other)}
        return terms.opened(terms.shares_in(helper.noise(terms)), masks).tolist()

    assert noise_with(others[0]) == noise_with(others[0]) != noise_with(others[1])
