"""`visionair dataset features`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from visionair.cli import console, options
from visionair.cli.dataset.file_options import Overwrite, check_output
from visionair_model.conditions import Conditions


@options.with_conditions
def features(
    photos: options.Photos,
    conditions: Conditions,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV file. Default: standard output.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn photos into a table of the model's inputs, with views learned from them."""
    from visionair_sim.datasets.feature_table import feature_table

    if out:
        check_output(out, photos, overwrite)
    with console.progress() as progress:
        table = feature_table(photos, conditions, progress)
    from visionair_data.tables.writing import csv_text, write_csv

    if out:
        write_csv(out, table)
    else:
        sys.stdout.buffer.write(csv_text(table).encode())
    console.say(f"photos: {len(table):,}; refused: {table['refused'].notna().sum():,}")
