"""Why an estimate is what it is: each input's Shapley value, and a picture of what was measured."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from visionair_client.estimating.haze_picture import haze_picture
from visionair_client.estimating.predictor import Prediction, Predictor
from visionair_client.features.observation import Observation
from visionair_client.library.measured_photo import MeasuredPhoto
from visionair_model.arrays import Floats
from visionair_model.model.examples import NO_VIEW
from visionair_model.model.network import in_use
from visionair_model.model.seen_inputs import quantile

CALIBRATION, TYPICAL = "view_calibration", "typical_pm25"
_ORDERS = 32

Predict = Callable[[Floats], Prediction]
"""A function that predicts any rows with what the device knows of one photo's view and place."""


@dataclass(frozen=True)
class Explanation:
    baseline: float
    """The estimate if every input were the median of those in training, and nothing else known."""
    contributions: dict[str, float]
    """Each input's effect in µg/m³, largest first. With the baseline they sum to the estimate."""
    picture_png: bytes = field(repr=False)


def explain(
    seen: Observation,
    measured: MeasuredPhoto,
    predictor: Predictor,
    inputs: Floats,
    predict: Predict,
) -> Explanation:
    baseline, contributions = shapley_values(predictor, inputs, predict)
    ranked = sorted(contributions.items(), key=lambda item: -abs(item[1]))
    rounded = {name: round(value, 2) for name, value in ranked}
    return Explanation(round(baseline, 2), rounded, haze_picture(seen.pixels, measured))


def shapley_values(
    predictor: Predictor, inputs: Floats, predict: Predict
) -> tuple[float, dict[str, float]]:
    """Return the baseline, and each input's mean effect when switched from typical to actual.

    The mean is over random orders (Castro, Gómez and Tejada 2009). Each order also runs backwards,
    which cancels most of the noise.
    """
    seen_inputs, is_past = predictor.checkpoint.seen_inputs, predictor.inputs.in_blocks("past")
    actual = in_use(predictor.inputs, inputs)[0]
    columns = np.flatnonzero(~np.isnan(actual) & (is_past | ~seen_inputs.unlearned))
    typical = np.where(is_past, np.nan, quantile(predictor.checkpoint.input_counts, 0.5))[columns]
    players = len(columns)

    turns = np.random.default_rng(0).permuted(np.tile(np.arange(players), (_ORDERS, 1)), axis=1)
    turns = np.vstack([turns, players - 1 - turns])
    switched = (turns[:, None, :] < np.arange(players + 1)[None, :, None]).reshape(-1, players)
    rows = np.tile(inputs[0], (len(switched), 1))
    rows[:, columns] = np.where(switched, actual[columns], typical)
    found = predict(rows)
    steps = np.diff(found.pm25.reshape(len(turns), players + 1))
    gains = np.take_along_axis(steps, turns, axis=1).mean(axis=0).tolist()
    values = {predictor.inputs.names[at]: gain for at, gain in zip(columns, gains, strict=True)}

    # What the device knows of the view and the place comes first, while all inputs are typical.
    baseline = float(predictor.predict(rows[:1], np.array([NO_VIEW])).pm25[0])
    if found.is_known[0] or found.has_typical[0]:
        anchor = TYPICAL if found.anchor(0) == "typical" else CALIBRATION
        values[anchor] = float(found.pm25[0]) - baseline
    return baseline, values
