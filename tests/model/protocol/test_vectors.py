"""The published test vectors are what the product does, and what the protocol's page says."""

import hashlib
import json
import struct
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from visionair_model.protocol import wire
from visionair_model.protocol.accounting import DEVICE_EPSILON, Account, rho_of
from visionair_model.protocol.keys import KeyPair
from visionair_model.protocol.masking import MaskingTerms, packed, unpacked

DOCS = Path(__file__).parents[3] / "docs/reference"
VECTORS = json.loads((DOCS / "protocol-vectors.json").read_text())
SUM = VECTORS["masked_sum"]
TERMS = MaskingTerms.from_bytes(bytes.fromhex(SUM["terms"]))
UPLOADS = [*map(bytes.fromhex, SUM["uploads"])]
P = 2**31 - 1


def test_the_documented_constants():
    page = (DOCS / "protocol.md").read_text("utf-8")
    assert f"`{wire.VERSION}`" in page
    assert f"{rho_of(DEVICE_EPSILON):.4f} for ε = 8" in page
    assert wire.digest(VECTORS["digest"]["text"].encode()) == VECTORS["digest"]["digest"]
    assert TERMS.helper_variance == SUM["helper_variance"]


def test_the_helpers_release_those_masks_and_they_open_the_sum():
    helpers = [KeyPair(bytes.fromhex(secret)) for secret in SUM["helper_secrets"]]
    senders = [upload[:33] for upload in UPLOADS]
    assert [packed(TERMS.released(one, senders)).hex() for one in helpers] == SUM["released"]
    masks = {TERMS.helpers[n]: unpacked(bytes.fromhex(SUM["released"][n]), 3) for n in (0, 2, 3)}
    total = TERMS.opened(sum(map(TERMS.shares_in, UPLOADS)), masks)
    assert total.tolist() == np.sum(SUM["numbers"], axis=0).tolist()


def test_an_upload_read_by_the_page_alone_holds_a_parabola_through_each_number():
    curve = ec.SECP256R1()
    own = ec.derive_private_key(int(SUM["sender_secrets"][0], 16), curve)
    numbers = np.array(SUM["numbers"][0])
    for upload in (
        UPLOADS[0],
        TERMS.masked(numbers, KeyPair(bytes.fromhex(SUM["sender_secrets"][0]))),
    ):
        shares = np.array(struct.unpack("<12i", upload[33:])).reshape(4, 3)
        for share, helper in zip(shares, TERMS.helpers, strict=True):
            point = ec.EllipticCurvePublicKey.from_encoded_point(curve, helper)
            text = b"visionair mask" + bytes.fromhex(SUM["terms"]) + upload[:33] + helper
            stream = hashlib.shake_256(text + own.exchange(ec.ECDH(), point)).digest(24)
            share -= [word % P for word in struct.unpack("<3Q", stream)]
        assert not (([3, -3, 1, 0] @ shares - numbers) % P).any()
        assert not ([1, -3, 3, -1] @ shares % P).any()
        assert ((shares[0] - numbers) % P).all()


@pytest.mark.parametrize("case", VECTORS["accounts"])
def test_accounts(case):
    account, days = (
        Account(case["rho_spent"], case["taught_until_day"]),
        np.array(case["labelled_days"]),
    )
    rho = account.affordable_rho(8, days)
    assert rho == pytest.approx(case["affordable_rho"])
    after = account.after_spending(rho, 8, days).taught_until_day
    assert after == pytest.approx(case["taught_until_day_after"], abs=1e-3)
