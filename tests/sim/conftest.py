import sys
from types import SimpleNamespace

import pytest

from visionair.cli import main


@pytest.fixture(autouse=True)
def private_home():
    """These tests share the session's home, so that each photo is rendered and measured once."""


@pytest.fixture(scope="module", autouse=True)
def no_workers():
    """Each worker would import TensorFlow again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        yield


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run the command line in this process, in the test's folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["visionair", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        stdout, stderr = capsys.readouterr()
        assert stop.value.code == status, stderr
        return SimpleNamespace(stdout=stdout, stderr=stderr)

    return run
