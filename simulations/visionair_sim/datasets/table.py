"""The table that training and scoring start from: a row for each labelled daylight photo.

Columns: the scaled inputs, `name`, `site`, `group`, `day`, `pm25`, `past_km`, `view`, `test` and
`refused`; after `partition`, `device` and `fold` too.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from visionair_model.model.examples import NO_VIEW, Examples
from visionair_model.model.inputs import Inputs, input_values
from visionair_model.model.spec import CURRENT
from visionair_model.progress import OnProgress, no_progress
from visionair_sim.datasets.measuring import Measures, measure_sites
from visionair_sim.datasets.samples import Sample

_COLUMNS = ("name", "site", "group", "day", "pm25", "past_km", "view", "test", "refused")


def measured(
    train: Sequence[Sample], test: Sequence[Sample], progress: OnProgress = no_progress
) -> pd.DataFrame:
    """Return the table of these photos. Each site learns its views from `train` alone."""
    sites = defaultdict[str, tuple[list[Sample], list[Sample]]](lambda: ([], []))
    for side, samples in enumerate((train, test)):
        for sample in samples:
            sites[sample.site][side].append(sample)
    sides = [(first, [s for s in rest if s.scorable]) for first, rest in sites.values()]
    photos = [([s.seen for s in first], [s.seen for s in rest]) for first, rest in sides]
    cached = all(sample.cached for sample in (*train, *test))
    measures = measure_sites(photos, progress, cached=cached)
    tables = (_rows(*pair, found) for pair, found in zip(sides, measures, strict=True))
    return pd.concat(tables, ignore_index=True)


def _rows(train: list[Sample], test: list[Sample], measures: Measures) -> pd.DataFrame:
    samples = train + test
    found = [
        (samples[number], photo.features, photo.view_id, number >= len(train), bool(photo.refusal))
        for number, photo in measures.items()
        if samples[number].scorable and (number >= len(train) or not photo.refusal)
    ]
    about = pd.DataFrame(
        [
            (
                *(s.name, s.site, s.group, s.day.toordinal() if s.day else 0),
                *(
                    s.pm25,
                    s.seen.conditions.past_km,
                    NO_VIEW if view is None else view,
                    is_test,
                    refused,
                ),
            )
            for s, _, view, is_test, refused in found
        ],
        columns=_COLUMNS,
    ).astype(
        {"day": int, "pm25": float, "past_km": float, "view": int, "test": bool, "refused": bool}
    )
    inputs = CURRENT.inputs.scaled(
        input_values(features, s.seen.conditions) for s, features, *_ in found
    )
    return pd.concat([about, pd.DataFrame(inputs, columns=CURRENT.inputs.names)], axis=1)


def examples_of(
    rows: pd.DataFrame, inputs: Inputs = CURRENT.inputs, holder: str = "site"
) -> Examples:
    """Return the rows as examples. A view has a calibration for each value of `holder`.

    An input that a stored table lacks is unknown in every row.
    """
    view = (pd.factorize(rows[holder])[0] << 16) + rows["view"].to_numpy()
    return Examples(
        inputs=rows.reindex(columns=inputs.names).to_numpy(np.float32),
        pm25=rows["pm25"].to_numpy(),
        day=rows["day"].to_numpy(),
        fold=rows["fold"].to_numpy(),
        view=np.where(rows["view"] == NO_VIEW, NO_VIEW, np.unique(view, return_inverse=True)[1]),
    )
