import pytest


@pytest.fixture(autouse=True)
def private_home():
    """These tests share the session's home, so that each photo is rendered and measured once."""


@pytest.fixture(scope="module", autouse=True)
def no_workers():
    """Each worker would import TensorFlow again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        yield
