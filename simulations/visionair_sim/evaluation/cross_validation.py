"""Cross-validation of the federated model, trained as the product trains it, beside its rivals."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from visionair_data.tables.writing import write_csv
from visionair_data.workers import in_parallel
from visionair_model import conditions
from visionair_model.aqi import episode_limits
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.examples import NO_VIEW
from visionair_model.progress import OnProgress, no_progress
from visionair_server.rounds.private.budget import check_cohort
from visionair_server.rounds.run_store import RunStore
from visionair_sim.datasets.landmarks import with_landmarks
from visionair_sim.datasets.partition import Split, partition, splits
from visionair_sim.datasets.samples import Sample, without_past
from visionair_sim.datasets.skew import dealt_anew
from visionair_sim.datasets.table import measured
from visionair_sim.engines.federation import federate
from visionair_sim.evaluation import plots
from visionair_sim.evaluation.baselines import FEDERATED, MEAN, PAST, WEATHER, Rivals, estimates
from visionair_sim.evaluation.plan import CrossValidation
from visionair_sim.evaluation.scores import (
    by_past_distance,
    confusion,
    rmse_difference,
    scores,
    with_bootstrap,
)
from visionair_sim.runs.method import partition_of
from visionair_sim.runs.plan import HoldOut
from visionair_sim.runs.preparation import devices_in


def cross_validate(
    samples: Sequence[Sample], plan: CrossValidation, progress: OnProgress = no_progress
) -> pd.DataFrame:
    """Return every method's estimate of every held-out photo, for each `seed`."""
    samples = samples if plan.past else list(map(without_past, samples))
    # Each fold learns views of its own, so only what needs no view can be measured once for all.
    prepared = with_landmarks([sample.seen for sample in samples], progress)
    samples = [replace(one, seen=seen) for one, seen in zip(samples, prepared, strict=True)]
    seeds = range(plan.simulation.seed, plan.simulation.seed + plan.seeds)
    jobs = [
        (seed, split)
        for seed in seeds
        for split in splits(samples, plan.hold_out, plan.folds, seed)
    ]
    folds = in_parallel(partial(_one_fold, plan), jobs, "Folds", progress)
    found = pd.concat(folds, ignore_index=True)
    return found if found["log_past_pm25"].notna().any() else found[found["method"] != PAST]


def _one_fold(plan: CrossValidation, job: tuple[int, Split]) -> pd.DataFrame:
    """Train and score a fold. Its views, weights and calibration never meet a test photo."""
    seed, split = job
    how = replace(plan.simulation, seed=seed)
    try:
        table = partition(measured(split.train, split.test), how.devices, seed)
    except InputError as error:
        tested = {s.site if plan.hold_out is HoldOut.SITES else s.group for s in split.test}
        raise InputError(f"with {', '.join(sorted(tested))} held out, {error}") from None
    table = dealt_anew(table, partition_of(how), seed)
    check_cohort(how.settings, min(how.settings.per_round, devices_in(table)))
    with closing(RunStore()) as store:
        store.begin(start := Checkpoint.untrained(Provenance(seed=seed), how.spec))
        checkpoint = federate(table, store, how)
        if not store.published_round():
            why = store.records()[-1].held_back
            raise InputError(f"no round changed the model ({why}); change the settings")
    rivals = Rivals.ALL if how.rivals else Rivals.NONE
    found = estimates(table, checkpoint, start, how.settings.recipe, rivals=rivals)
    return found.assign(seed=seed, devices=devices_in(table))


def summary(
    found: pd.DataFrame, samples: Sequence[Sample], plan: CrossValidation, aqi_scale: str
) -> dict[str, Any]:
    """Return what `evaluate --json` prints."""
    ours = found[found["method"] == FEDERATED]
    scored = [sample for sample in samples if sample.scorable]
    return {
        "hold_out": plan.hold_out.value,
        "protocol": plan.simulation.protocol,
        "seeds": plan.seeds,
        "devices": [int(ours["devices"].min()), int(ours["devices"].max())],
        "photos": len(ours) // plan.seeds,
        "groups": ours["group"].nunique(),
        "after_dark": sum(sample.after_dark and sample.pm25 is not None for sample in samples),
        "refused_share": float(ours["refused"].mean()),
        "known_view_share": float((ours["view"] != NO_VIEW).mean()),
        "episode_limits": asdict(episode_limits(aqi_scale)),
        "methods": {
            str(name): with_bootstrap(rows, aqi_scale)
            for name, rows in found.groupby("method", sort=False)
        },
        "against_weather_alone": _against_weather(ours, found),
        "weather_share": sum(map(_has_weather, scored)) / len(scored),
        "sites": {
            str(site): {
                "photos": len(rows) // plan.seeds,
                "refused_share": float(rows["refused"].mean()),
            }
            | scores(rows, aqi_scale)
            for site, rows in ours.groupby("site")
        },
        "confusion": confusion(ours[ours["seed"] == plan.simulation.seed], aqi_scale),
        "by_past_distance": by_past_distance(found, [FEDERATED, MEAN, PAST]),
    }


def _has_weather(sample: Sample) -> bool:
    return any(getattr(sample.seen.conditions, name) is not None for name in conditions.WEATHER)


def _against_weather(ours: pd.DataFrame, found: pd.DataFrame) -> dict[str, Any]:
    """Compare the model with weather alone. To be `better` it must beat the mean too."""
    weather, mean = (rmse_difference(ours, found[found["method"] == m]) for m in (WEATHER, MEAN))
    doubtful = weather["verdict"] == "better" and mean["verdict"] != "better"
    own, theirs = (
        scores(rows)["interval_score"] or 0 for rows in (ours, found[found["method"] == WEATHER])
    )
    weather["better_interval_score"] = FEDERATED if own <= theirs else WEATHER
    return weather | {"verdict": "cannot tell yet"} if doubtful else weather


def write_report(folder: Path, found: pd.DataFrame, results: dict[str, Any], subject: str) -> None:
    subject = f"{subject}, holding out {results['hold_out']}\n{results['protocol']}"
    first_seed = found[(found["method"] == FEDERATED) & (found["seed"] == found["seed"].min())]
    plots.estimate_against_truth(folder / "estimates.png", first_seed, subject)
    plots.method_errors(folder / "errors.png", results["methods"], subject)
    plots.aqi_confusion(folder / "confusion.png", results["confusion"], subject)
    columns = [
        "name",
        "site",
        "group",
        "seed",
        "method",
        "pm25",
        "estimate",
        "low",
        "high",
        "refused",
    ]
    write_csv(folder / "estimates.csv", found[columns].round(2).rename(columns={"name": "photo"}))
