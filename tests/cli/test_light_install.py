"""What needs the standard install says so. `.ci/light.py` uses a real light install."""

import sys

import pytest

import visionair
from visionair.cli import main


@pytest.fixture(autouse=True)
def without_tensorflow(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(monkeypatch, capfd):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["visionair", *line.split()])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capfd.readouterr()

    return run


@pytest.mark.parametrize(
    "line",
    [
        "simulate",
        "sweep sweep.toml",
        "evaluate manifest.csv",
        "train --rendered-cities 1 --out model.safetensors",
        "export --format keras",
        "dashboard",
        "server init",
        "city map",
    ],
)
def test_a_command_names_the_install_that_has_it(line, run, tmp_path):
    status, out, err = run(line)
    [message] = err.splitlines()
    assert (status, out) == (1, "")
    assert message.startswith(f"error: `visionair {line.split()[0]}` needs the standard install")
    assert list(tmp_path.iterdir()) == []
    status, out, _ = run(f"{line} --help")
    assert status == 0
    assert "Usage" in out


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        ("simulate", ["run"]),
        ("evaluate", ["manifest.csv"]),
        ("train", ["manifest.csv", "model.safetensors"]),
        ("export", ["model.keras"]),
    ],
)
def test_so_does_a_function(function, arguments, tmp_path):
    with pytest.raises(visionair.InputError, match=f"^{function} needs the standard install"):
        getattr(visionair, function)(*arguments)
    assert list(tmp_path.iterdir()) == []
