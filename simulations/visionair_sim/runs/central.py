"""Training a first global model centrally, from manifests and rendered cities."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.model.examples import Examples
from visionair_model.model.recipe import Recipe
from visionair_model.model.spec import BOUND_ONLY, CURRENT
from visionair_model.progress import OnProgress, no_progress
from visionair_sim.datasets.builders import rendered_cities
from visionair_sim.datasets.partition import partition
from visionair_sim.datasets.samples import Warn, describe, real_samples
from visionair_sim.datasets.table import examples_of, measured
from visionair_sim.engines.central_training import train_centrally
from visionair_sim.engines.one_thread import one_blas_thread

_WITH_RENDERED = Recipe(learning_rate=0.8, l2=0.3)
# How rendered weather and colours go with PM2.5 is made up, and misleads about real air. Their
# weights stay zero until a device or a federation teaches them from real photos.
_MADE_UP = ("tint", "usual_", "temperature", "wind", "pressure", "solar_hour")
# These may say that haze is water, but not how much of it there is.
_ONLY_FOR_WATER = ("sky_warmth", "sky_colour_spread", "sun_elevation_deg")


@one_blas_thread()
def train(
    manifests: Sequence[Path],
    cities: int = 0,
    seed: int = 0,
    progress: OnProgress = no_progress,
    warn: Warn = print,
) -> Checkpoint:
    if not manifests and cities < 1:
        raise InputError("nothing to train on; name a manifest, or give --rendered-cities")
    rendered = [f"cities 1 to {cities}"] if cities else []
    provenance = Provenance("central training", describe(manifests), rendered, seed)
    tables = [measured(real_samples(manifests, progress, warn), [], progress)] if manifests else []
    tables += [rendered_cities(cities, progress)] if cities else []
    examples = examples_of(partition(pd.concat(tables, ignore_index=True), 1, seed))
    progress("Training", 0, 1)
    if cities:
        return train_with_rendered(examples, provenance)
    return train_centrally(examples, Recipe(), provenance)


def train_with_rendered(examples: Examples, provenance: Provenance) -> Checkpoint:
    """Train on mostly rendered examples, and leave out what rendering only makes up."""
    made_up, only_for_water = (
        np.array([any(word in name for word in words) for name in CURRENT.design_columns])
        for words in (_MADE_UP, _ONLY_FOR_WATER)
    )
    frozen = np.zeros(CURRENT.shape, bool)
    for name in ("first_kernel", "direct_kernel"):
        CURRENT.split(frozen)[name][:, made_up] = True
        CURRENT.split(frozen)[name][:BOUND_ONLY, only_for_water] = True
    # Rendered cities have their own smoke and fog. With more fog, orange smoke passes for it.
    return train_centrally(
        examples, _WITH_RENDERED, provenance, CURRENT, frozen, adds_episodes=False
    )
