"""Photos as a table of the model's inputs, for other tools."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from visionair_client.features.observation import Observation
from visionair_client.library.intake import find_sources
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError
from visionair_model.model.inputs import input_values
from visionair_model.model.spec import CURRENT
from visionair_model.progress import OnProgress
from visionair_sim.datasets.measuring import measure_sites, observe_dataset

_ABOUT = ("photo", "site", "group", "taken_at", "pm25", "view", "refused")


def feature_table(paths: Sequence[Path], given: Conditions, progress: OnProgress) -> pd.DataFrame:
    """Return a row for each photo of the folders and manifests, unscaled.

    Each site learns views from all its photos.
    """
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder; check the path")
    sources = [source for path in paths for source in find_sources([path], given)]
    observations = observe_dataset(sources, progress)
    rows: list[dict[str, Any]] = []
    sites = defaultdict[str | None, list[tuple[dict[str, Any], Observation]]](list)
    for source, seen in zip(sources, observations, strict=True):
        row: dict[str, Any] = {
            "photo": source.name,
            "site": source.site,
            "group": source.group,
            "pm25": source.pm25,
        }
        rows.append(row)
        if isinstance(seen, InputError):
            row["refused"] = str(seen)
            continue
        when = seen.conditions.taken_at
        row |= {"taken_at": when and when.isoformat(), "group": source.group or seen.day}
        sites[source.site].append((row, seen))
    learning = [([seen for _, seen in site], ()) for site in sites.values()]
    measures = measure_sites(learning, progress, cached=True)
    for site, found in zip(sites.values(), measures, strict=True):
        for number, photo in found.items():
            row, seen = site[number]
            row |= (
                {"refused": str(photo.refusal)}
                if photo.refusal
                else input_values(photo.features, seen.conditions)
            )
            row["view"] = photo.view_id
    return (
        pd.DataFrame(rows, columns=[*_ABOUT, *CURRENT.inputs.names])
        .astype({"view": "Int64"})
        .round(5)
    )
