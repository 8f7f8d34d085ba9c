import json

import numpy as np
import osmium
import pytest

from visionair_city.evaluation.evaluate import MAP, evaluate
from visionair_city.evaluation.folds import hold_out, partition
from visionair_city.interpolation.model import MapSettings
from visionair_city.stations.hourly_readings import HourlyReadings
from visionair_city.surroundings.layers import LayerKind
from visionair_city.surroundings.reader import read_surroundings
from visionair_data.readings.reader import ReadOptions
from visionair_model.errors import InputError

KM_NORTH, KM_EAST = 1 / 111.195, 1 / 77.937
SPEEDS = ("mean km/h", "deviation km/h", "share under 20", "share 20 to 40", "share over 40")
VENUES = [
    ("amenity", "cafe", 0, 0),
    ("amenity", "bar", 0.5, 0),
    ("leisure", "park", 0, 0.5),
    ("amenity", "cafe", 6, 6),
]
# A 1 km motorway, a 0.5 km street that joins it, and a footpath.
ROADS = [
    ("motorway", [(-0.5, 0), (0, 0), (0.5, 0)]),
    ("residential", [(0, 0), (0, 0.5)]),
    ("footway", [(0.5, 0), (0.5, 0.5)]),
]


def lon_lat(east_km, north_km):
    return round(9.2 + east_km * KM_EAST, 7), round(45.5 + north_km * KM_NORTH, 7)


@pytest.fixture
def features(made_up):
    hourly = HourlyReadings.of(made_up(days=1))

    def read(kind, at=(0, 0), hour=0, **files):
        layer = dict(read_surroundings(hourly, ReadOptions("Europe/Rome"), **files).layers)[kind]
        lon, lat = np.array(lon_lat(*at))[:, None]
        found = layer(lat, lon, hourly.end_s(np.array([hour])))
        names = SPEEDS if kind is LayerKind.TRAFFIC else layer.by_cell.columns
        return dict(zip(names, found[0], strict=True))

    return read


def write_osm(path):
    nodes = list(dict.fromkeys(point for _, line in ROADS for point in line))
    with osmium.SimpleWriter(path) as writer:
        for number, point in enumerate(nodes, 1):
            writer.add_node(osmium.osm.mutable.Node(id=number, location=lon_lat(*point)))
        for number, (tag, value, *at) in enumerate(VENUES, 100):
            writer.add_node(
                osmium.osm.mutable.Node(id=number, location=lon_lat(*at), tags={tag: value})
            )
        for number, (kind, line) in enumerate(ROADS, 1):
            refs = [nodes.index(point) + 1 for point in line] + [999]  # cut by the extract's edge
            writer.add_way(osmium.osm.mutable.Way(id=number, nodes=refs, tags={"highway": kind}))
    return path, path


def write_geojson(path):
    shapes = [({tag: value}, "Point", lon_lat(*at)) for tag, value, *at in VENUES]
    shapes += [
        ({"highway": k}, "MultiLineString", [[lon_lat(*p) for p in line]]) for k, line in ROADS
    ]
    features = [
        {"type": "Feature", "properties": tags, "geometry": {"type": kind, "coordinates": where}}
        for tags, kind, where in shapes
    ]
    features.append({"type": "Feature", "properties": None, "geometry": None})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path, path


def write_tables(path):
    kinds = ["Food", "food", "parks", "food"]
    venues = [(kind, *lon_lat(*venue[2:])) for kind, venue in zip(kinds, VENUES, strict=True)]
    roads = [(n, kind, *lon_lat(*p)) for n, (kind, line) in enumerate(ROADS) for p in line]
    paths = path, path.with_stem("roads")
    for file, header, rows in zip(
        paths, ("Category", "road;highway"), (venues, roads), strict=True
    ):
        lines = [f"{header};Longitude;Latitude", *(";".join(map(str, row)) for row in rows)]
        file.write_text("\n".join(lines))
    return paths


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (write_osm, "c.osm.pbf"),
        (write_osm, "c.osm"),
        (write_geojson, "c.geojson"),
        (write_tables, "c.csv"),
    ],
)
def test_every_format_gives_the_same_places_and_roads(features, tmp_path, write, name):
    places, roads = write(tmp_path / name)

    assert features(LayerKind.PLACES, places=places) == {
        "food": 2,
        "parks": 1,
        "share in use": pytest.approx(3 / 144),
    }
    lengths = {"highway km": 1, "road km": 0.5, "intersections": 1}
    assert features(LayerKind.ROADS, roads=roads) == pytest.approx(lengths, abs=0.002)


def test_an_empty_neighbourhood_is_zero_and_one_beyond_the_source_unknown(features, tmp_path):
    places, _ = write_tables(tmp_path / "places.csv")
    assert features(LayerKind.PLACES, (3, 3), places=places)["food"] == 0
    assert np.isnan(features(LayerKind.PLACES, (12, 3), places=places)["food"])


def test_the_change_in_places(features, tmp_path):
    places, _ = write_tables(tmp_path / "places.csv")
    (earlier := tmp_path / "earlier.csv").write_text("lat,lon,category\n45.5,9.2,food\n")
    assert features(LayerKind.PLACES, places=places, earlier_places=earlier)["change"] == 2


def test_speeds_and_trips_belong_to_the_hour_in_which_they_are_known(features, tmp_path):
    # 0.5 km in one minute and in three: 30 and 10 km/h. Taxi b still has its fare when it stops.
    fixes = [("a", 10, -0.5, 0), ("a", 11, 0, 1), ("a", 14, 0.5, 0), ("b", 55, 0, 1)]
    rows = [
        f"{taxi},2025-01-01 00:{minute},{lon_lat(km, 0)[0]},45.5,{fare}"
        for taxi, minute, km, fare in fixes
    ]
    rows.append("a,2025-01-01 00:12,0,0,1")
    (tracks := tmp_path / "taxis.csv").write_text("\n".join(["id,time,lon,lat,occupied", *rows]))

    traffic = features(LayerKind.TRAFFIC, tracks=tracks)

    assert list(traffic.values()) == pytest.approx([20, 10, 0.5, 0.5, 0], abs=0.02)
    assert features(LayerKind.MOBILITY, tracks=tracks) == {"departures": 2, "arrivals": 1}
    assert features(LayerKind.MOBILITY, hour=1, tracks=tracks) == {"departures": 0, "arrivals": 1}
    assert np.isnan(features(LayerKind.TRAFFIC, hour=5, tracks=tracks)["mean km/h"])


def test_surroundings_are_used_where_they_explain_the_stations(made_up, tmp_path):
    readings, roads_km = made_up(20, 10), np.random.default_rng(1).uniform(0, 6, 20)
    busy = 1 + 0.15 * roads_km[readings["station"].str[1:].astype(int)]
    hourly = HourlyReadings.of(readings.assign(pm25=readings["pm25"] * busy))
    rows = "".join(f"S{number},{km}\n" for number, km in enumerate(roads_km))
    (listed := tmp_path / "around.csv").write_text(f"station,roads_km\n{rows}")
    around = read_surroundings(hourly, ReadOptions(), ready_made=listed)
    folds = hold_out(hourly, partition(hourly, 4), range(200, 240))

    plain, informed = (
        evaluate(folds, s)[MAP]["rmse"] for s in (MapSettings(), MapSettings(surroundings=around))
    )

    assert informed < 0.75 * plain


@pytest.mark.parametrize(
    ("option", "name", "content", "cause"),
    [
        ("places", "a.csv", "lat,lon,category\n9.2,45.5,food", "not swapped"),
        ("places", "a.csv", "lat,lon\n45.5,9.2", "lat, lon and category"),
        ("places", "a.geojson", "[" * 100_000, "not GeoJSON"),
        ("places", "a.geojson", '{"features": [{]}', "line 1: not JSON"),
        ("roads", "a.geojson", '{"features": []}', "has no road"),
        ("roads", "a.csv", "road,highway,lat,lon\n1,trunk,45.5,9.2\n1,trunk,9,9", "has no road"),
        ("roads", "a.osm.pbf", "not a map", "not an OpenStreetMap extract"),
        ("tracks", "a.csv", "id,time,lat,lon\na,2025-01-01,45.5,9.2", "no time of day"),
        ("ready_made", "a.csv", "station,poi_food\ns1,many", "line 2.*not a number"),
        ("ready_made", "a.csv", "station,poi_food\nnobody,1", "no known station"),
    ],
    ids=range(10),
)
def test_a_bad_source_is_refused_with_its_cause(features, tmp_path, option, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        features(LayerKind.PLACES, **{option: tmp_path / name})
