"""What a heading, or the name of a parameter, says: which quantity or time, and in which unit."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from visionair_data.tables.table import BRACKETS, key
from visionair_data.tables.units import POLLUTANTS, UNITS, is_index, unit_key


def _phrases(text: str) -> tuple[str, ...]:
    return tuple(phrase.strip() for phrase in text.split(","))


# The first quantity with a phrase in the heading is meant, so "dew point" precedes "temperature".
QUANTITY_PHRASES = {
    "pm25": _phrases(
        "pm25, pm 2 5, pm2p5, particulate matter 2 5, fine particulate matter, fine particles,"
        "particulate matter 2 5 um, pm 2 5 um, fsp,"
        "acceptable pm 2 5 aqi speciation mass"  # EPA's name for a concentration
    ),
    "pm10": _phrases("pm 10, particulate matter 10, particulate matter 10 um"),
    "no2": _phrases("no2, nitrogen dioxide"),
    "so2": _phrases("so2, sulphur dioxide, sulfur dioxide"),
    "o3": _phrases("o3, ozone"),
    "co": _phrases("co, carbon monoxide"),
    "dew_point_c": _phrases("dew point, dewp, dew point temp, dew point temperature"),
    "temperature_c": _phrases("temperature, temp, air temperature"),
    "humidity_pct": _phrases("humidity, relative humidity, rh, rel hum, hum, humid"),
    "wind_dir_deg": _phrases("wind direction, wind dir, wd, wdir, wind direc"),
    "wind_speed_ms": _phrases("wind speed, wind, ws, wind spd, wspd"),
    "sea_level_pressure_hpa": _phrases(
        "sea level pressure, pressure sea level, pressure at sea level, pressure msl, msl pressure,"
        "relative pressure, rel pressure, mslp, slp, qnh"
    ),
    "pressure_hpa": _phrases("pressure, station pressure, stn press"),
    "precip_mm": _phrases("precipitation, precip, rain, rainfall"),
}

# Words that leave a quantity what it is.
_PLAIN = _phrases(
    "air, ambient, amb, outdoor, outside, out, surface, atmospheric, barometric, absolute, 2m, 10m,"
    "concentration, concentrations, conc, mass, value, level, amount, reading, measured, observed,"
    "mean, average, avg, hourly, hour, 1, 1h, 1hr, 0, resultant, scalar, raw, corrected, of,"
    "calibrated, particulate, particulates, particles, matter, μm, um, local, conditions, lc, stp,"
    "principal, abs, met, dry, bulb, feinstaub"
)
_PLAIN_OF_POLLUTANTS = _phrases("daily, total, 10um, bam, teom, fdms, fidas, fem, frm")
# Words that make it something else: a statistic, a part of it, a guess, or a remark about it.
_OTHER = _phrases(
    "max, maximum, min, minimum, std, stdev, sd, deviation, variance, percentile,"
    "nowcast, rolling, running, moving, annual, previous, past, typical, lag, diff, ratio, limit,"
    "forecast, predicted, prediction, model, modelled, modeled, estimate, estimated, emissions,"
    "count, number, num, nc, coverage, capture, uncertainty, error, category, indoor, inside, cpu,"
    "volatile, nonvolatile, nitrate, sulfate, sulphate, carbon, nox, pm10, aqi, index,"
    "weekly, monthly, yearly, room, bedroom, livingroom, bathroom, kitchen, basement, purifier,"
    "flag, flags, status, qc, valid, validity, unit, units, method"
)
_OTHER_AFTER_A_POLLUTANT = _phrases("temperature, temp, humidity, rh, pressure, flow, voltage")
# As in "calcium in PM2.5", but not "High Street PM2.5".
_OTHER_IF_BESIDE = _phrases("in, as, high, low, peak, source")
_RUNNING_MEAN = re.compile(r"(?<!\d)(8|12|24|four|eight)[\W_]?h", re.IGNORECASE)
_NEW_WORD = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=\d)(?=[A-Z][a-z])|(?<=[a-z]{2})(?<!pm)(?=1[A-Z])")
# A home's sensors are named for their device and quantity, as in sensor.porch_pm2_5.
_ENTITY = re.compile(r"[a-z]+\.([a-z\d_]+)")
_OUTDOORS = {"outdoor", "outside", "out"}
_PREFERENCE = {"corrected": -2, "calibrated": -2, "raw": 1, "daily": 1}

_DATE = _phrases("date, datum, data, fecha, 日期, 日付")
_CLOCK = _phrases("time, datetime, timestamp, ts, zeit, uhrzeit, ora, hora, heure, 時間, 时间, 時")
_START = _phrases("start, starting, begin, beginning, from, début")
_END = _phrases("end, ending, to, until, fin")
_OF_A_TIME = _phrases(
    "reading, measurement, sample, observation, observed, recorded, period, interval, stamp, of,"
    "and, at, in, de, valid, iso, unix, epoch, standard, local, lst, lt, utc, gmt"
)
_JOINED_TIME_WORD = re.compile("date|time|stamp|start|begin|end|reading|measurement|utc|gmt|local")
_HOUR = re.compile(r"(?:h|hr|hour)?[ _]?(\d\d?)(?::00(?::00)?|h|時|时)?", re.IGNORECASE)
ZONE_ABBREVIATION = re.compile(r"([abcehijkmnp]|a[cekw]|nz|[cew]e)[sd]t|[cew]et")


class Quantity(NamedTuple):
    name: str
    unit: str
    """The unit as it is written; empty if there is none."""
    other_words: str
    """The words that are not understood. They may name a station."""
    rank: int
    """Of several columns of one quantity, that of the lowest rank is the one to read."""


class Moment(NamedTuple):
    part: Literal["date", "time", "hour"]
    edge: Literal["start", "end"] | None
    clock: Literal["utc", "local"] | None


def plain(heading: str) -> str:
    """Return a heading without HTML, the translation after `//`, or variant forms of letters."""
    return unicodedata.normalize("NFKC", re.sub(r"</?\w+>|//.*", "", heading)).strip()


def words(text: str) -> list[str]:
    """Split a heading into words, so that `ReadingDateTime` equals `reading_date_time`."""
    return re.findall(r"[^\W_]+", _NEW_WORD.sub(" ", text).lower())


def _pattern(phrases: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted(phrases, key=len, reverse=True)
    body = "|".join(phrase.replace(" ", r"[\W_]*") for phrase in longest_first)
    new_word = r"(?<=[a-z\d])(?=[A-Z])"
    return re.compile(rf"(?:(?<![A-Za-z])|{new_word})(?i:{body})(?:(?![A-Za-z\d])|{new_word})")


_PATTERNS = {name: _pattern(phrases) for name, phrases in QUANTITY_PHRASES.items()}


def mentions(text: str, name: str) -> bool:
    return bool(_PATTERNS[name].search(plain(text)))


def says_outdoors(heading: str) -> bool:
    return bool(_OUTDOORS & {*words(heading)})


def has_known_word(heading: str) -> bool:
    return bool({*words(heading)} & {*_PLAIN, *_OTHER} - {"0", "1", "of"})


@lru_cache(maxsize=10_000)
def quantity_in(heading: str) -> Quantity | None:
    """Return the quantity whose measured value the heading names, if it is one of ours."""
    text = plain(heading)
    for name, pattern in _PATTERNS.items():
        if found := pattern.search(text):
            before, after = text[: found.start()], text[found.end() :]
            # The phrase may begin or end inside brackets, as in "Pressure (msl)".
            after = re.sub(r"^[^(\[]*?[)\]]", "", after)
            return _quantity_between(name, before.rstrip(" (["), pattern.sub("", after))
    for name, phrases in QUANTITY_PHRASES.items():
        if unit := unit_in_name(key(text), name, phrases):
            return Quantity(name, unit, "", 0)
    return None


def unit_in_name(heading_key: str, quantity: str, names: Iterable[str]) -> str | None:
    """Return the unit that ends a heading such as `tempf`, if the rest is one of `names`."""
    for name in map(key, names):
        rest = unit_key(heading_key.removeprefix(name))
        if heading_key.startswith(name) and rest in UNITS.get(quantity, ()):
            return rest
    return None


def _quantity_between(name: str, before: str, after: str) -> Quantity | None:
    """Return the quantity `name`, unless the words around its phrase make it something else."""
    known = {*_PLAIN, *(_PLAIN_OF_POLLUTANTS if name in POLLUTANTS else ())}
    brackets = [text.strip() for text in BRACKETS.findall(after)]
    unit, following = _split_unit(name, words(BRACKETS.sub(" ", after)))
    unit = unit or next((text for text in brackets if _is_unit_of(name, text)), "")
    remarks = [text for text in brackets if text != unit]
    unknown_remarks = [text for text in remarks if not known.issuperset(words(text))]
    leading = words(before)
    every = [*leading, *following, *words(" ".join(remarks))]
    if (
        not {*every, *words(f"{before} {after}".lower())}.isdisjoint(_OTHER)
        or not {*leading[-1:], *following}.isdisjoint(_OTHER_IF_BESIDE)
        or (name in POLLUTANTS and not {*following}.isdisjoint(_OTHER_AFTER_A_POLLUTANT))
        or is_index(before + after)
        or _RUNNING_MEAN.search(before + after)
        or (name == "precip_mm" and "hourly" in every)  # A weather station's running sum.
        or ("%" in after and name != "humidity_pct")
    ):
        return None
    if not unit and unknown_remarks:
        unit = unknown_remarks.pop()  # which is then refused as a unit that is not known
    others = [before.strip(" _:.,-")] if not known.issuperset(leading) else []
    others += [word for word in following if word not in known] + unknown_remarks
    rank = sum(_PREFERENCE.get(word, 0) for word in every)
    if _OUTDOORS & {*every}:
        # Beside its own PM2.5, a monitor's "outdoor" column is some other station's.
        rank += 1 if name in POLLUTANTS else -1
    return Quantity(name, unit, " ".join(others), rank)


def _is_unit_of(name: str, text: str) -> bool:
    return unit_key(text) in UNITS[name] or text in ("%", "°")


def _split_unit(name: str, following: list[str]) -> tuple[str, list[str]]:
    """Return the longest run of the words that is a unit, and the other words."""
    for length in range(min(len(following), 4), 0, -1):
        for start in range(len(following) - length + 1):
            if _is_unit_of(name, unit := " ".join(following[start : start + length])):
                kept = start - (following[start - 1 : start] == ["in"])
                return unit, following[:kept] + following[start + length :]
    return "", following


def parameter_quantities(written: Iterable[str], named: Mapping[str, str]) -> dict[str, Quantity]:
    """Return the quantity of each `written` parameter that we know or the user has `named`.

    `other_words` is the device that measured it, if the parameter's name tells.
    """
    chosen = {text.casefold(): name for name, text in named.items() if name in QUANTITY_PHRASES}
    found = {}
    for text in written:
        entity = _ENTITY.fullmatch(text)
        quantity = quantity_in(entity[1] if entity else text)
        if name := chosen.get(text.casefold()):
            found[text] = Quantity(name, quantity.unit if quantity else "", "", 0)
        elif quantity and (entity or not quantity.other_words):
            found[text] = quantity
    replaced = {found[text].name for text in found if text.casefold() in chosen}
    monitors = {quantity.other_words for quantity in found.values() if quantity.name in POLLUTANTS}
    # The temperature of a device that measures no pollutant may be that of a fridge.
    return {
        text: quantity
        for text, quantity in found.items()
        if text.casefold() in chosen
        or (
            quantity.name not in replaced
            and quantity.other_words in {"", *monitors}
            and not _has_a_better_form(text, found)
        )
    }


def _has_a_better_form(text: str, found: Mapping[str, Quantity]) -> bool:
    """Return whether the device gives this quantity in a better form, such as corrected."""

    def order(entity: str) -> tuple[bool, int]:
        return not says_outdoors(entity), found[entity].rank

    own = found[text]
    return bool(_ENTITY.fullmatch(text)) and any(
        (twin.name, twin.other_words) == (own.name, own.other_words) and order(other) < order(text)
        for other, twin in found.items()
    )


@lru_cache(maxsize=10_000)
def moment_in(heading: str) -> Moment | None:
    """Return what part of a reading's time the heading names, if any."""
    text = re.sub(r"(?i)(?<=utc|gmt) ?[-+][\d:]+", "", plain(heading))
    named, every = _time_words(BRACKETS.sub(" ", text)), _time_words(text)
    abbreviations = {word for word in every if ZONE_ABBREVIATION.fullmatch(word)}
    telling = {*_DATE, *_CLOCK, *_START, *_END, "hour"}
    if not named & telling or named - telling - {*_OF_A_TIME} - abbreviations:
        return None
    is_local = abbreviations or every & {"local", "lst", "lt"}
    is_date = named & {*_DATE} and not named & {*_CLOCK, "hour"}
    return Moment(
        "date" if is_date else "hour" if "hour" in named and not named & {*_DATE} else "time",
        "end" if every & {*_END} else "start" if every & {*_START} else None,
        "utc" if every & {"utc", "gmt"} else "local" if is_local else None,
    )


def _time_words(text: str) -> set[str]:
    """Return a time heading's words, even if they are run together as in `READINGDATETIME`."""
    found = set()
    for word in words(text):
        parts = _JOINED_TIME_WORD.findall(word)
        found |= {*parts} if "".join(parts) == word else {word}
    return found


def hour_columns(headings: Sequence[str]) -> dict[int, str]:
    """Return the hour of each column headed like `07`, `H07` or `7:00`, if they make up a day."""
    found = (_HOUR.fullmatch(plain(heading)) for heading in headings)
    hours = {column: int(match[1]) for column, match in enumerate(found) if match}
    is_day = sorted(hours.values()) in (list(range(24)), list(range(1, 25)))
    return {column: str(hour) for column, hour in hours.items()} if is_day else {}
