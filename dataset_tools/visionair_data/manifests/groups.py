"""Which photos must stay on one side of a split: those of a day, of a burst, and copies."""

import math
from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np

from visionair_data.manifests.survey import SurveyedPhoto

BURST_GAP_S = 20
BURST_SPAN_S = 300
"""So that a time-lapse does not become one endless burst."""
COPY_RMS_LEVELS = 1.2
"""Resizing and recompressing move a thumbnail by less; an hour's weather by more."""

_NEIGHBOURS = 8
_EXACT_KD_TREE = 4  # FLANN_INDEX_KDTREE_SINGLE. OpenCV's, as the light install has no SciPy.


@dataclass(frozen=True)
class Groups:
    names: list[str | None]
    original: dict[int, int]
    """From each copy to the earliest photo that it repeats."""
    bursts: list[list[int]]


def find_groups(shots: list[SurveyedPhoto]) -> Groups:
    """Group photos by day. Copies and bursts take the day of their earliest photo."""
    times = [shot.conditions.taken_at for shot in shots]
    time_s = [time.timestamp() if time else math.inf for time in times]
    order = sorted(range(len(shots)), key=time_s.__getitem__)
    original = {order[copy]: order[first] for copy, first in _copies([shots[i] for i in order])}
    bursts = _bursts(shots, time_s, [i for i in order if times[i] and i not in original])
    burst_start = {i: burst[0] for burst in bursts for i in burst}
    originals = [original.get(i, i) for i in range(len(shots))]
    earliest = [burst_start.get(i, i) for i in originals]
    sizes = Counter(earliest)
    names = []
    for first in earliest:
        undated = f"copies of {shots[first].path.name}" if sizes[first] > 1 else None
        names.append(time.date().isoformat() if (time := times[first]) else undated)
    return Groups(names, original, bursts)


def _copies(shots: list[SurveyedPhoto]) -> list[tuple[int, int]]:
    """Return pairs of a copy and its original.

    A perceptual hash would call every frame of a fixed camera a copy, since it ignores exactly
    what changes: brightness and contrast. So thumbnails are compared as they are.
    """
    first_alike: dict[bytes, int] = {}
    leader = [first_alike.setdefault(shot.thumbnail.tobytes(), i) for i, shot in enumerate(shots)]
    distinct = list(first_alike.values())
    # The RMS difference of block means never exceeds that of the pixels, so no copy is missed.
    coarse = np.array(
        [shots[i].thumbnail.reshape(3, 8, 3, 8).mean(axis=(1, 3)).ravel() for i in distinct],
        np.float32,
    )
    tree = cv2.flann.Index(coarse, {"algorithm": _EXACT_KD_TREE})
    nearest, squared_distances = tree.knnSearch(coarse, min(_NEIGHBOURS, len(coarse)))
    within_reach = squared_distances <= COPY_RMS_LEVELS**2 * coarse.shape[1]
    for position, i in enumerate(distinct):
        neighbours = nearest[position, within_reach[position]]
        # Compared with the original, never with another copy, so that likeness does not chain.
        for earlier in sorted({leader[distinct[n]] for n in neighbours if n < position}):
            difference = shots[i].thumbnail.astype(float) - shots[earlier].thumbnail
            if np.mean(difference**2) <= COPY_RMS_LEVELS**2:
                leader[i] = earlier
                break
    return [(i, leader[first]) for i, first in enumerate(leader) if leader[first] != i]


def _bursts(shots: list[SurveyedPhoto], time_s: list[float], order: list[int]) -> list[list[int]]:
    runs: dict[str, list[list[int]]] = {}
    for i in order:
        if shots[i].time_source == "option":
            continue
        own = runs.setdefault(shots[i].site, [])
        if (
            own
            and time_s[i] - time_s[own[-1][-1]] <= BURST_GAP_S
            and time_s[i] - time_s[own[-1][0]] <= BURST_SPAN_S
        ):
            own[-1].append(i)
        else:
            own.append([i])
    return [run for own in runs.values() for run in own if len(run) > 1]
