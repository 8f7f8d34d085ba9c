"""`dataset build`, from end to end."""

import math
import os
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd

from visionair_data.live import openaq
from visionair_data.live.json_client import ROUNDING_KM, rounded
from visionair_data.live.open_meteo import fetch_weather
from visionair_data.manifests import contact_sheet, labels
from visionair_data.manifests.groups import Groups, find_groups
from visionair_data.manifests.survey import NO_ZONE, SurveyedPhoto, survey
from visionair_data.photos.file_names import NamePattern
from visionair_data.photos.photo import find_photos
from visionair_data.readings import matching
from visionair_data.readings.calibration import MIN_USABLE_R2, Calibration
from visionair_data.readings.reader import no_readings
from visionair_data.readings.series import columns_of
from visionair_data.tables.writing import write_csv
from visionair_data.time_zones import parse_zone
from visionair_model.conditions import WEATHER, Conditions
from visionair_model.errors import InputError
from visionair_model.progress import OnProgress, no_progress
from visionair_model.storage.files import write_atomically

_FETCH_RADIUS_KM = 5.0
"""Wider than a label needs, so that there is another station to give past PM2.5."""


@dataclass(frozen=True, eq=False)
class BuildInputs:
    readings: pd.DataFrame = field(default_factory=no_readings)
    sensor: pd.DataFrame = field(default_factory=no_readings)
    calibration: Calibration | None = None
    max_km: float = 1.0
    site: str | None = None
    fallback: Conditions = field(default_factory=Conditions)
    """The time and place of photos that give none."""
    timezone: str | None = None
    """Of clocks without an offset; by default, that of the photo's place."""
    name_time: str | None = None
    """How the photos' names hold their time, as a `NamePattern`."""
    trust_readings: bool = False
    """Whether readings that look stuck or absurd are used all the same."""
    fetch_weather: bool = False
    openaq_key: str | None = field(default=None, repr=False)
    """With a key, station readings are fetched as well."""


@dataclass(frozen=True, eq=False)
class BuiltManifest:
    manifest: pd.DataFrame
    groups: Groups
    unlabelled: Counter[str]
    """How many photos, by reason."""
    unreadable: list[str]
    problems: list[str]
    contact_sheet: Path


def build_manifest(
    folder: Path,
    out: Path,
    inputs: BuildInputs,
    *,
    overwrite: bool = False,
    on_progress: OnProgress = no_progress,
) -> BuiltManifest:
    """Write the manifest `out`, and a contact sheet beside it. Photos are only read."""
    sheet = out.with_name(out.stem + contact_sheet.SUFFIX) if out.name else out
    paths = [path for path in find_photos(folder) if not path.name.endswith(contact_sheet.SUFFIX)]
    if not paths:
        raise InputError(f"{folder}: holds no JPEG, HEIC, PNG, WebP or AVIF photo; check the path")
    if out.suffix.lower() != ".csv":
        raise InputError(f"{out}: a manifest is written as CSV; give --out a name ending in .csv")
    for path in (out, sheet):
        if path.exists() and not overwrite:
            raise InputError(f"{path}: already exists; choose another --out, or add --overwrite")
    _check(inputs)
    zone = parse_zone(inputs.timezone) if inputs.timezone else None
    pattern = NamePattern(inputs.name_time) if inputs.name_time else None
    if pattern and not any(pattern.time_in(p.relative_to(folder).as_posix()) for p in paths):
        raise InputError(
            f"--name-time {inputs.name_time} fits no name, such as {paths[0].relative_to(folder)}"
        )
    shots, unreadable = survey(
        folder, paths, inputs.site, inputs.fallback, zone, on_progress, pattern
    )
    if not shots:
        raise InputError(f"no photo can be read: {unreadable[0]}")
    sources = {shot.time_source for shot in shots}
    if NO_ZONE in sources and not any(shot.conditions.taken_at for shot in shots):
        raise InputError(
            f"{folder}: the photos' times have no zone; give --timezone, or --lat and --lon"
        )

    problems: list[str] = []
    joined, why_not = _join(shots, inputs, problems)
    groups = find_groups(shots)
    names = [_relative(shot.path, out) for shot in shots]
    times = [shot.conditions.taken_at for shot in shots]
    manifest = pd.DataFrame(
        {
            "photo": names,
            "site": [shot.site for shot in shots],
            "taken_at": [time.isoformat() if time else "" for time in times],
            **dict(joined.items()),
            "group": groups.names,
            "time_source": [s.time_source if s.conditions.taken_at else "" for s in shots],
            "duplicate_of": pd.Series({copy: names[i] for copy, i in groups.original.items()}),
        },
        index=joined.index,
    )
    picture = contact_sheet.contact_sheet(manifest, [shot.path for shot in shots])
    write_csv(out, manifest)
    write_atomically(sheet, picture)
    unlabelled = Counter(filter(None, why_not))
    return BuiltManifest(manifest, groups, unlabelled, unreadable, problems, sheet)


def _check(inputs: BuildInputs) -> None:
    if not 0 <= inputs.max_km < math.inf:
        raise InputError(f"--max-km is {inputs.max_km:g}; give a distance of 0 or more")
    if (inputs.fallback.lat is None) != (inputs.fallback.lon is None):
        raise InputError("--lat and --lon go together; give both")
    if inputs.calibration and inputs.sensor.empty:
        raise InputError("--calibration corrects a portable sensor; give its files with --sensor")
    if inputs.calibration and (r2 := inputs.calibration.held_out_r2) < MIN_USABLE_R2:
        raise InputError(
            f"--calibration: the sensor did not follow the station (held-out R² {r2:.2f}), so its "
            "labels would mislead; calibrate again over more days, or check the sensor"
        )
    if "pm25" in inputs.readings:
        monitors = inputs.readings.dropna(subset="pm25")
        if monitors["lat"].isna().all():
            raise InputError(
                f"the readings do not say where {monitors['station'].iloc[0]!r} is; give "
                "--station-lat and --station-lon, or --stations FILE (or --sensor for a sensor "
                "that was with the camera)"
            )


def _join(
    shots: list[SurveyedPhoto], inputs: BuildInputs, problems: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Return the manifest's columns that come from readings, and why a photo has no label."""
    conditions = [shot.conditions for shot in shots]
    photos = pd.DataFrame(
        [(c.taken_at.timestamp() if c.taken_at else None, c.lat, c.lon) for c in conditions],
        columns=["time_s", "lat", "lon"],
        dtype=float,
    )
    readings = inputs.readings
    if inputs.openaq_key:
        fetched = _fetch_readings(photos, inputs.max_km, inputs.openaq_key, problems)
        readings = pd.concat([readings, *fetched], ignore_index=True)
    places = columns_of(photos)
    weather = pd.DataFrame(dict(matching.weather(places, columns_of(readings))))
    if inputs.fetch_weather:
        known = [
            replace(c, **{str(name): value for name, value in row.items() if pd.notna(value)})
            for c, row in zip(conditions, weather.to_dict("records"), strict=True)
        ]
        completed, failures = fetch_weather(known)
        weather = pd.DataFrame(map(vars, completed))[list(WEATHER)].astype(float)
        problems += failures
    sensor, doubted = inputs.sensor, no_readings()
    if not inputs.trust_readings:
        readings, of_stations = labels.split_doubted(readings)
        sensor, of_sensor = labels.split_doubted(sensor)
        doubted = pd.concat([of_stations, of_sensor], ignore_index=True)
        problems += labels.describe_doubts(doubted, photos["time_s"])
    with_weather = columns_of(photos.join(weather))
    label = labels.labels(with_weather, readings, sensor, inputs.calibration, inputs.max_km)
    would_label = labels.covered_by(places, matching.momentary(columns_of(doubted)), inputs.max_km)
    is_doubted = label["value"].isna() & would_label
    label.loc[is_doubted, "why_not"] = "its reading looks stuck or absurd (see --trust-readings)"
    source = (label["kind"] + ":" + label["station"]).where(label["kind"] != "")
    labelled = {"pm25": label["value"], "label_source": source, "label_km": label["km"]}
    past = matching.past(places, columns_of(readings), columns_of(label), inputs.max_km)
    joined = pd.concat([pd.DataFrame(labelled), weather, pd.DataFrame(dict(past))], axis=1)
    why_not = [
        why if shot.conditions.taken_at else shot.time_source
        for shot, why in zip(shots, label["why_not"], strict=True)
    ]
    return photos[["lat", "lon"]].round(6).join(joined.round(3)), why_not


def _fetch_readings(
    photos: pd.DataFrame, max_km: float, key: str, problems: list[str]
) -> list[pd.DataFrame]:
    """Ask once for each neighbourhood in which photos were taken."""
    known = photos.dropna()
    if known.empty:
        problems.append("no readings fetched: no photo has both a time and a place")
    fetched = []
    # The radius must not depend on the photos' exact places, which it would give away.
    radius_km = min(max(max_km, _FETCH_RADIUS_KM) + ROUNDING_KM, openaq.MAX_RADIUS_KM)
    for _, near in known.groupby([known["lat"].map(rounded), known["lon"].map(rounded)]):
        lat, lon = rounded(near["lat"].iloc[0]), rounded(near["lon"].iloc[0])
        first, last = (datetime.fromtimestamp(s, UTC) for s in near["time_s"].agg(["min", "max"]))
        first -= timedelta(hours=matching.MAX_PAST_AGE_H)
        try:
            table = openaq.fetch_readings(lat, lon, radius_km, first, last, key, problems.append)
        except InputError as error:
            problems.append(f"no readings fetched: {error}")
            break
        fetched.append(table)
        if table.empty:
            problems.append(f"OpenAQ has no station readings near {lat}, {lon} for these days")
    return fetched


def _relative(photo: Path, manifest: Path) -> str:
    path = photo.parent.resolve() / photo.name
    try:
        return Path(os.path.relpath(path, manifest.parent.resolve())).as_posix()
    except ValueError:  # On Windows, another drive.
        return path.as_posix()
