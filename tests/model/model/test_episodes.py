"""Made-up episodes in training rows."""

import numpy as np
import pytest

from visionair_model.estimator.prior import Prior
from visionair_model.model.episodes import with_episodes
from visionair_model.model.inputs import humidity_growth
from visionair_model.model.spec import CURRENT


@pytest.mark.parametrize(
    ("humidity_pct", "has_smoke", "has_fog"),
    [(40, True, False), (95, False, True), (np.nan, True, True)],
)
def test_thick_haze_is_smoke_in_dry_air_fog_in_wet_air_and_either_if_unknown(
    humidity_pct, has_smoke, has_fog
):
    known = {"far_haze": 0, "humidity_growth": humidity_growth(humidity_pct)}
    rows, labels = CURRENT.inputs.scaled([known] * 1000), np.full(1000, 3.0)
    calm = Prior(labels, np.full(1000, 0.2), np.full(1000, 4))
    hazy, new_labels, changed = with_episodes(
        CURRENT.inputs, rows, labels, calm, np.ones(1000, bool), np.random.default_rng(0)
    )
    assert CURRENT.inputs.unscaled(hazy, "far_haze")[changed].mean() > 0.5
    rise = (new_labels - labels)[changed]
    assert ((rise > 0).any(), (rise == 0).any()) == (has_smoke, has_fog)
