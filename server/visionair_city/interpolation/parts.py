"""The kinds of evidence that may correct kriging. The command line imports this to list them."""

from enum import StrEnum


class Part(StrEnum):
    """The groups of features, in the order in which they are fitted."""

    RECENT = "recent"
    CONTRAST = "contrast"
    WIND = "wind"
    WEATHER = "weather"
    SURROUNDINGS = "surroundings"
    COUNTS = "counts"
    UAIR = "uair"


SHORT_TERM_PARTS = frozenset({Part.RECENT, Part.CONTRAST, Part.WIND, Part.WEATHER})
"""These explain what changes by the hour. The others may also explain a place's constant bias."""

DEFAULT_PARTS = SHORT_TERM_PARTS | {Part.SURROUNDINGS}
