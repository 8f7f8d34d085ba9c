"""The quantities of a table that has a row for each, and a column that names them."""

import re
from collections.abc import Iterable, Mapping

from visionair_data.readings.layout.headings import (
    OUTDOORS,
    QUANTITY_PHRASES,
    Quantity,
    quantity_in,
    words,
)
from visionair_data.tables.units import POLLUTANTS

# A home's sensors are named for their device and quantity, as in sensor.porch_pm2_5.
_ENTITY = re.compile(r"[a-z]+\.([a-z\d_]+)")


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
        return OUTDOORS.isdisjoint(words(entity)), found[entity].rank

    own = found[text]
    return bool(_ENTITY.fullmatch(text)) and any(
        (twin.name, twin.other_words) == (own.name, own.other_words) and order(other) < order(text)
        for other, twin in found.items()
    )
