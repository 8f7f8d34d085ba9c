import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load, save

from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.conversion import converted_counts, converted_weights, successor
from visionair_model.model.inputs import OF_A_KNOWN_VIEW, ZONES, Input, Inputs, without
from visionair_model.model.network import evidence_of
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

    found = evidence_of(new, converted_weights(weights, CURRENT, new), new.inputs.scaled(photos))

    for part, expected in zip(found, evidence_of(CURRENT, weights, rows), strict=True):
        np.testing.assert_allclose(part, expected, rtol=1e-4, atol=1e-4)


def test_counts_follow_their_inputs(planted):
    new = replace(CURRENT, inputs=Inputs((OZONE, *CURRENT.inputs.items[:0:-1])))
    before = planted(200).input_counts
    after = converted_counts(before, CURRENT, new)
    assert not after[0].any()
    np.testing.assert_array_equal(after[1:], before[:0:-1])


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


EARLIER_FLAGS = ("far_haze", "sun_elevation_deg", "temperature_c", "humidity_growth")
EARLIER_FLAGS += ("pressure_hpa", "log_past_pm25")


def released(version):
    """The tensors and the description of a model that a release trained."""
    with zipfile.ZipFile(Path(__file__).parents[2] / "stored" / version / "files.zip") as files:
        content = files.read("run/model.safetensors")
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return load(content), json.loads(header["__metadata__"]["visionair"])


def opened(tensors, about):
    return Checkpoint.from_bytes(save(tensors, {"visionair": json.dumps(about)}))


def as_released(tensors, about, photo):
    """Each member's log PM2.5, as formats 1 and 2 defined it."""
    x = {
        name: (photo[name] - centre) / scale
        for name, centre, scale in about["inputs"]
        if name in photo
    }
    if "far_haze" in x:
        x = {name: x[name] for name in x if name not in CURRENT.inputs.names[:8]}
    names = [name for name, *_ in about["inputs"]]
    row = np.array([x.get(name, 0) for name in names] + [name not in x for name in EARLIER_FLAGS])
    no_weather = sum(name not in x for name in ("temperature_c", "humidity_growth")) / 2
    gates = ["far_haze" in x, "far_haze" not in x, no_weather, 0]
    if about.get("slopes_by_look"):
        gates += [x.get(name, 0) / 2 for name in names if name.startswith("usual_")]
    first = np.maximum(row[None] @ tensors["first_kernel"] + tensors["first_bias"], 0)
    second = np.maximum(first @ tensors["second_kernel"] + tensors["second_bias"], 0)
    direct = (row[None] @ tensors["direct_kernel"] + tensors["direct_bias"]) @ np.array(gates)
    return 3.4 + (second @ tensors["output_kernel"]).ravel() + direct.ravel()


def photos_without(*blocks):
    """At a view's usual haze, where the inputs that are gone were zero."""
    rng, usual = np.random.default_rng(0), {"distant_haze": 0, "far_fading": 0}
    items = [item for item in CURRENT.inputs if item.block not in ("past", *blocks)]
    return [
        {item.name: usual.get(item.name, rng.normal(item.centre, item.scale)) for item in items}
        for _ in range(5)
    ]


def assert_says_the_same(tensors, about, photos):
    model = opened(tensors, about)
    found = model.evidence(model.spec.inputs.scaled(photos)).log_pm25
    expected = [as_released(tensors, about, photo) for photo in photos]
    np.testing.assert_allclose(found.T, expected, atol=1e-4)


@pytest.mark.parametrize("missing", [(), OF_A_KNOWN_VIEW, ("weather",), ("time", "weather")])
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_released_models_members_say_what_they_said(version, missing):
    assert_says_the_same(*released(version), photos_without(*missing))


def test_a_released_model_of_few_inputs_is_shown_no_others():
    tensors, about = released("v2")
    flags = len(about["inputs"]) + np.arange(len(EARLIER_FLAGS))
    for name in ("first_kernel", "direct_kernel"):
        tensors[name] = np.ascontiguousarray(tensors[name][:, [0, 1, 2, *flags]])
    for name in ("direct_kernel", "direct_bias"):
        tensors[name] = np.ascontiguousarray(tensors[name][..., :4])
    tensors["counts.inputs"] = tensors["counts.inputs"][:3]
    about |= {"inputs": about["inputs"][:3], "slopes_by_look": False}
    assert_says_the_same(tensors, about, photos_without())


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_released_model_keeps_its_counts_and_sees_haze_as_surely_as_the_starter(version):
    tensors, about = released(version)
    model, starter, inputs = opened(tensors, about), Checkpoint.load(), CURRENT.inputs
    for (name, *_), counts in zip(about["inputs"], tensors["counts.inputs"], strict=True):
        assert name not in inputs.names or (model.input_counts[inputs.column[name]] == counts).all()
    usual = without(np.zeros((1, len(inputs))), inputs.named("pressure_hpa"))
    np.testing.assert_allclose(model.evidence(usual)[1:], starter.evidence(usual)[1:], rtol=1e-4)

    hazes = inputs.named(*(f"{zone}_{what}" for zone in ZONES for what in ("haze", "fading")))
    before, after = (
        model.evidence(usual + np.log(times) * hazes / inputs.scales).averaged().log_pm25.item()
        for times in (1, 3)
    )
    assert 2 < np.exp(after - before) < 6
