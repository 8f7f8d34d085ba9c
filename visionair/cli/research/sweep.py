"""`visionair sweep`."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visionair.cli import console
from visionair.cli.research.simulate import RUNS, quoted
from visionair.cli.research.tables import table
from visionair_model.errors import InputError

if TYPE_CHECKING:
    from visionair_server.dashboard.schema import Comparison, Variant


def sweep(
    file: Annotated[Path, typer.Argument(help="A TOML file: simulate's options, some as lists.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Default: runs/, then the file's name without .toml."),
    ] = None,
) -> None:
    """Run every combination of some settings, and compare them. Run it again to resume."""
    from visionair_sim.sweeps import sweep as sweeping
    from visionair_sim.sweeps.report import reported
    from visionair_sim.sweeps.sweep_file import read_sweep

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
    console.out.print(
        f"Every round of every run: {folder / 'rounds.csv'}\n"
        + "For a paper, beside it: table.csv, table.tex, and the figures as SVG and PDF\n"
        * (not result.table.empty)
        + f"Next: visionair dashboard {quoted(folder)}"
    )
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
        fixed = {
            name: value
            for name, value in variants[0].settings.items()
            if len(variants) > 1 and all(one.settings[name] == value for one in variants)
        }
        names = [name for name in comparison.differing if name not in fixed]
        headings = [name.replace("_", "\n") for name in names]
        headings += ["runs", "end", "gap", "way", "in 90%"]
        if fixed:
            show(", ".join(f"{name} = {value}" for name, value in fixed.items()))
        show(table(headings, (_row(one, names) for one in variants), dense=True))


def _row(variant: "Variant", names: list[str]) -> list[str]:
    def shown(value: float | None, style: str) -> str:
        return "" if value is None else f"{value:{style}}"

    final, gap = variant.final, ""
    if behind := variant.behind_best:
        gap = f"{behind.share:+.1%}" if behind.share else "best"
        if behind.interval:
            low, high = behind.interval
            gap += f" ({100 * low:+.1f} to {100 * high:+.1f})"
    return [
        *(str(variant.settings[name]) for name in names),
        str(variant.averaged),
        shown(final.rmse if final else None, ".2f"),
        *(gap, shown(variant.mean_rmse, ".2f")),
        shown(final.coverage if final else None, ".0%"),
    ]
