"""The published test vectors are what the product does."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from visionair_model.model.inputs import Inputs
from visionair_model.model.spec import CURRENT, ModelSpec
from visionair_model.protocol import wire
from visionair_model.protocol.accounting import DEVICE_EPSILON, rho_of
from visionair_model.protocol.private_update import Noise, cost_rho, whole_step, worth_sending
from visionair_model.protocol.secure_aggregation import (
    Terms,
    combine_shares,
    flower_mod,
    mask,
    pair_seed,
)

# isort: split
from flwr.common import bytes_to_ndarray, ndarrays_to_parameters
from flwr.common.secure_aggregation.crypto.symmetric_encryption import decrypt, encrypt
from flwr.common.secure_aggregation.secaggplus_utils import (
    share_keys_plaintext_concat,
    share_keys_plaintext_separate,
)
from flwr.supercore.primitives.asymmetric import private_key_to_bytes

DOCS = Path(__file__).parents[3] / "docs/reference"
VECTORS = json.loads((DOCS / "protocol-vectors.json").read_text())
KEYS = VECTORS["agreed_key"]


def private_key(which):
    return private_key_to_bytes(
        ec.derive_private_key(KEYS["private_numbers"][which], ec.SECP384R1())
    )


def test_the_documented_constants():
    page = "".join(path.read_text("utf-8") for path in DOCS.rglob("*protocol*.md"))
    assert f"`{wire.VERSION}`" in page
    assert f"{rho_of(DEVICE_EPSILON):.4f} for ε = 8" in page
    assert wire.digest(VECTORS["digest"]["text"].encode()) == VECTORS["digest"]["digest"]


@pytest.mark.parametrize("terms", VECTORS["terms"])
def test_terms(terms):
    cohort = terms["sample_num"]
    assert dict(Terms(cohort).record()) | {"noise_sd": Noise(1, cohort).device_sd} == terms


def test_both_ends_agree_on_the_key():
    for own in (0, 1):
        assert (
            pair_seed(private_key(own), KEYS["public_keys"][1 - own].encode()).decode()
            == KEYS["key"]
        )


def test_shares_and_their_seal():
    shares, sealed = [*map(bytes.fromhex, VECTORS["shares"]["shares"])], VECTORS["sealed"]
    assert combine_shares(shares[::2]).hex() == VECTORS["shares"]["secret"]
    opened = share_keys_plaintext_separate(
        decrypt(sealed["key"].encode(), sealed["token"].encode())
    )
    assert (*map(str, opened[:2]), opened[2].hex(), opened[3].hex()) == tuple(
        sealed[name] for name in ("source", "destination", "seed_share", "key_share")
    )


@pytest.mark.parametrize("case", VECTORS["steps"])
def test_steps(case):
    noise = Noise(case["multiplier"], 3)
    whole = whole_step(
        np.array(case["step"]), case["clip_norm"], noise, case["days"], case["budget_left"]
    )
    assert (whole.tolist(), cost_rho(whole)) == (case["whole"], case["cost"])


def test_where_a_small_cohorts_step_is_not_zero():
    case = VECTORS["small_cohort"]
    items = tuple(CURRENT.inputs.items[CURRENT.inputs.column[name]] for name in case["inputs"])
    spec = ModelSpec(Inputs(items), tuple(case["widths"]), CURRENT.feature_version)
    kept = worth_sending(np.ones(case["entries"]), spec, 24)
    assert np.flatnonzero(kept).tolist() == case["kept"]


def test_a_masked_vector_is_what_flowers_mod_makes():
    case, terms = VECTORS["masked"], Terms(3)
    assert mask(bytes.fromhex(case["seed"]), 4).tolist() == VECTORS["mask"]["numbers"]
    stages, key = sys.modules[flower_mod().__module__], KEYS["key"].encode()
    state = stages.SecAggPlusState(nid=case["own_id"], rd_seed=bytes.fromhex(case["seed"]))
    vars(state).update(terms.record(), threshold=2, sk1=private_key(0), ss2_dict={12: key})
    state.public_keys_dict = {12: (KEYS["public_keys"][1].encode(), b"")}
    state.rd_seed_share_dict, state.sk1_share_dict = {}, {}
    asked = {"srcs": [12], "ctxts": [encrypt(key, share_keys_plaintext_concat(12, 11, b"", b""))]}
    step = ndarrays_to_parameters([terms.to_whole(np.array(case["noisy_step"]), 1)])

    parts = stages._collect_masked_vectors(state, asked, 1, step)["masked_params"]

    sent = np.concatenate([*map(bytes_to_ndarray, parts)]).astype("<u4")
    assert sent.tobytes().hex() == case["masked_params"]
