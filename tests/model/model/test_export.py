import json
from dataclasses import replace

import numpy as np
import pytest

from visionair_model.estimator.posterior import unanchored_posterior
from visionair_model.estimator.scale import to_log
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.export import export
from visionair_model.model.inputs import OF_A_KNOWN_VIEW, Inputs, without
from visionair_model.model.network import is_known_view
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import CURRENT
from visionair_sim.engines.central_training import train_centrally


@pytest.fixture(scope="module", params=["starter", "one of a planted law", "one of another spec"])
def case(request, planted, planted_model):
    """A model, unscaled rows with every kind of gap, and the product's own answers."""
    model = Checkpoint.load() if request.param == "starter" else planted_model
    if request.param == "one of another spec":
        items = (item for item in CURRENT.inputs if item.name not in ("pressure_hpa", "contrast"))
        spec = replace(CURRENT, inputs=Inputs(tuple(items)[::-1]), widths=(4, 9))
        own = planted(100)
        columns = [CURRENT.inputs.column[name] for name in spec.inputs.names]
        own = replace(own, inputs=own.inputs[:, columns])
        model = train_centrally(own, Recipe(), Provenance(), spec)
    inputs = model.spec.inputs
    rng = np.random.default_rng(0)
    raw = (inputs.centres + inputs.scales * rng.normal(0, 1, (60, len(inputs.names)))).astype(
        np.float32
    )
    raw[0, inputs.named("pressure_hpa")] = 600
    for blocks in (OF_A_KNOWN_VIEW, ["weather"], ["past"], ["time"]):
        raw[(rng.random((60, 1)) < 0.4) & inputs.in_blocks(*blocks)] = np.nan
    rows = inputs.scaled(dict(zip(inputs.names, row, strict=True)) for row in raw)
    is_known = is_known_view(inputs, without(rows, model.seen_inputs.unlearned))
    return model, raw, unanchored_posterior(model.evidence(rows).averaged(), is_known).pm25


def test_litert_gives_the_same_numbers(case, tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    model, raw, expected = case
    description = export(model, tmp_path / "m.tflite", tflite=True)
    run = Interpreter(str(tmp_path / "m.tflite")).get_signature_runner()
    [found] = run(inputs=raw).values()
    np.testing.assert_allclose(found[:, 0], expected, rtol=1e-3, atol=1e-2)
    assert json.loads(description.read_text())["inputs"] == list(model.spec.inputs.names)


def test_keras_gives_the_same_numbers_from_two_hidden_layers(case, tmp_path):
    import keras

    model, raw, expected = case
    export(model, tmp_path / "m.keras", tflite=False)
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    np.testing.assert_allclose(loaded(raw).numpy()[:, 0], expected, rtol=1e-3, atol=1e-2)
    dense = [layer for layer in loaded.layers if isinstance(layer, keras.layers.Dense)]
    assert [layer.activation.__name__ for layer in dense].count("relu") == 2


def test_the_description_gives_each_cases_half_width(planted, planted_model, tmp_path):
    about = json.loads(export(planted_model, tmp_path / "m.keras", tflite=False).read_text())

    widths = about["log_half_width"]
    assert (about["model"], list(widths)) == (planted_model.id, ["calibrated", "known", "unknown"])
    assert all(0 < case["with_weather"] < case["without_weather"] for case in widths.values())
    assert widths["calibrated"]["with_weather"] < widths["known"]["with_weather"]
    test = planted(seed=1)
    said = to_log(
        unanchored_posterior(planted_model.evidence(test.inputs).averaged(), test.view >= 0).pm25
    )
    assert np.mean(np.abs(said - test.log_pm25) < widths["known"]["with_weather"]) > 0.85
    calibrated = said + np.mean(test.log_pm25 - said)
    assert np.mean(abs(calibrated - test.log_pm25) < widths["calibrated"]["with_weather"]) > 0.85
