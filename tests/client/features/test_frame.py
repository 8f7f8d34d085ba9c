import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionair_client.features.frame import exact_quantile, magnitude


@given(st.lists(st.floats(-100, 100), min_size=1), st.floats(0, 1))
def test_an_exact_quantile_is_that_of_numpy(values, share):
    expected = np.quantile(values, share)
    assert exact_quantile(np.array(values), share) == pytest.approx(expected, abs=1e-9)


def test_a_gradient_has_the_same_bytes_wherever_it_lies_in_memory():
    """One seed must give one set of weights, and OpenCV's own function rounds by alignment."""
    slopes = np.random.default_rng(0).normal(size=(2, 61, 83)).astype(np.float32)
    results = set()
    for shift in range(16):
        moved = np.empty(slopes.size + shift, np.float32)[shift:].reshape(slopes.shape)
        moved[:] = slopes
        results.add(magnitude(*moved).tobytes())
    assert len(results) == 1
    assert np.allclose(magnitude(*slopes), np.hypot(*slopes))
