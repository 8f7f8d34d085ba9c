"""Scoring estimates against labels."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from visionair_model.aqi import SCALES, band_of, episode_limits
from visionair_model.arrays import Floats, Mask
from visionair_model.estimator.distribution import COVERAGE

Scores = dict[str, float | None]
# Redraws of a few groups give too narrow a range: five all fall on one side by chance 1 time in 16.
GROUPS_FOR_A_VERDICT = 10
_RESAMPLES = 500
_PAST_KM_EDGES = [0, 2, 5, 10, 20, 50, np.inf]


def scores(rows: pd.DataFrame, aqi_scale: str = "us") -> Scores:
    """Score one method's `estimate`, `low` and `high`. A score that does not apply is None."""
    return _first(_weighted(rows, np.ones((1, len(rows))), aqi_scale), rows, aqi_scale)


def by_method(estimates: pd.DataFrame) -> dict[str, Scores]:
    return {str(name): scores(rows) for name, rows in estimates.groupby("method", sort=False)}


def with_bootstrap(rows: pd.DataFrame, aqi_scale: str = "us") -> dict[str, Any]:
    """Return each score's mean over seeds, and its 95% bootstrap interval over groups."""
    draws = _bootstrap(rows, aqi_scale)
    ranges = {name: _middle_95(values) for name, values in draws.items() if np.isfinite(values[0])}
    return _first(draws, rows, aqi_scale) | {"bootstrap_95": ranges}


def rmse_difference(ours: pd.DataFrame, rival: pd.DataFrame) -> dict[str, Any]:
    """Return our RMSE less the rival's, with its paired 95% bootstrap interval."""
    draws = _bootstrap(ours)["rmse"] - _bootstrap(rival)["rmse"]
    low, high = _middle_95(draws)
    verdict = "cannot tell yet"
    if ours["group"].nunique() >= GROUPS_FOR_A_VERDICT and (high < 0 or low > 0):
        verdict = "better" if high < 0 else "worse"
    return {"rmse_difference": float(draws[0]), "bootstrap_95": [low, high], "verdict": verdict}


def _middle_95(draws: Floats) -> list[float]:
    return list(map(float, np.percentile(draws[np.isfinite(draws)], [2.5, 97.5])))


def _first(draws: dict[str, Floats], rows: pd.DataFrame, aqi_scale: str) -> Scores:
    """Return each score's first value, and one seed's number of episode photos."""
    seeds = rows["seed"].nunique() if "seed" in rows else 1
    episode_photos = int((rows["pm25"] > episode_limits(aqi_scale).episode_pm25).sum())
    found = {name: float(one[0]) if np.isfinite(one[0]) else None for name, one in draws.items()}
    return found | {"episode_photos": round(episode_photos / seeds)}


def _bootstrap(rows: pd.DataFrame, aqi_scale: str = "us") -> dict[str, Floats]:
    """Return each score's mean over seeds: first as it is, then for each redraw of the groups.

    Rows with the same groups get the same redraws.
    """
    names, group = np.unique(rows["group"], return_inverse=True)
    once = np.ones(len(names))
    redrawn = np.random.default_rng(0).multinomial(len(names), once / len(names), _RESAMPLES)
    weights = np.vstack([once, redrawn]).astype(np.float32)
    by_seed = [
        _weighted(rows.iloc[part], weights[:, group[part]], aqi_scale)
        for part in rows.groupby("seed").indices.values()
    ]
    return {name: np.mean([found[name] for found in by_seed], axis=0) for name in by_seed[0]}


def _weighted(rows: pd.DataFrame, weights: Floats, aqi_scale: str) -> dict[str, Floats]:
    """Return each score under each row of `weights`."""
    truth, estimate, low, high = rows[["pm25", "estimate", "low", "high"]].to_numpy(float).T

    def mean(values: Any) -> Floats:
        return np.asarray(weights @ values / weights.sum(axis=1))

    def mean_among(chosen: Mask, values: Any) -> Floats:
        return np.asarray(weights[:, chosen] @ values[chosen] / weights[:, chosen].sum(axis=1))

    limits = episode_limits(aqi_scale)
    episode, clean = truth > limits.episode_pm25, truth <= limits.clean_pm25
    alarm = estimate > limits.alarm_pm25
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = mean(truth**2) - mean(truth) ** 2
        variance = np.where(variance > 1e-6 * mean(truth**2), variance, np.nan)
        slope = (mean(truth * estimate) - mean(truth) * mean(estimate)) / variance
        outside = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
        covered = np.where(np.isnan(outside), np.nan, outside == 0)
        return {
            "rmse": np.sqrt(mean((estimate - truth) ** 2)),
            "mae": mean(np.abs(estimate - truth)),
            "r2": 1 - mean((estimate - truth) ** 2) / variance,
            # Of the estimate on the label, as the US EPA's targets for sensors have them.
            "slope": slope,
            "intercept": mean(estimate) - slope * mean(truth),
            "coverage": mean(covered),
            "width": mean(high - low),
            # Gneiting and Raftery (2007), equation 43: width, and a price for every miss.
            "interval_score": mean(high - low + 2 / (1 - COVERAGE) * outside),
            "caught": mean_among(episode, alarm),
            "false_alarms": mean_among(clean, alarm),
            "episode_coverage": mean_among(episode, covered),
            "episode_mean_estimate": mean_among(episode, estimate),
            "episode_mean_label": mean_among(episode, truth),
        }


def confusion(rows: pd.DataFrame, aqi_scale: str) -> dict[str, Any]:
    """Count the photos by the label's AQI category in rows, and the estimate's in columns."""
    scale = SCALES[aqi_scale]
    counts = np.zeros((len(scale.categories),) * 2, int)
    for label, estimate in zip(rows["pm25"], rows["estimate"], strict=True):
        counts[band_of(label, aqi_scale), band_of(estimate, aqi_scale)] += 1
    return {"scale": scale.title, "categories": list(scale.categories), "counts": counts.tolist()}


def by_past_distance(estimates: pd.DataFrame, methods: list[str]) -> list[dict[str, Any]]:
    """Return the RMSE of `methods` by the distance to the past reading, if there are any."""
    rows = estimates[estimates["method"].isin(methods) & estimates["log_past_pm25"].notna()]
    bands = {
        edge: rows[rows["past_km"].between(edge, end, "left")]
        for edge, end in pairwise(_PAST_KM_EDGES)
    }
    return [
        {
            "from_km": edge,
            "photos": part["name"].nunique(),
            "rmse": {name: found["rmse"] for name, found in by_method(part).items()},
        }
        for edge, part in bands.items()
        if len(part)
    ]
