"""`visionair evaluate`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from visionair.cli import console, options
from visionair.cli.research.simulate import new_folder
from visionair.cli.research.simulation_options import with_options
from visionair.cli.research.tables import scores_table, table
from visionair_model.errors import InputError
from visionair_sim.evaluation.plan import OPTIONS, CrossValidation

_EPISODE_SCORES = (
    *("episode_photos", "caught", "episode_coverage"),
    *("episode_mean_estimate", "episode_mean_label", "false_alarms"),
)


@with_options(OPTIONS)
def evaluate(
    typed: dict[str, Any],
    manifests: Annotated[list[Path], typer.Argument(help="Manifests, labelled or not.")],
    scale: options.Scale = options.AqiScale.US,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new folder for the plots. Default: one under runs/."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Cross-validate the federated model on real photos, beside its rivals."""
    from visionair_sim.datasets.samples import real_samples, short_names
    from visionair_sim.evaluation.cross_validation import cross_validate, summary, write_report

    folder = out or new_folder("evaluation-")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: already holds files; choose a new --out")
    plan = CrossValidation.of(typed | {"data": manifests})
    with console.progress() as progress:
        samples = real_samples(manifests, progress, console.warn)
        found = cross_validate(samples, plan, progress)
    results = summary(found, samples, plan, scale)
    if as_json:
        print(json.dumps(results))
    else:
        _report(results)
    write_report(folder, found, results, short_names(manifests))
    console.say(f"Plots and every estimate: {folder}")


def _report(results: dict[str, Any]) -> None:
    show, methods, sites = console.out.print, results["methods"], results["sites"]
    limits, confusion = results["episode_limits"], results["confusion"]
    devices = " to ".join(map(str, sorted(set(results["devices"]))))
    show(
        f"Holding out {results['hold_out']}: {results['photos']} daylight photos in "
        f"{results['groups']} groups; {devices} devices; seeds: {results['seeds']}.\n"
        f"Protocol: {results['protocol']}.\n"
        f"{results['known_view_share']:.0%} showed a known view. "
        f"{results['refused_share']:.1%} were refused, and are scored by weather alone.\n"
        f"{results['after_dark']} more, taken after dark, are left out.\n"
        "Errors in µg/m³; in brackets, the 95% range when groups are redrawn."
    )
    show(scores_table(methods, ("rmse", "mae", "r2"), ranged=("rmse", "r2")))
    show(scores_table(methods, ("slope", "intercept")))
    bounded = {name: found for name, found in methods.items() if found["coverage"] is not None}
    show(scores_table(bounded, ("coverage", "width", "interval_score"), ranged=("coverage",)))
    show(
        f"On the {confusion['scale']} scale, episodes are photos labelled above "
        f"{limits['episode_pm25']} µg/m³.\nAn estimate above {limits['alarm_pm25']} catches one, "
        f"and is a false alarm on a label of {limits['clean_pm25']} or less:"
    )
    show(scores_table(methods, _EPISODE_SCORES))
    if len(sites) > 1:
        show("The federated model, by site:")
        show(scores_table(sites, ("photos", "refused_share", "rmse", "coverage", "width")))
        show(scores_table(sites, _EPISODE_SCORES))
    if bands := results["by_past_distance"]:
        show("RMSE by the distance to the past PM2.5 reading:")
        rows = [
            [
                f"from {one['from_km']} km",
                one["photos"],
                *(f"{e:.1f}" for e in one["rmse"].values()),
            ]
            for one in bands
        ]
        show(table(["", "photos", *bands[0]["rmse"]], rows))
    show(f"{confusion['scale']}: the label's category down, the estimate's across:")
    counts = zip(confusion["categories"], confusion["counts"], strict=True)
    rows = [[f"{number} {name}", *row] for number, (name, row) in enumerate(counts, 1)]
    show(table(["", *range(1, len(rows) + 1)], rows))
    show("\n".join(_verdict(results)))


def _verdict(results: dict[str, Any]) -> Iterator[str]:
    from visionair_sim.evaluation.baselines import FEDERATED, WEATHER
    from visionair_sim.evaluation.scores import GROUPS_FOR_A_VERDICT

    found = results["against_weather_alone"]
    difference, (low, high) = found["rmse_difference"], found["bootstrap_95"]
    yield f"Federated RMSE minus weather alone's: {difference:+.1f} ({low:+.1f} to {high:+.1f})."
    if found["verdict"] in ("better", "worse"):
        yield f"By RMSE, the federated model is {found['verdict']} than weather alone."
    else:
        few = results["groups"] < GROUPS_FOR_A_VERDICT
        remedy = f"that takes {GROUPS_FOR_A_VERDICT} groups or more" if few else "label more days"
        yield f"Cannot tell yet whether it beats weather alone: {remedy}."
    if found["better_interval_score"] == WEATHER:
        ours, theirs = (results["methods"][name]["interval_score"] for name in (FEDERATED, WEATHER))
        scores = f"their score is {theirs:.1f} against {ours:.1f}"
        yield f"Weather alone has the better intervals: {scores}, and lower is better."
    if (share := results["weather_share"]) < 0.5:
        which = f"Only {share:.0%} of the photos have" if share else "The manifests have no"
        knows = "mostly knows" if share else "knows"
        yield f"{which} weather, so 'weather alone' {knows} only the hour and the sun."
    if results["by_past_distance"]:
        yield "The model also had past PM2.5; --no-past shows what the photos alone add."
