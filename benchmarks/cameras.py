"""The real cameras' photos, as the accuracy benchmarks use them."""

from datetime import date
from pathlib import Path
from typing import NamedTuple

from visionair_model.progress import no_progress
from visionair_sim.datasets.samples import Sample, real_samples

MIDDAY_HOURS = range(9, 17)


def milan(data: Path) -> list[Sample]:
    manifests = [data / "milan" / name for name in ("manifest.csv", "unlabelled.csv")]
    return real_samples(manifests, no_progress, print)


def india_and_nepal(data: Path) -> list[Sample]:
    return real_samples([data / "india-nepal" / "manifest.csv"], no_progress, print)


def vancouver(data: Path) -> list[Sample]:
    return real_samples([data / "vancouver" / "manifest.csv"], no_progress, print)


def around_midday(samples: list[Sample], hours: range = MIDDAY_HOURS) -> list[Sample]:
    """By default from 09:00 to 16:00 on the camera's clock."""
    return [s for s in samples if (at := s.seen.conditions.taken_at) and at.hour in hours]


def chicago(data: Path, site: str) -> list[Sample]:
    samples = real_samples([data / "chicago" / "manifest.csv"], no_progress, print)
    return [sample for sample in samples if sample.site == site]


class NewCamera(NamedTuple):
    """A camera's first days, its later photos, and the usual level of its place."""

    first: list[Sample]
    later: list[Sample]
    typical_pm25: float


def new_cameras(data: Path) -> dict[str, NewCamera]:
    """The first days are Milan's winter, Vancouver's June, and the six before Chicago's smoke."""

    def split(samples: list[Sample], at: date, typical_pm25: float, every: int = 1) -> NewCamera:
        labelled = [sample for sample in samples if sample.pm25 is not None]
        first = [sample for sample in labelled if sample.day and sample.day < at]
        return NewCamera(first, labelled[len(first) :: every], typical_pm25)

    return {
        "milan": split(around_midday(milan(data)), date(2025, 3, 10), 18),
        "vancouver": split(around_midday(vancouver(data)), date(2016, 7, 1), 5, every=3),
        **{
            site: split(around_midday(chicago(data, site), range(7, 19)), date(2026, 7, 16), 10)
            for site in ("skyline", "evanston")
        },
    }
