"""Why an estimate is what it is: each input's Shapley value, and a picture of what was measured."""

from dataclasses import dataclass, field

import numpy as np

from visionair_client.estimating.haze_picture import haze_picture
from visionair_client.estimating.predictor import Prediction, Predictor
from visionair_client.features.observation import Observation
from visionair_client.library.measured_photo import MeasuredPhoto
from visionair_model.arrays import Floats
from visionair_model.model.counts import INPUT_EDGES, quantile
from visionair_model.model.inputs import from_log
from visionair_model.model.network import in_use

CALIBRATION, TYPICAL = "view_calibration", "typical_pm25"
_ORDERS = 128


@dataclass(frozen=True)
class Explanation:
    baseline: float
    """The estimate if every input were the median of those that the model was trained on."""
    contributions: dict[str, float]
    """In µg/m³, largest first. With the baseline they add up to the estimate."""
    picture_png: bytes = field(repr=False)


def explain(
    seen: Observation,
    measured: MeasuredPhoto,
    predictor: Predictor,
    inputs: Floats,
    found: Prediction,
) -> Explanation:
    baseline, contributions = shapley_values(predictor, inputs, found)
    ranked = sorted(contributions.items(), key=lambda item: -abs(item[1]))
    rounded = {name: round(value, 2) for name, value in ranked}
    return Explanation(round(baseline, 2), rounded, haze_picture(seen.pixels, measured))


def shapley_values(
    predictor: Predictor, inputs: Floats, found: Prediction
) -> tuple[float, dict[str, float]]:
    """Mean gain from switching each input from typical to actual, over random orders.

    Castro, Gómez and Tejada (2009); each order also runs backwards, which cancels most noise.
    """
    actual = in_use(predictor.inputs, predictor.shown(inputs))[0]
    columns = np.flatnonzero(~np.isnan(actual))
    typical = quantile(predictor.checkpoint.counts.inputs, INPUT_EDGES, 0.5)[columns]
    offset = float(found.correction[0])
    players = len(columns) + 1

    turns = np.random.default_rng(0).permuted(np.tile(np.arange(players), (_ORDERS, 1)), axis=1)
    turns = np.vstack([turns, players - 1 - turns])
    switched = (turns[:, None, :] < np.arange(players + 1)[None, :, None]).reshape(-1, players)
    rows = np.tile(actual, (len(switched), 1))
    rows[:, columns] = np.where(switched[:, :-1], actual[columns], typical)
    log_pm25 = predictor.checkpoint.outputs(rows).mean(axis=0) + offset * switched[:, -1]
    pm25 = from_log(log_pm25).reshape(len(turns), players + 1)
    gains = np.take_along_axis(np.diff(pm25, axis=1), turns, axis=1).mean(axis=0).tolist()

    values = {
        predictor.inputs.names[column]: gain for column, gain in zip(columns, gains, strict=False)
    }
    return float(pm25[0, 0]), values | (
        {(TYPICAL if found.anchor[0] == "typical" else CALIBRATION): gains[-1]} if offset else {}
    )
