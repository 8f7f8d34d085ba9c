"""`visionair dataset calibrate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from visionair.cli import console
from visionair.cli.dataset import file_options as shared

if TYPE_CHECKING:
    from visionair_data.readings.calibration import CalibrationReport
    from visionair_data.readings.reader import ReadOptions

_HUMIDITY = {
    "sensor": "with the sensor's own humidity",
    "weather": "with the humidity in --readings, which `build` will then need too",
    "nowhere": "without humidity, as no file has it: expect errors in damp air",
}


@shared.with_sheet_options
def calibrate(
    options: "ReadOptions",
    sensor: Annotated[
        list[Path], typer.Option(metavar="FILE...", help="Files of the portable sensor.")
    ],
    readings: Annotated[
        list[Path], typer.Option(metavar="FILE...", help="Files of the station beside it.")
    ],
    station: Annotated[
        str | None, typer.Option(help="Which station, if the readings hold several.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The file to write.")] = Path("calibration.json"),
    overwrite: shared.Overwrite = False,
    readings_timezone: shared.ReadingsTimezone = None,
) -> None:
    """Fit a portable sensor to a station beside it, and score the fit on held-out days."""
    from visionair_data.readings import calibration

    shared.check_output(out, [*sensor, *readings], overwrite)
    of_station = replace(shared.for_stations(options, readings_timezone), station="the station")
    report = calibration.calibrate(
        shared.read_and_tell(sensor, replace(options, station="portable")),
        shared.read_and_tell(readings, of_station),
        station,
    )
    _print(report)
    report.calibration.save(out)
    console.out.print(f"wrote {out}")


def _print(report: "CalibrationReport") -> None:
    from visionair_data.readings.calibration import EPA_DAYS, MIN_USABLE_R2

    fit, say = report.calibration, console.out.print
    say(f"Fitted to {report.station} over {report.days} days, {_HUMIDITY[fit.humidity_from]}")
    say(
        f"pm25 = {fit.intercept:.3g} {fit.gain:+.3g}·raw"
        + f" {fit.per_humidity:+.3g}·RH {fit.gain_per_humidity:+.3g}·raw·RH"
        * (fit.humidity_from != "nowhere")
    )
    table = Table("", box=None, pad_edge=False)
    for heading in ("n", "slope", "intercept", "R²", "RMSE", "NRMSE"):
        table.add_column(heading, justify="right")
    for name, score in (
        ("each period, raw", report.raw),
        ("each period, held out", report.held_out),
        ("24 h means, raw", report.raw_daily),
        ("24 h means, held out", report.held_out_daily),
    ):
        if score:
            figures = f"{score.slope:.2f} {score.intercept:z.1f} {score.r2:.2f} {score.rmse:.1f}"
            table.add_row(name, f"{score.count:,}", *figures.split(), f"{score.nrmse_pct:.0f}%")
    table.add_row("EPA's targets (24 h)", "", "1 ± 0.35", "± 5", "≥ 0.70", "≤ 7", "or ≤ 30%")
    say(table)
    if (daily := report.held_out_daily) is None:
        say("Too few full days to judge by EPA's targets.")
    else:
        missed = daily.missed_targets()
        verdict = (
            f"misses EPA's target for {', '.join(missed)}" if missed else "meets EPA's targets"
        )
        brief = f", on {daily.count} days where EPA asks for {EPA_DAYS}" * (daily.count < EPA_DAYS)
        say(f"Held out, the calibrated sensor {verdict}{brief}.")
    if fit.held_out_r2 < MIN_USABLE_R2:
        say("The sensor does not follow the station, so `build` will not label with this fit.")
