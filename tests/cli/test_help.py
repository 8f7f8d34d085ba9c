import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_help_groups_the_commands_by_who_they_are_for(visionair):
    _, *parts = re.split(r"(For [\w ]+\w)", visionair("--help").stdout)
    listed = [re.findall(r"^. (\w+)", part, re.MULTILINE) for part in parts[1::2]]
    assert list(zip(parts[::2], listed, strict=True)) == [
        (
            "For a person with photos",
            ["estimate", "add", "forget", "trust", "library", "backup", "restore", "app", "phone"],
        ),
        ("For a camera and its data", ["monitor", "dataset", "evaluate"]),
        ("For a network of devices", ["join", "pause", "sent", "server", "dashboard"]),
        ("For research", ["simulate", "sweep", "train", "export", "city"]),
    ]


def test_the_version_is_the_projects(visionair):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert visionair("--version").stdout == f"visionair {project['version']}\n"
