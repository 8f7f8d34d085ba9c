"""A private query's life: it opens, gathers contributions for some rounds, and is summed."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.protocol.accounting import MOST_SHARE, SPENDING_DAYS, rho_of
from visionair_model.protocol.masking import MAX_HELPERS, MIN_HELPERS, MaskingTerms, unpacked
from visionair_model.protocol.messages import query_request, read_answer
from visionair_model.protocol.noise import NOISE_SD
from visionair_model.protocol.query import MAX_LONGEST, Query
from visionair_model.protocol.update import MAX_COHORT, MIN_DEVICES
from visionair_server.rounds import helpers
from visionair_server.rounds.exchange import Exchange, RoundFailedError
from visionair_server.rounds.policy import RoundPolicy
from visionair_server.rounds.private.budget import Budget
from visionair_server.rounds.private.denoising import NoisySum, trust_in
from visionair_server.rounds.private.directions import Candidates, candidates
from visionair_server.rounds.private.inbox import QueryNotes
from visionair_server.rounds.private.smoke_response import keeping_smoke_response
from visionair_server.rounds.public_photos import public_photos
from visionair_server.rounds.run_store import RunStore

# A round is a day. The gap between sums doubles each time, up to this many rounds.
_LONGEST_GAP_ROUNDS = 60
# A query opens this long before its sum, so that phones have time to call in.
_OPEN_ROUNDS = 21
_WAIT_FOR_HELPERS_ROUNDS = 14
# The server guesses what devices can afford from these: the days of new labels at a first query,
# the share of devices that have new labels, and the least share of their budget that is left.
_FIRST_NEW_DAYS, _LABELLING_SHARE, _LEAST_BUDGET_SHARE = 30, 0.7, 0.2
# The sum of fewer devices is mostly discarded, so they save their budgets until others have joined.
_DEVICES_WORTH_A_BUDGET = 10
_ASKED_AT_ONCE = 500
# A query asks again about the change over this many of the last checkpoints.
_REPEATED_STEPS = 2


class QueryLostError(RoundFailedError):
    """The query can never be summed, and the next one does without helpers."""


class Queries:
    """This opens, fills and sums the private query, as the store's next round calls for."""

    def __init__(self, store: RunStore, policy: RoundPolicy) -> None:
        self._store, self._inbox, self._policy = store, store.inbox, policy
        self._budget = Budget.of(policy.settings)
        self._round = store.rounds_run() + 1
        self._last_sum_round, self._was_lost = store.last_query()
        self.due_round = min(due_round(store, self._budget), policy.last_round or math.inf)

    @property
    def is_due(self) -> bool:
        return self._round >= self.due_round

    def could_answer(self, nodes: Sequence[int]) -> int:
        """Count the contributions that there would be, if these nodes were asked."""
        return len(self._inbox) + len(self._yet_to_answer(nodes))

    def open_if_due(self, exchange: Exchange, online: Sequence[int]) -> None:
        """Open a query, or replace an unanswered one for more helpers or a newer checkpoint."""
        if self._round <= self.due_round - _OPEN_ROUNDS or len(self._inbox):
            return
        checkpoint, earlier = self._store.latest().checkpoint, self._inbox.query()
        devices = max(self._policy.private_devices(online), 1)
        wants_helpers = len(online) >= MIN_HELPERS and devices <= MAX_COHORT and not self._was_lost
        if earlier and not (self.is_due and earlier.checkpoint.id != checkpoint.id):
            helpers_online = self._helper_nodes(online)
            if not wants_helpers or len(helpers_online) >= min(len(online), MAX_HELPERS):
                return
        rng = self._policy.rng(-self._round)
        keys = helpers.keys_of(exchange, online, rng) if wants_helpers else {}
        public_keys = tuple(keys.values())
        noise_variance = _helpers_variance(MaskingTerms(public_keys, 1)) if keys else devices
        longest, usual_length = self._lengths(devices)
        directions, prior = self._candidates(checkpoint).chosen(
            devices, devices * usual_length, noise_variance
        )
        self._inbox.open(
            Query(checkpoint, directions, prior.clip_norm, longest, public_keys, self._round),
            QueryNotes([*map(self._policy.device_of, keys)], usual_length, prior),
        )

    def summed_step(
        self, exchange: Exchange, online: Sequence[int], asked: Sequence[int]
    ) -> tuple[Floats, float]:
        """Ask the nodes of `asked` that have not answered, close the query, and return its step.

        With the step comes the number of devices that seem to have had new labels.
        """
        if not (query := self._inbox.query()):
            raise RoundFailedError("the private query was withdrawn")
        notes = self._inbox.notes()
        helper_nodes = self._helper_nodes(self._policy.connected(online))
        try:
            if not self._inbox.is_sealed:
                # These come first, so that nobody spends on a sum that cannot be made.
                self._check_enough(self.could_answer(asked))
                noise = helpers.noise_of(exchange, query.terms, helper_nodes) if query.terms else {}
                self.collect(exchange, asked)
                self._check_enough(len(self._inbox))
                self._inbox.seal(noise)
            if self._budget:  # Charge before opening the sum, as the round may never be stored.
                self._store.charge(release_name(self._store, query), self._budget.spent)
            found = self._sum(exchange, query, helper_nodes)
        except helpers.TooFewHelpersError as error:
            if self._round < max(self.due_round, query.round) + _WAIT_FOR_HELPERS_ROUNDS:
                raise
            raise QueryLostError(f"{error}, so the private query was given up") from None
        along, devices = notes.prior.step(found, notes.usual_length, query.longest)
        state, step = self._store.latest(), query.weights_step(along)
        public = public_photos(state.start.spec.inputs, self._policy.scored_city)
        return keeping_smoke_response(step, state.checkpoint, state.start, public), devices

    def _candidates(self, published: Checkpoint) -> Candidates:
        rounds = self._store.kept_rounds()
        for last in self._store.rollbacks()[-1:]:  # The steps that it undid must not come back.
            rounds = [one for one in rounds if one == last.to_round or one > last.after_round]
        earlier = self._store.checkpoint(rounds[-1 - _REPEATED_STEPS :][0]).to_bytes()
        photos = self._store.checkpoint(0).seen_inputs.photos
        return _cached_candidates(published.to_bytes(), earlier, photos, self._policy.scored_city)

    def _check_enough(self, devices: int) -> None:
        if devices < (least := self._policy.least_devices):
            raise RoundFailedError(f"{devices} devices contribute, and a sum needs {least}")

    def _lengths(self, devices: int) -> tuple[float, float]:
        """Return the longest contribution allowed, and a guess at what devices can afford."""
        if self._budget:
            return self._budget.longest, self._budget.longest
        whole = rho_of(self._policy.device_epsilon)
        gap = self.due_round - self._last_sum_round if self._last_sum_round else _FIRST_NEW_DAYS
        share = min(-math.expm1(-gap / SPENDING_DAYS), MOST_SHARE)
        left = whole * max(math.exp(-self._round / (2 * SPENDING_DAYS)), _LEAST_BUDGET_SHARE)
        counted = min(max(devices, MIN_DEVICES), _DEVICES_WORTH_A_BUDGET)
        worth = trust_in(counted) / trust_in(_DEVICES_WORTH_A_BUDGET)
        longest = min(math.sqrt(2 * whole * MOST_SHARE * float(worth)), MAX_LONGEST)
        return longest, _LABELLING_SHARE * min(math.sqrt(2 * left * share), longest)

    def _yet_to_answer(self, nodes: Sequence[int]) -> list[int]:
        return [one for one in nodes if not self._inbox.has_answered(self._policy.device_of(one))]

    def _helper_nodes(self, online: Sequence[int]) -> dict[int, bytes]:
        """Return the query's helpers that are online, with their keys."""
        query = self._inbox.query()
        keys = dict(zip(self._inbox.notes().helpers, query.helpers, strict=True)) if query else {}
        devices = {node: self._policy.device_of(node) for node in online}
        return {node: keys[device] for node, device in devices.items() if device in keys}

    def collect(self, exchange: Exchange, asked: Sequence[int]) -> None:
        """Put the open query, if there is one, to those that have not answered it."""
        if not (query := self._inbox.query()) or self._inbox.is_sealed:
            return
        nodes, content = self._yet_to_answer(asked), query_request(query)
        for first in range(0, len(nodes), _ASKED_AT_ONCE):
            some = dict.fromkeys(nodes[first : first + _ASKED_AT_ONCE], content)
            answers = exchange.ask(some, lambda _, reply: read_answer(reply), exchange.dropped)
            for node, said in answers.items():
                if refusal := self._inbox.accept(self._policy.device_of(node), said):
                    exchange.rejected[refusal.value] += 1

    def _sum(self, exchange: Exchange, query: Query, helper_nodes: dict[int, bytes]) -> NoisySum:
        """Return the weighted sum of all contributions, after the helpers release their masks."""
        if not len(self._inbox):
            raise RoundFailedError("the private query was withdrawn")
        # An upload without a sender's key has no masks, and carries the whole noise itself.
        unmasked_sum, unmasked = np.zeros(query.size), 0
        for sender, numbers in self._inbox.uploads():
            if not sender:
                unmasked_sum += unpacked(numbers, query.size) / NOISE_SD
                unmasked += 1
        if not query.terms or not (masked := len(self._inbox) - unmasked):
            return NoisySum(unmasked_sum, unmasked, unmasked)
        uploads = (numbers for sender, numbers in self._inbox.uploads() if sender)
        total = helpers.opened_sum(exchange, query.terms, helper_nodes, uploads)
        variance = _helpers_variance(query.terms)
        if not query.is_plausible(total, masked, variance):
            raise QueryLostError("the masked sum is impossible")
        # Inverse-variance weighting: each part counts by its devices over its noise's variance.
        weight = min(variance / masked, 1)
        return NoisySum(
            total / NOISE_SD + weight * unmasked_sum,
            masked + weight * unmasked,
            variance + weight**2 * unmasked,
        )


def due_round(store: RunStore, budget: Budget | None) -> int:
    """Return the round in which the next query is to be summed."""
    last_sum_round, _ = store.last_query()
    before = int(store.note("rounds_before_queries") or 0)  # an upgraded server's earlier rounds
    last_sum_round = max(last_sum_round, before)
    return last_sum_round + (1 if budget else min(last_sum_round - before + 1, _LONGEST_GAP_ROUNDS))


def release_name(store: RunStore, query: Query) -> str:
    """Name a query's sum for the run's budget, so that one that is repeated is charged once."""
    return f"query of round {query.round}, after {len(store.rollbacks())} rollbacks"


def _helpers_variance(terms: MaskingTerms) -> float:
    """Return the variance of the helpers' noise on a masked sum, in units of `NOISE_SD`."""
    return terms.threshold * terms.helper_variance / NOISE_SD**2


@lru_cache(1)
def _cached_candidates(
    published: bytes, earlier: bytes, first_model_photos: float, scored_city: int | None
) -> Candidates:
    model, before = map(Checkpoint.from_bytes, (published, earlier))
    public = public_photos(model.spec.inputs, scored_city)
    return candidates(model, public, model.provenance.round, before, first_model_photos)
