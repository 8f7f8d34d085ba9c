"""A library's photos as the rows that a model takes."""

from collections.abc import Sequence

import numpy as np

from visionair_client.library.entry import Entry
from visionair_model.model.examples import NO_VIEW, Examples
from visionair_model.model.inputs import Inputs, input_values
from visionair_model.model.spec import MEMBERS


def kept_examples(entries: Sequence[Entry], inputs: Inputs) -> Examples:
    """A row for each entry. One without a label has NaN for it."""
    days = np.array([entry.day.toordinal() for entry in entries], int)
    return Examples(
        inputs=inputs.scaled(input_values(entry.features, entry.conditions) for entry in entries),
        pm25=np.array([entry.pm25 for entry in entries], float),
        day=days,
        # By the calendar, so that every device holds the same days back from the same member.
        fold=days % MEMBERS,
        view=np.array([NO_VIEW if entry.view is None else entry.view for entry in entries], int),
    )


def typical_pm25_by_view(entries: Sequence[Entry]) -> dict[int | None, float]:
    """A view remembers the typical level that its latest photo to have one was added with."""
    stated = (entry for entry in entries if entry.view is not None)
    return {one.view: level for one in stated if (level := one.conditions.typical_pm25) is not None}
