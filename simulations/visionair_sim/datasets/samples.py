"""The photos of an experiment, real or rendered, each observed once."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from visionair_client.features.observation import Observation, observe
from visionair_data.photos.photo import read_photo
from visionair_data.sun import DAYLIGHT_ELEVATION_DEG
from visionair_model.errors import InputError
from visionair_model.progress import OnProgress
from visionair_sim.datasets.measuring import observe_dataset
from visionair_sim.world.city import City

Warn = Callable[[str], None]


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    site: str
    group: str
    pm25: float | None
    seen: Observation
    scored_only: bool = False
    """Never learned from: an altered copy of a photo, to see what the change does."""
    cached: bool = False
    """A user's photo, whose measures are worth keeping for the next run."""

    @property
    def day(self) -> date | None:
        return self.seen.day

    @property
    def after_dark(self) -> bool:
        return self.seen.features.get("sun_elevation_deg", 90) < DAYLIGHT_ELEVATION_DEG

    @property
    def scorable(self) -> bool:
        return self.pm25 is not None and not self.after_dark


def real_samples(manifests: Sequence[Path], progress: OnProgress, warn: Warn) -> list[Sample]:
    """Return every readable photo of the manifests. A photo listed twice is taken once."""
    from visionair_data.manifests.manifest import manifest_sources  # loads pandas

    if not manifests:
        raise InputError("no manifest was given; name one or more")
    sources = [source for manifest in manifests for source in manifest_sources(manifest)]
    samples: dict[bytes, Sample] = {}
    problems = []
    for source, seen in zip(sources, observe_dataset(sources, progress), strict=True):
        if isinstance(seen, InputError):
            problems.append(str(seen))
            continue
        site = source.site or ""
        # Any two undated photos of a site may be of one moment.
        group = source.group or str(seen.day or f"undated {site}".strip())
        # Copies under different groups would put one photo on both sides of a split.
        key = hashlib.sha256(seen.picture).digest()
        if key not in samples or samples[key].pm25 is None:
            samples[key] = Sample(source.name, site, group, source.pm25, seen, cached=True)
    named = ", ".join(map(str, manifests))
    if not samples:
        raise InputError(f"{named}: no photo could be read, such as {problems[0]}")
    for problem in problems[:5]:
        warn(f"skipped {problem}")
    if len(problems) > 5:
        warn(f"skipped {len(problems) - 5} more photos that could not be read")
    if repeats := len(sources) - len(problems) - len(samples):
        warn(f"skipped {repeats} rows that repeat an earlier photo")
    if undated := sum(s.group == f"undated {s.site}".strip() for s in samples.values()):
        warn(f"{undated} photos have no time or group, so those of each site count as one group")
    if not any(sample.scorable for sample in samples.values()):
        raise InputError(f"{named}: no daylight photo has a pm25 label; `dataset build` adds them")
    return list(samples.values())


def without_past(sample: Sample) -> Sample:
    known = replace(sample.seen.conditions, past_pm25=None, past_age_h=None, past_km=None)
    return replace(sample, seen=replace(sample.seen, conditions=known))


def rendered_samples(city: City, phone: int) -> list[Sample]:
    """Render and read one phone's photos. A group is a week, as episodes last for days."""
    samples = []
    for number, shot in enumerate(city.shots(phone)):
        seen = observe(read_photo(shot.jpeg), shot.conditions)
        assert seen.day
        site = f"city-{city.seed}-phone-{phone}"
        samples.append(Sample(f"{site}-{number}", site, week_of(seen.day), shot.pm25, seen))
    return samples


def week_of(day: date) -> str:
    return f"{day.toordinal() // 7}"


def short_names(manifests: Sequence[Path]) -> str:
    """Name manifests without the user's folders, which a model or plot must not give away."""
    return ", ".join(f"{path.absolute().parent.name}/{path.name}" for path in manifests)


def describe(manifests: Sequence[Path]) -> list[str]:
    """Return each manifest's name and hash, for a checkpoint's provenance."""
    return [
        f"{short_names([path])} sha256:{hashlib.sha256(path.read_bytes()).hexdigest()[:12]}"
        for path in manifests
    ]
