"""Runs side by side. Those that differ only in city or seed are averaged."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean, stdev

import pandas as pd

from visionair_data.tables.writing import csv_text
from visionair_server.dashboard.progress import SERIES, mean_of_known
from visionair_server.dashboard.run_follower import FollowedRun
from visionair_server.dashboard.schema import (
    Comparison,
    Gap,
    RunDetail,
    RunSummary,
    Scores,
    Setting,
    Variant,
)
from visionair_server.rounds.run_store import RoundRecord

Replicate = tuple[Setting, Setting]
"""A run's city and seed."""
Replicates = dict[Replicate, RunDetail]
"""The finished runs of one variant."""
_REPLICATE = ("city", "seed")
# In the CSV, `epsilon` is the setting: the whole budget.
_RENAMED = {"number": "round", "epsilon": "epsilon_spent"}


def compared(details: Sequence[RunDetail]) -> Comparison:
    groups = _variant_groups(details)
    averaged = len(groups) < len(details)
    differing = differing_settings([group[0].summary for group in groups])
    differing = [name for name in differing if not (averaged and name in _REPLICATE)]
    used = _in_common([{_replicate(one): one for one in group if one.results} for group in groups])
    photos = [_test_photos_id(runs) for runs in used]
    variants = []
    for group, runs, own in zip(groups, used, photos, strict=True):
        peers = [other for other, theirs in zip(used, photos, strict=True) if theirs == own]
        variants.append(_variant(group, runs, differing, _behind_best(runs, peers)))
    return Comparison(variants=variants, differing=differing)


def differing_settings(runs: Sequence[RunSummary]) -> list[str]:
    names = dict.fromkeys(name for run in runs for name in run.settings)
    differing = [name for name in names if len({run.settings.get(name) for run in runs}) > 1]
    # A steady run has no change, so its `change_after` says nothing that its scenario does not.
    changes = {run.settings.get("change_after") for run in runs} - {0, None}
    return [name for name in differing if name != "change_after" or len(changes) > 1]


def _variant_groups(details: Sequence[RunDetail]) -> list[list[RunDetail]]:
    """Group the runs that differ only in city or seed."""
    names = [n for n in differing_settings([one.summary for one in details]) if n not in _REPLICATE]
    alike = defaultdict(list)
    for one in details:
        alike[tuple(map(one.summary.settings.get, names))].append(one)
    groups = []
    for runs in alike.values():
        # Whoever picks runs with the same settings wants to see each of them.
        apart = not names or len(set(map(_replicate, runs))) < len(runs)
        groups += [[one] for one in runs] if apart else [runs]
    return groups


def _replicate(run: RunDetail) -> Replicate:
    return run.summary.settings.get("city"), run.summary.settings.get("seed")


def _in_common(groups: list[Replicates]) -> list[Replicates]:
    """Return each group's runs that all groups with the same test photos have finished too.

    A city moves the error far more than most settings do, so means must be over the same ones.
    """
    tests = [
        {(replicate, run.summary.test_photos_id) for replicate, run in g.items()} for g in groups
    ]
    used = []
    for group, own in zip(groups, tests, strict=True):
        common = own.intersection(*(other for other in tests if other & own)) or own
        used.append({replicate: group[replicate] for replicate, _ in sorted(common, key=str)})
    return used


def _test_photos_id(runs: Replicates) -> str | None:
    return "".join(sorted(run.summary.test_photos_id or "" for run in runs.values())) or None


def _variant(
    group: list[RunDetail], used: Replicates, differing: list[str], gap: Gap | None
) -> Variant:
    first, finished = group[0].summary, [one.results for one in used.values() if one.results]
    # Until a run has finished, the curve is that of the one furthest on.
    furthest = max(group, key=lambda one: one.summary.round)
    curves = [one.curve for one in used.values() or [furthest]]
    errors = [curve.series["test_rmse"] for curve in curves]
    rmse = [mean_of_known(in_round) for in_round in zip(*errors, strict=False)]
    rounds, change = curves[0].round[: len(rmse)], int(first.settings.get("change_after") or 0)
    since_change = [error for number, error in zip(rounds, rmse, strict=True) if number > change]
    return Variant(
        runs=[one.summary for one in group],
        averaged=len(finished),
        test_photos_id=_test_photos_id(used),
        settings={name: first.settings.get(name) for name in differing},
        round=rounds,
        rmse=rmse,
        mean_rmse=mean_of_known(since_change) if finished else None,
        final=_mean_scores([results.scores["federated"] for results in finished]),
        before_change=_mean_scores([r.before_change for r in finished if r.before_change]),
        behind_best=gap,
    )


def _mean_scores(scores: Sequence[Scores]) -> Scores | None:
    names = Scores.model_fields
    means = {name: mean_of_known([getattr(one, name) for one in scores]) for name in names}
    return Scores(**means) if scores else None


def _behind_best(runs: Replicates, peers: list[Replicates]) -> Gap | None:
    """Return the gap to the best as a ratio of mean errors, by which variants are ranked."""
    own, scored = _final_errors(runs), [errors for errors in map(_final_errors, peers) if errors]
    if not own or len(scored) < 2:
        return None
    best = min(scored, key=lambda errors: fmean(errors.values()))
    ratio = fmean(own.values()) / fmean(best.values())
    factor = _uncertainty_factor(own, best) if own.keys() == best.keys() and ratio > 1 else None
    interval = (ratio / factor - 1, ratio * factor - 1) if factor else None
    return Gap(share=ratio - 1, interval=interval)


def _final_errors(runs: Replicates) -> dict[Replicate, float]:
    finals = ((replicate, run.summary.final) for replicate, run in runs.items())
    return {replicate: final.rmse for replicate, final in finals if final and final.rmse}


def _uncertainty_factor(own: dict[Replicate, float], best: dict[Replicate, float]) -> float | None:
    """Return the factor by which a ratio of means is multiplied and divided for its 95% interval.

    The variance is that of a ratio estimate (Cochran, Sampling Techniques, 1977, section 6.3).
    Student's t applies to the logarithm, so that an error is never said to be over 100% lower.
    """
    from scipy.special import stdtrit

    # Seeds in one city share its photos, so several cities count once each.
    by_city = len({city for city, _ in own}) > 1
    own_total, best_total = sum(own.values()), sum(best.values())
    residuals = defaultdict[Setting, float](float)
    for replicate in own:
        residuals[replicate[0] if by_city else replicate[1]] += (
            own[replicate] / own_total - best[replicate] / best_total
        )
    if (count := len(residuals)) < 2:
        return None
    return math.exp(stdtrit(count - 1, 0.975) * stdev(residuals.values()) * math.sqrt(count))


def comparison_csv(runs: Sequence[FollowedRun]) -> str:
    """Return a row for each round of each run, with differing settings and final scores."""
    summaries = [run.summary() for run in runs]
    differing = differing_settings(summaries)
    rows = []
    for run, summary in zip(runs, summaries, strict=True):
        final = summary.final.model_dump() if summary.final else dict.fromkeys(Scores.model_fields)
        about = (
            {"run": summary.name, "synthetic": summary.synthetic}
            | {"devices_reusing": summary.devices_reusing}
            | {name: summary.settings.get(name) for name in differing}
            | {f"final_{name}": value for name, value in final.items()}
        )
        rows += [about | _round_columns(record) for record in run.records()] or [about]
    return csv_text(pd.DataFrame(rows))


def _round_columns(record: RoundRecord) -> dict[str, object]:
    columns = asdict(record) | {name: value(record) for name, value in SERIES.items()}
    return {_RENAMED.get(name, name): value for name, value in columns.items()}
