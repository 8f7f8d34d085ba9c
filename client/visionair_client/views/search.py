"""Finding which of several views a photo shows."""

from collections.abc import Iterable, Sequence
from functools import cache, partial

import numpy as np

from visionair_client.views.alignment import Landmarks, find_landmarks, likeness
from visionair_client.views.resemblance import PROBABLE, resemblance, shapes_of
from visionair_client.views.view import View
from visionair_model.arrays import Floats, Pixels

# A view with under this share of the best likeness is compared only if the likelier ones fail.
_UNLIKELY = 0.25


class Search:
    """One photo's comparisons with views. Each is remembered, so a thread can make them early."""

    def __init__(self, pixels: Pixels, landmarks: Landmarks | None = None) -> None:
        self.pixels, self._landmarks = pixels, landmarks
        self._shapes = cache(partial(shapes_of, pixels))
        self._placements: dict[View, Floats | None] = {}
        self._likeness: dict[bytes, int] = {}

    @property
    def landmarks(self) -> Landmarks:
        # Not a cached_property: in Python 3.11 all threads would wait on its one lock.
        self._landmarks = self._landmarks or find_landmarks(self.pixels)
        return self._landmarks

    def order(self, signatures: Sequence[bytes]) -> list[int]:
        """Return the positions of these views, with the unlikely ones moved to the end."""
        if len(signatures) < 2:
            return list(range(len(signatures)))
        if self._likeness.keys() != set(signatures):
            found = likeness(self.landmarks, signatures)
            self._likeness = dict(zip(signatures, found, strict=True))
        alike = np.array([self._likeness[signature] for signature in signatures])
        return list(np.argsort(alike < _UNLIKELY * alike.max(), kind="stable"))

    def first_of(self, views: Iterable[tuple[int, View]]) -> tuple[int, Floats] | None:
        """Return the id of the first view that the photo shows, and the photo's placement in it."""
        for view_id, view in views:
            if view not in self._placements:
                self._placements[view] = view.place(self.pixels, self.landmarks, self._shapes)
            if (placement := self._placements[view]) is not None:
                return view_id, placement
        return None

    def obscured(self, views: Iterable[tuple[int, View]]) -> int | None:
        """Return the id of a view that the photo very probably shows, though `first_of` failed.

        Such a photo cannot be measured, and it is no new scene either.
        """
        shapes = self._shapes
        alike = (id_ for id_, view in views if resemblance(shapes(), view.shapes)[0] > PROBABLE)
        return next(alike, None)
