"""A private query's life: it opens, gathers contributions for some rounds, and is summed."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.protocol.accounting import DEVICE_EPSILON, MOST_SHARE, SPENDING_DAYS, rho_of
from visionair_model.protocol.masking import MAX_HELPERS, MIN_HELPERS, MaskingTerms, unpacked
from visionair_model.protocol.messages import MAX_ANSWER_AFTER_S, query_request, read_answer
from visionair_model.protocol.noise import NOISE_SD
from visionair_model.protocol.query import Query
from visionair_model.protocol.update import MAX_COHORT
from visionair_server.rounds import helpers
from visionair_server.rounds.exchange import Exchange, RoundFailedError
from visionair_server.rounds.policy import RoundPolicy
from visionair_server.rounds.private.budget import Budget
from visionair_server.rounds.private.denoising import NoisySum
from visionair_server.rounds.private.directions import Candidates, candidates
from visionair_server.rounds.private.inbox import Plan
from visionair_server.rounds.private.public_photos import public_photos
from visionair_server.rounds.run_store import RunStore

# In rounds, which are days. The gaps between sums double up to the longest.
LONGEST_GAP, _OPEN_FOR, _WAIT_FOR_HELPERS = 60, 21, 14
_FIRST_GAP_COUNTS_AS = 30
# Of a whole contribution: not every device has news, or is there to tell it.
_USUAL_SHARE = 0.7
_LEAST_LEFT = 0.2
_SHARE_OF_THE_DEADLINE = 1 / 6
_ASKED_AT_ONCE = 500


class QueryLostError(RoundFailedError):
    """It can never be summed, and the next one does without helpers."""


class Queries:
    """Opens, fills and sums the private query, as the store's next round calls for."""

    def __init__(self, store: RunStore, policy: RoundPolicy) -> None:
        self._store, self._inbox, self._policy = store, store.inbox, policy
        self._budget = Budget.of(policy.settings)
        self._round = store.rounds_run() + 1
        self._last_sum, self._was_lost = store.last_query()
        self.due_round = min(due_round(store, self._budget), policy.last_round or math.inf)

    @property
    def is_due(self) -> bool:
        return self._round >= self.due_round

    def could_answer(self, nodes: Sequence[int]) -> int:
        """Count the contributions that there would be, if these nodes were asked."""
        return len(self._inbox) + len(self._yet_to_answer(nodes))

    def open_if_due(self, exchange: Exchange, online: Sequence[int]) -> None:
        """Open a query, or replace an unanswered one for more helpers or a newer checkpoint."""
        if self._round <= self.due_round - _OPEN_FOR or len(self._inbox):
            return
        checkpoint, earlier = self._store.latest().checkpoint, self._inbox.query()
        devices = max(self._policy.private_devices(online), 1)
        wants_helpers = len(online) >= MIN_HELPERS and devices <= MAX_COHORT and not self._was_lost
        if earlier and not (self.is_due and earlier.checkpoint.id != checkpoint.id):
            named = self._helper_nodes(online)
            if not wants_helpers or len(named) >= min(len(online), MAX_HELPERS):
                return
        rng = self._policy.rng(-self._round)
        keys = helpers.keys_of(exchange, online, rng) if wants_helpers else {}
        noise_variance = (
            _helpers_variance(MaskingTerms(tuple(keys.values()), 1)) if keys else devices
        )
        longest, usual_length = self._lengths()
        directions, expectation = _candidates(checkpoint, self._policy.scored_city).chosen(
            devices, devices * usual_length, noise_variance
        )
        self._inbox.open(
            Query(
                checkpoint,
                directions,
                expectation.clip_norm,
                longest,
                tuple(keys.values()),
                self._round,
            ),
            Plan([*map(self._policy.device_of, keys)], usual_length, expectation),
        )

    def summed_step(
        self, exchange: Exchange, online: Sequence[int], asked: Sequence[int]
    ) -> tuple[Floats, float]:
        """Ask those of `asked` that have not answered, and close the query.

        With the step comes the number of devices that seem to have had something to teach.
        """
        if not (query := self._inbox.query()):
            raise RoundFailedError("the private query was withdrawn")
        plan, helper_nodes = self._inbox.plan(), self._helper_nodes(self._policy.connected(online))
        try:
            if not self._inbox.is_sealed:
                # These come first, so that nobody spends on a sum that cannot be made.
                self._check_enough(self.could_answer(asked))
                noise = helpers.noise_of(exchange, query.terms, helper_nodes) if query.terms else {}
                self.collect(exchange, asked)
                self._check_enough(len(self._inbox))
                self._inbox.seal(noise)
            if self._budget:  # first, since the round may never be stored
                self._store.charge(draw_of(self._store, query), self._budget.spent)
            found = self._sum(exchange, query, helper_nodes)
        except helpers.TooFewHelpersError as error:
            if self._round < max(self.due_round, query.round) + _WAIT_FOR_HELPERS:
                raise
            raise QueryLostError(f"{error}, so the private query was given up") from None
        along, devices = plan.expectation.step(found, plan.usual_length, query.longest)
        return query.weights_step(along), devices

    def _check_enough(self, devices: int) -> None:
        if devices < (least := self._policy.least_devices):
            raise RoundFailedError(f"{devices} devices contribute, and a sum needs {least}")

    def _lengths(self) -> tuple[float, float]:
        """Return the longest contribution allowed, and a guess at what devices can afford."""
        if self._budget:
            return self._budget.longest, self._budget.longest
        whole = rho_of(DEVICE_EPSILON)
        gap = self.due_round - self._last_sum if self._last_sum else _FIRST_GAP_COUNTS_AS
        share = min(-math.expm1(-gap / SPENDING_DAYS), MOST_SHARE)
        left = whole * max(math.exp(-self._round / (2 * SPENDING_DAYS)), _LEAST_LEFT)
        return math.sqrt(2 * whole * MOST_SHARE), _USUAL_SHARE * math.sqrt(2 * left * share)

    def _yet_to_answer(self, nodes: Sequence[int]) -> list[int]:
        return [one for one in nodes if not self._inbox.has_answered(self._policy.device_of(one))]

    def _helper_nodes(self, online: Sequence[int]) -> dict[int, bytes]:
        """Return the query's helpers that are online, with their keys."""
        query = self._inbox.query()
        keys = dict(zip(self._inbox.plan().helpers, query.helpers, strict=True)) if query else {}
        devices = {node: self._policy.device_of(node) for node in online}
        return {node: keys[device] for node, device in devices.items() if device in keys}

    def collect(self, exchange: Exchange, asked: Sequence[int]) -> None:
        """Put the open query, if there is one, to those that have not answered it."""
        if not (query := self._inbox.query()) or self._inbox.is_sealed:
            return
        nodes, deadline_s = self._yet_to_answer(asked), self._policy.settings.deadline_s
        content = query_request(query, min(_SHARE_OF_THE_DEADLINE * deadline_s, MAX_ANSWER_AFTER_S))
        for first in range(0, len(nodes), _ASKED_AT_ONCE):
            some = dict.fromkeys(nodes[first : first + _ASKED_AT_ONCE], content)
            for node, said in exchange.ask(some, lambda _, reply: read_answer(reply)).items():
                if refusal := self._inbox.accept(self._policy.device_of(node), said):
                    exchange.rejected[refusal.value] += 1

    def _sum(self, exchange: Exchange, query: Query, helper_nodes: dict[int, bytes]) -> NoisySum:
        if not len(self._inbox):
            raise RoundFailedError("the private query was withdrawn")
        own_noise, alone = np.zeros(query.size), 0
        for sender, numbers in self._inbox.uploads():
            if not sender:
                own_noise, alone = own_noise + unpacked(numbers, query.size) / NOISE_SD, alone + 1
        if not query.terms or not (masked := len(self._inbox) - alone):
            return NoisySum(own_noise, alone, alone)
        uploads = (numbers for sender, numbers in self._inbox.uploads() if sender)
        total = helpers.opened_sum(exchange, query.terms, helper_nodes, uploads)
        variance = _helpers_variance(query.terms)
        if not query.is_plausible(total, masked, variance):
            raise QueryLostError("the masked sum is impossible")
        # Each part counts by its devices over its noise's variance.
        worth = variance / masked
        return NoisySum(
            total / NOISE_SD + worth * own_noise,
            masked + worth * alone,
            variance + worth**2 * alone,
        )


def due_round(store: RunStore, budget: Budget | None) -> int:
    """Return the round in which the next query is to be summed."""
    last_sum, _ = store.last_query()
    before = int(store.note("rounds_before_queries") or 0)  # an upgraded server's earlier rounds
    last_sum = max(last_sum, before)
    return last_sum + (1 if budget else min(last_sum - before + 1, LONGEST_GAP))


def draw_of(store: RunStore, query: Query) -> str:
    """Name a query's noise, so that a resumed simulation that repeats it is charged once."""
    return f"query of round {query.round}, after {len(store.rollbacks())} rollbacks"


def _helpers_variance(terms: MaskingTerms) -> float:
    return terms.threshold * terms.helper_variance / NOISE_SD**2


def _candidates(checkpoint: Checkpoint, scored_city: int | None) -> Candidates:
    return _worked_out(checkpoint.to_bytes(), scored_city)


@lru_cache(1)
def _worked_out(checkpoint: bytes, scored_city: int | None) -> Candidates:
    model = Checkpoint.from_bytes(checkpoint)
    return candidates(model, public_photos(model.spec.inputs, scored_city), model.provenance.round)
