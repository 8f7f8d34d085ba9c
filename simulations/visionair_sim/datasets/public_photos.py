"""Writes the server's public photos: `python -m visionair_sim.datasets.public_photos`."""

import pandas as pd

from visionair_model.model.spec import CURRENT
from visionair_model.progress import no_progress
from visionair_server.rounds.public_photos import PublicPhotos, haze_of
from visionair_sim.datasets.builders import rendered_cities
from visionair_sim.datasets.partition import partition
from visionair_sim.datasets.table import examples_of

CITIES = 48


def public_photos_of(rendered: pd.DataFrame) -> PublicPhotos:
    table = partition(rendered.reset_index(drop=True), 1, seed=0)
    city = table["site"].str.split("-").str[1].astype(int).to_numpy()
    photos = examples_of(table)
    return PublicPhotos(photos, city, pd.factorize(table["site"])[0], haze_of(photos.inputs))


if __name__ == "__main__":
    public_photos_of(rendered_cities(CITIES, no_progress)).save(CURRENT.inputs)
