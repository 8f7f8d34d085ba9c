"""One picture on which a person can see whether the labels follow the haze."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont, ImageOps

from visionair_data.photos.photo import read_photo

SUFFIX = "-contact-sheet.png"

_COLUMNS = 6
_MAX_LABELLED = 36
_MAX_UNLABELLED = 6
_TILE = (240, 150)
_GAP, _CAPTION, _HEADING = 12, 44, 44
# Pillow's own font has neither µ nor accents.
_FONT = Path(__file__).parent / "font" / "DejaVuSans.ttf"


def contact_sheet(manifest: pd.DataFrame, paths: Sequence[Path]) -> bytes:
    """Return a PNG of photos from the cleanest label to the dirtiest, then unlabelled ones."""
    labelled = manifest.dropna(subset="pm25").sort_values("pm25")
    unlabelled = manifest[manifest["pm25"].isna()]
    sections = [
        (title, rows, _spread(rows, most))
        for title, rows, most in (
            ("labelled photos, from clean to polluted (PM2.5 in µg/m³)", labelled, _MAX_LABELLED),
            ("unlabelled photos", unlabelled, _MAX_UNLABELLED if len(labelled) else _MAX_LABELLED),
        )
        if len(rows)
    ]
    step_x, step_y = _TILE[0] + _GAP, _TILE[1] + _CAPTION + _GAP
    heights = [_HEADING + -(-len(shown) // _COLUMNS) * step_y for _, _, shown in sections]
    sheet = Image.new("RGB", (_GAP + _COLUMNS * step_x, sum(heights)), "white")
    draw = ImageDraw.Draw(sheet)
    large, small = ImageFont.truetype(_FONT, 17), ImageFont.truetype(_FONT, 12)
    for (title, rows, shown), top in zip(sections, np.cumsum([0, *heights]).tolist(), strict=False):
        draw.text((_GAP, top + _GAP), f"{len(shown)} of {len(rows):,} {title}", "black", large)
        for position, (index, row) in enumerate(
            zip(shown.index, shown.to_dict("records"), strict=True)
        ):
            x = _GAP + position % _COLUMNS * step_x
            y = top + _HEADING + position // _COLUMNS * step_y
            photo = Image.fromarray(read_photo(paths[index], max_side_px=2 * _TILE[0]).pixels)
            sheet.paste(ImageOps.pad(photo, _TILE, color="#eee"), (x, y))
            y += _TILE[1] + 3
            draw.text(
                (x, y), "no label" if pd.isna(row["pm25"]) else f"{row['pm25']:.0f}", "black", large
            )
            when = row["taken_at"][:16].replace("T", " ") or "no time"
            draw.text((x + _TILE[0], y + 4), when, "#444", small, anchor="ra")
            name = paths[index].name
            while draw.textlength(name, small) > _TILE[0]:
                name = f"...{name[4:]}"
            draw.text((x, y + 22), name, "#666", small)
    content = io.BytesIO()
    sheet.save(content, "PNG")
    return content.getvalue()


def _spread(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    return rows.iloc[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]
