"""The server's side of secure aggregation: what it asks of the helpers.

A helper is asked several times in a round, so its absence does not count as a dropped device.
"""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from visionair_model.arrays import Floats, Ints
from visionair_model.protocol.flower import RecordDict
from visionair_model.protocol.keys import KEY_BYTES, checked_key
from visionair_model.protocol.masking import MAX_HELPERS, MIN_HELPERS, MaskingTerms, unpacked
from visionair_model.protocol.messages import (
    HelperStage,
    TrainingTask,
    helper_request,
    masked_request,
    read_answer,
)
from visionair_model.protocol.update import MIN_DEVICES, Update
from visionair_server.rounds.exchange import Exchange, RoundFailedError


class TooFewHelpersError(RoundFailedError):
    def __init__(self, answered: int, needed: int) -> None:
        super().__init__(f"{answered} helpers answered, and a masked sum needs {needed}")


def keys_of(
    exchange: Exchange,
    nodes: Sequence[int],
    rng: random.Random,
    missing: Counter[str] | None = None,
) -> dict[int, bytes]:
    """Return the keys of helpers drawn at random from `nodes`, or none if too few answer."""
    drawn = sorted(rng.sample(nodes, min(len(nodes), MAX_HELPERS)))
    asked = dict.fromkeys(drawn, helper_request(HelperStage.KEY))
    keys = exchange.ask(asked, lambda _, said: checked_key(read_answer(said)), missing)
    distinct = {node: key for key, node in {key: node for node, key in keys.items()}.items()}
    return distinct if len(distinct) >= MIN_HELPERS else {}


def noise_of(
    exchange: Exchange, terms: MaskingTerms, helpers: Mapping[int, bytes]
) -> dict[int, bytes]:
    """Return the masked noise of exactly as many helpers as a sum needs."""

    def read(node: int, said: RecordDict) -> bytes:
        terms.shares_in(upload := read_answer(said))  # which refuses a malformed upload
        if not upload.startswith(helpers[node]):
            raise ValueError("not under its own key")
        return upload

    asked = dict.fromkeys(helpers, helper_request(HelperStage.NOISE, terms))
    uploads = exchange.ask(asked, read)
    return {node: uploads[node] for node in _enough(list(uploads), terms)}


def opened_sum(
    exchange: Exchange, terms: MaskingTerms, helpers: Mapping[int, bytes], uploads: Iterable[bytes]
) -> Ints:
    """Add up the masked uploads, ask the helpers for their masks, and return the plain sum."""
    shares, senders = np.zeros((len(terms.helpers), terms.size), np.int64), bytearray()
    for upload in uploads:
        shares += terms.shares_in(upload)
        senders += upload[:KEY_BYTES]
    asked = dict.fromkeys(helpers, helper_request(HelperStage.RELEASE, terms, bytes(senders)))
    masks = exchange.ask(asked, lambda _, said: unpacked(read_answer(said), terms.size))
    return terms.opened(shares, {helpers[node]: masks[node] for node in _enough([*masks], terms)})


def masked_sum(
    exchange: Exchange, task: TrainingTask, nodes: Sequence[int], rng: random.Random
) -> tuple[Floats, list[int]]:
    """Return the sum of simulated devices' exact updates, and the nodes whose updates it holds."""
    missing = Counter[str]()
    if not (helpers := keys_of(exchange, nodes, rng, missing)):
        exchange.dropped += missing
        raise TooFewHelpersError(exchange.answered, MIN_HELPERS)
    terms = MaskingTerms(tuple(helpers.values()), Update.size(task.checkpoint.spec), is_noisy=False)

    def read(node: int, said: RecordDict) -> bytes:
        terms.shares_in(upload := read_answer(said))
        checked_key(upload[:KEY_BYTES])
        return upload

    asked = dict.fromkeys(nodes, masked_request(task, terms, len(nodes)))
    uploads = exchange.ask(asked, read, exchange.dropped)
    if len(uploads) < MIN_DEVICES:
        raise RoundFailedError(f"{len(uploads)} devices answered, and a sum needs {MIN_DEVICES}")
    unit = task.quantisation_step(len(nodes))
    total = opened_sum(exchange, terms, helpers, uploads.values()) * unit
    if fault := task.fault(total, len(uploads)):
        raise RoundFailedError(f"the masked sum is impossible ({fault})")
    return total, list(uploads)


def _enough(nodes: list[int], terms: MaskingTerms) -> list[int]:
    if len(nodes) < terms.threshold:
        raise TooFewHelpersError(len(nodes), terms.threshold)
    return nodes[: terms.threshold]
