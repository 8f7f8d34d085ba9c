"""U-Air's features of venues: counts by category, vacant land, and the change in the counts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from visionair_city.stations.columns import PLACE, coordinates_in, names_in, plain_name, tables_with
from visionair_city.surroundings.layers import NeighbourhoodSums, cell_of
from visionair_city.surroundings.shapes import shape_reader

_CATEGORIES = 12
_PLOTS_PER_KM = 4
_PLOTS_AROUND = (3 * _PLOTS_PER_KM) ** 2
# U-Air's twelve categories in OpenStreetMap's tags. The first to match wins; `*` is any value.
_TAGS = {
    "vehicle services": "amenity=fuel,car_wash,parking shop=car,car_repair,tyres",
    "transport": "amenity=bus_station,ferry_terminal railway=station aeroway=terminal "
    "highway=bus_stop",
    "factories": "landuse=industrial,quarry,landfill man_made=works,chimney,kiln power=plant",
    "building supplies": "shop=furniture,doityourself,hardware,trade,paint",
    "food": "amenity=restaurant,fast_food,cafe,food_court,bar,pub",
    "shops": "amenity=marketplace shop=*",
    "sports": "leisure=sports_centre,stadium,pitch,fitness_centre",
    "parks": "leisure=park,garden,nature_reserve",
    "culture and education": "amenity=school,university,college,library tourism=museum,gallery",
    "entertainment": "amenity=cinema,theatre,nightclub tourism=theme_park,zoo",
    "companies": "amenity=bank office=*",
    "hotels and homes": "tourism=hotel,hostel,guest_house landuse=residential",
}
_RULES = [
    (category, tag, values.split(","))
    for category, rules in _TAGS.items()
    for tag, values in (rule.split("=") for rule in rules.split())
]
_OWN_CATEGORY = ("category", "type", "kind")


def read_places(path: Path) -> pd.DataFrame:
    """Read venues into a table of `lat`, `lon` and `category`."""
    if reader := shape_reader(path):
        shapes = reader(path, {"category", *(tag for _, tag, _ in _RULES)})
        rows = [(*vertices.mean(axis=0), _category(tags)) for tags, vertices in shapes]
        return pd.DataFrame(rows, columns=["lon", "lat", "category"]).dropna()
    return pd.concat(
        coordinates_in(table).assign(category=names_in(table, _OWN_CATEGORY))
        for table in tables_with(path, PLACE | {"category": _OWN_CATEGORY})
    )


def places_layer(places: pd.DataFrame, earlier: pd.DataFrame | None = None) -> NeighbourhoodSums:
    """Return a layer of the commonest categories' counts, and the change since `earlier`."""
    commonest = places["category"].value_counts().sort_index().nlargest(_CATEGORIES).index
    amounts = pd.DataFrame({name: places["category"].to_numpy() == name for name in commonest})
    lat, lon = places["lat"].to_numpy(), places["lon"].to_numpy()
    # Land is in use where a plot of 250 m holds any venue, and is vacant elsewhere.
    is_first = ~pd.Series(cell_of(lat, lon, _PLOTS_PER_KM)).duplicated()
    amounts = amounts.astype(float).assign(**{"share in use": is_first / _PLOTS_AROUND})
    if earlier is not None:
        gone = pd.DataFrame({"change": np.full(len(earlier), -1)})
        amounts = pd.concat([amounts.assign(change=1), gone], ignore_index=True)
        lat, lon = np.r_[lat, earlier["lat"]], np.r_[lon, earlier["lon"]]
    return NeighbourhoodSums(lat, lon, amounts)


def _category(tags: Mapping[str, Any]) -> str | None:
    for category, tag, values in _RULES:
        if tags.get(tag) and (tags[tag] in values or "*" in values):
            return category
    return plain_name(str(tags["category"])) if tags.get("category") else None
