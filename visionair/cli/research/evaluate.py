"""`visionair evaluate`."""

import json
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from visionair.cli import console, options
from visionair.cli.research.simulation_options import (
    DeviceOptions,
    MethodOptions,
    RoundOptions,
    typed_options,
    with_option_groups,
)
from visionair.cli.research.tables import scores_table, table
from visionair_model.errors import InputError
from visionair_sim.runs.plan import HoldOut, Simulation

_EPISODE_SCORES = (
    *("episode_photos", "caught", "episode_coverage"),
    *("episode_mean_estimate", "episode_mean_label", "false_alarms"),
)


@with_option_groups
def evaluate(
    context: typer.Context,
    manifests: Annotated[list[Path], typer.Argument(help="Manifests, labelled or not.")],
    *,
    hold_out: Annotated[
        HoldOut, typer.Option(help="days: whole groups. sites: whole sites. time: the later days.")
    ] = HoldOut.DAYS,
    folds: Annotated[int, typer.Option(min=2, help="Parts that are held out in turn.")] = 5,
    seeds: Annotated[int, typer.Option(min=1, help="Repeats, each with folds of its own.")] = 1,
    federation: RoundOptions,
    past: Annotated[bool, typer.Option(help="Use the manifest's past PM2.5.")] = True,
    rivals: Annotated[bool, typer.Option(help="Also train the rivals that look at photos.")] = True,
    method: MethodOptions,
    on_devices: DeviceOptions,
    scale: options.Scale = options.AqiScale.US,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new folder for the plots. Default: one under runs/."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Cross-validate the federated model on real photos, beside its rivals."""
    from visionair_sim.datasets.samples import real_samples, short_names, without_past
    from visionair_sim.evaluation.cross_validation import (
        CrossValidation,
        cross_validate,
        summary,
        write_report,
    )

    folder = out or Path("runs") / f"evaluation-{datetime.now().astimezone():%Y%m%d-%H%M%S}"
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: already holds files; choose a new --out")
    simulation = Simulation.of(typed_options(context) | {"data": manifests})
    plan = CrossValidation(hold_out, folds, seeds, simulation)
    with console.progress() as progress:
        samples = real_samples(manifests, progress, console.warn)
        found = cross_validate(
            samples if past else list(map(without_past, samples)), plan, progress
        )
    results = summary(found, samples, plan, scale)
    if as_json:
        print(json.dumps(results))
    else:
        _report(results)
    write_report(folder, found, results, short_names(manifests))
    console.say(f"Plots and every estimate: {folder}")


def _report(results: dict[str, Any]) -> None:
    show, methods = console.out.print, results["methods"]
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
    with_intervals = {
        name: found for name, found in methods.items() if found["coverage"] is not None
    }
    show(
        scores_table(with_intervals, ("coverage", "width", "interval_score"), ranged=("coverage",))
    )
    show(_about_episodes(results))
    show(scores_table(methods, _EPISODE_SCORES))
    if len(results["sites"]) > 1:
        show("The federated model, by site:")
        show(
            scores_table(results["sites"], ("photos", "refused_share", "rmse", "coverage", "width"))
        )
        show(scores_table(results["sites"], _EPISODE_SCORES))
    if bands := results["by_past_distance"]:
        show("RMSE by the distance to the past PM2.5 reading:")
        rows = (
            [
                f"from {band['from_km']} km",
                str(band["photos"]),
                *(f"{e:.1f}" for e in band["rmse"].values()),
            ]
            for band in bands
        )
        show(table(["", "photos", *bands[0]["rmse"]], rows))
    confusion = results["confusion"]
    show(f"{confusion['scale']}: the label's category down, the estimate's across:")
    numbered = list(enumerate(zip(confusion["categories"], confusion["counts"], strict=True), 1))
    rows = ([f"{number} {name}", *map(str, counts)] for number, (name, counts) in numbered)
    show(table(["", *(str(number) for number, _ in numbered)], rows))
    show(_verdict(results))


def _about_episodes(results: dict[str, Any]) -> str:
    limits = results["episode_limits"]
    return (
        f"On the {results['confusion']['scale']} scale, episodes are photos labelled above "
        f"{limits['episode_pm25']} µg/m³.\n"
        f"An estimate above {limits['alarm_pm25']} catches one, "
        f"and is a false alarm on a label of {limits['clean_pm25']} or less:"
    )


def _verdict(results: dict[str, Any]) -> str:
    from visionair_sim.evaluation.baselines import FEDERATED, WEATHER
    from visionair_sim.evaluation.scores import GROUPS_FOR_A_VERDICT

    found = results["against_weather_alone"]
    low, high = found["bootstrap_95"]
    lines = [
        f"Federated RMSE minus weather alone's: {found['rmse_difference']:+.1f} "
        f"({low:+.1f} to {high:+.1f})."
    ]
    if found["verdict"] in ("better", "worse"):
        lines.append(f"By RMSE, the federated model is {found['verdict']} than weather alone.")
    else:
        few = results["groups"] < GROUPS_FOR_A_VERDICT
        remedy = f"that takes {GROUPS_FOR_A_VERDICT} groups or more" if few else "label more days"
        lines.append(f"Cannot tell yet whether it beats weather alone: {remedy}.")
    if found["better_interval_score"] == WEATHER:
        ours, theirs = (results["methods"][name]["interval_score"] for name in (FEDERATED, WEATHER))
        lines.append(
            f"Weather alone has the better intervals: their score is {theirs:.1f} against "
            f"{ours:.1f}, and lower is better."
        )
    if (share := results["weather_share"]) < 0.5:
        which = f"Only {share:.0%} of the photos have" if share else "The manifests have no"
        lines.append(
            f"{which} weather, so 'weather alone' {'mostly ' * bool(share)}knows only the hour "
            "and the sun."
        )
    if results["by_past_distance"]:
        lines.append("The model also had past PM2.5; --no-past shows what the photos alone add.")
    return "\n".join(lines)
