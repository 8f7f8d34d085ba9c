import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from visionair.cli import app

ROOT = Path(__file__).parents[2]
DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md", *DOCS]
REFERENCE = ROOT / "docs/reference/commands.md"


def commands(group=None, path=()):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def options_of(command):
    names = (name for param in command.params for name in (*param.opts, *param.secondary_opts))
    return {name for name in names if name.startswith("--")}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_docs_show_every_command_and_only_real_options():
    known = dict(commands())
    text = "\n".join(page.read_text("utf-8") for page in PAGES if page != REFERENCE)
    assert [name for name in known if not re.search(f"(visionair |`){name}", text)] == []
    shell = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", " ")
    lines = re.findall(r"^(?:uv run )?visionair (.*)", shell, re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        command = known[max((name for name in known if line.startswith(name)), key=len)]
        used = {word.split("=")[0] for word in shlex.split(line, comments=True) if word[:2] == "--"}
        assert used <= options_of(command), line


def test_the_command_reference_is_what_help_says():
    page = runpy.run_path(ROOT / "docs/reference/make_commands.py")["page"]()
    assert REFERENCE.read_text("utf-8") == page, "run docs/reference/make_commands.py"
    for name, command in commands():
        section = page.split(f"\n## {name}\n")[1].split("\n## ")[0]
        assert options_of(command) <= set(re.findall(r"--[\w-]+", section))


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page for page in DOCS if f"({page.relative_to(ROOT).as_posix()})" not in readme] == []


def test_the_docs_teach_only_public_imports():
    for page in PAGES:
        assert not re.search(r"(from|import) visionair_", page.read_text("utf-8")), page.name


def test_the_api_example_runs(album, tmp_path, monkeypatch, capsys, private_home, shared_cache):
    shared_cache(private_home)
    (tmp_path / "photos").mkdir()
    for photo in sorted(album.parent.glob("1-*.jpg"))[:4]:
        shutil.copy(photo, tmp_path / "photos")
    monkeypatch.chdir(tmp_path)
    [example] = blocks(ROOT / "docs/reference/api.md", "python")
    exec(example, {})
    assert len(capsys.readouterr().out.splitlines()) == 5
    assert (tmp_path / "my-run/model.safetensors").exists()
