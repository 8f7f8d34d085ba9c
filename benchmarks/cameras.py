"""The real cameras' photos, as the accuracy benchmarks use them."""

from pathlib import Path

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


def around_midday(samples: list[Sample]) -> list[Sample]:
    """From 09:00 to 16:00 on the camera's clock."""
    return [s for s in samples if (at := s.seen.conditions.taken_at) and at.hour in MIDDAY_HOURS]
