"""A library's photos as the rows that a model takes."""

from collections.abc import Sequence

import numpy as np

from visionair_client.health.veil import ClearLook
from visionair_client.library.entry import Entry
from visionair_model.model.examples import NO_VIEW, Examples
from visionair_model.model.inputs import Inputs
from visionair_model.model.spec import MEMBERS


def kept_examples(entries: Sequence[Entry], inputs: Inputs) -> Examples:
    """A row for each entry. One without a label that is believed has NaN for it."""
    days = np.array([entry.day.toordinal() for entry in entries], int)
    return Examples(
        inputs=inputs.scaled(entry.values for entry in entries),
        pm25=np.array([entry.believed_pm25 for entry in entries], float),
        day=days,
        # By the calendar, so that every device holds the same days back from the same member.
        fold=days % MEMBERS,
        view=np.array([NO_VIEW if entry.view is None else entry.view for entry in entries], int),
    )


def remembered_typical(entries: Sequence[Entry]) -> tuple[float | None, bool]:
    """A view remembers the typical level that its latest photo to have one was added with."""
    return next((one.typical for one in reversed(entries) if one.typical[0]), (None, False))


def clear_look(entries: Sequence[Entry]) -> ClearLook:
    sound = [entry for entry in entries if entry.is_sound]
    return ClearLook.of([entry.features for entry in sound], len({entry.day for entry in sound}))
