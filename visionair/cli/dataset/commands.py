"""`visionair dataset`: from photos and a station's download to a labelled manifest."""

import typer

from visionair.cli.dataset import file_options as shared
from visionair.cli.dataset.build import build
from visionair.cli.dataset.calibrate import calibrate
from visionair.cli.dataset.capture import capture
from visionair.cli.dataset.features import features
from visionair.cli.dataset.read import read

app = typer.Typer(
    help="From photos and a station's download to a labelled manifest.", no_args_is_help=True
)
app.command()(read)
app.command(cls=shared.FileListCommand)(build)
app.command(cls=shared.FileListCommand)(calibrate)
app.command()(features)
app.command()(capture)
