from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from visionair_client.training.counting import count

from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.conversion import converted_counts, converted_weights, successor
from visionair_model.model.inputs import Input, Inputs, without
from visionair_model.model.network import member_outputs
from visionair_model.model.spec import CURRENT

OZONE = Input("ozone", "weather", 40, 20)


@st.composite
def specs(draw):
    """Some of today's inputs and a new one, in any order, with any widths."""
    dropped = draw(st.sets(st.sampled_from(CURRENT.inputs.items), max_size=8))
    items = draw(st.permutations([OZONE, *(one for one in CURRENT.inputs if one not in dropped)]))
    widths = draw(st.tuples(st.integers(1, 40), st.integers(1, 40)))
    return successor(CURRENT, replace(CURRENT, inputs=Inputs(tuple(items)), widths=widths))


@given(specs(), st.integers(0, 99))
def test_a_new_input_has_no_effect_and_a_dropped_one_counts_as_missing(new, seed):
    rng = np.random.default_rng(seed)
    weights = rng.normal(0, 0.2, CURRENT.shape).astype(np.float32)
    photos = [
        {
            one.name: rng.normal(one.centre, one.scale)
            for one in (*CURRENT.inputs, OZONE)
            if rng.random() < 0.8
        }
        for _ in range(10)
    ]
    rows = without(CURRENT.inputs.scaled(photos), ~CURRENT.inputs.named(*new.inputs.names))

    found = member_outputs(new, converted_weights(weights, CURRENT, new), new.inputs.scaled(photos))

    np.testing.assert_allclose(found, member_outputs(CURRENT, weights, rows), atol=1e-4)


def test_counts_follow_their_inputs(planted, planted_model):
    new = replace(CURRENT, inputs=Inputs((OZONE, *CURRENT.inputs.items[:0:-1])))
    before = count(planted_model, planted(200))
    after = converted_counts(before, CURRENT, new)
    assert not after.inputs[0].any()
    np.testing.assert_array_equal(after.inputs[1:], before.inputs[:0:-1])
    np.testing.assert_array_equal(after.errors, before.errors)


def test_an_input_whose_scale_has_changed_is_another_input():
    first, *others = CURRENT.inputs
    old = replace(CURRENT, inputs=Inputs((replace(first, scale=9), *others)), feature_version=0)
    stored = Checkpoint.untrained(Provenance(), old)

    opened = Checkpoint.from_bytes(stored.to_bytes())

    assert opened.spec == CURRENT
    before, after = (one.spec.split(one.weights)["first_kernel"] for one in (stored, opened))
    assert (before[:, 0].all(), after[:, 0].any()) == (True, False)
    np.testing.assert_array_equal(after[:, 1:], before[:, 1:])


def test_a_checkpoint_of_todays_features_keeps_its_own_inputs_and_widths():
    spec = replace(CURRENT, inputs=Inputs(CURRENT.inputs.items[:3]), widths=(4, 2))
    stored = Checkpoint.untrained(Provenance(), spec)
    opened = Checkpoint.from_bytes(stored.to_bytes())
    assert (opened.spec, opened.id) == (spec, stored.id)
