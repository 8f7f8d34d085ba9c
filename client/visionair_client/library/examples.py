"""A library's photos as the rows that a model takes."""

from collections.abc import Sequence

import numpy as np

from visionair_client.health.veil import ClearLook
from visionair_client.library.entry import Entry
from visionair_model.model.examples import NO_VIEW, Examples
from visionair_model.model.inputs import Inputs
from visionair_model.model.spec import MEMBERS


def kept_examples(entries: Sequence[Entry], inputs: Inputs) -> Examples:
    """Return a row for each entry. Its PM2.5 is NaN unless it has a label that is believed."""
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
    """Return the latest typical level that a photo was added with, and whether it is modelled."""
    return next((one.typical for one in reversed(entries) if one.typical[0]), (None, False))


def clear_look(entries: Sequence[Entry]) -> ClearLook:
    sound = [entry for entry in entries if entry.is_sound]
    return ClearLook.of([entry.features for entry in sound], len({entry.day for entry in sound}))
