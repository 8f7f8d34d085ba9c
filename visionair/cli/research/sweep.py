"""`visionair sweep`."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visionair.cli import console
from visionair.cli.research.simulate import RUNS, quoted
from visionair.cli.research.tables import cell, table
from visionair_model.errors import InputError

if TYPE_CHECKING:
    from visionair_server.dashboard.schema import Comparison, Variant

_SCORES = ("runs", "end", "gap", "way", "in 90%")


def sweep(
    file: Annotated[Path, typer.Argument(help="A TOML file: simulate's options, some as lists.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Default: runs/, then the file's name without .toml."),
    ] = None,
) -> None:
    """Run every combination of some settings, and compare them. Run it again to resume."""
    from visionair_sim.sweeps import sweep as sweeping
    from visionair_sim.sweeps.grid import read_sweep
    from visionair_sim.sweeps.report import reported

    plans, folder = read_sweep(file), out or RUNS / file.stem
    console.say(f"{len(plans)} runs in {folder}")
    try:
        with console.progress() as progress:
            folders = sweeping.sweep(plans, folder, progress, console.warn)
    except KeyboardInterrupt:
        console.say("Stopped. The same command carries on.")
        raise typer.Exit(130) from None
    result = reported(folder, folders)
    _report(result.comparison)
    console.out.print(f"Every round of every run: {folder / 'rounds.csv'}")
    if not result.table.empty:
        console.out.print("For a paper, beside it: table.csv, table.tex, and SVG and PDF figures")
    console.out.print(f"Next: visionair dashboard {quoted(folder)}")
    if failed := len(result.failed):
        raise InputError(f"{folder}: {failed} of {len(folders)} runs failed; see the warnings")


def _report(comparison: "Comparison") -> None:
    show, runs = console.out.print, [run for one in comparison.variants for run in one.runs]
    if any(run.synthetic for run in runs):
        show("Figures from rendered cities are synthetic.")
    if any(run.devices_reusing for run in runs):
        show("Devices beyond those rendered reuse their photos: that shows cost, not accuracy.")
    show(
        "Mean RMSE in µg/m³: at the end, and on the way (since the change, if any).\n"
        "The gap is to the best, with its 95% interval. Each table has its own test photos."
    )
    by_photos = defaultdict(list)
    for variant in comparison.variants:
        if variant.final:
            by_photos[variant.test_photos_id].append(variant)
    for variants in by_photos.values():
        variants.sort(key=lambda one: one.behind_best.share if one.behind_best else 0)
        first = variants[0].settings
        names = [name for name in first if any(v.settings[name] != first[name] for v in variants)]
        names = names or list(first)
        if fixed := [f"{name} = {value}" for name, value in first.items() if name not in names]:
            show(", ".join(fixed))
        headings = [*(name.replace("_", "\n") for name in names), *_SCORES]
        show(table(headings, (_row(one, names) for one in variants), dense=True))


def _row(variant: "Variant", names: list[str]) -> list[object]:
    assert variant.final
    gap = ""
    if behind := variant.behind_best:
        gap = f"{behind.share:+.1%}" if behind.share else "best"
        if behind.interval:
            gap += " ({:+.1f} to {:+.1f})".format(*(100 * end for end in behind.interval))
    end, way = cell(variant.final.rmse, ".2f"), cell(variant.mean_rmse, ".2f")
    coverage = cell(variant.final.coverage, ".0%")
    return [*(variant.settings[name] for name in names), variant.averaged, end, gap, way, coverage]
