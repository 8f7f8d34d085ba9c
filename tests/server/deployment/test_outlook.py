import pytest

from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_server.deployment.outlook import expected_share


@pytest.mark.parametrize(
    ("devices", "helpers", "from_scratch", "from_the_starter"),
    [(100, 100, 0.61, 0.37), (30, 30, 0.62, 0.27), (100, 0, 0.34, 0.17), (10, 10, 0.06, 0.07)],
)
def test_it_promises_no_more_than_was_measured_nor_far_less(
    devices, helpers, from_scratch, from_the_starter
):
    """The shares are those of `benchmarks/deployed.py sizes`. It is said to the nearest 5%."""
    starts = Checkpoint.untrained(Provenance()), Checkpoint.load()
    for first, measured in zip(starts, (from_scratch, from_the_starter), strict=True):
        assert measured / 2 <= expected_share(devices, helpers, first) < measured + 0.025
