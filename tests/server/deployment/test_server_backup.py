import pytest
from typer.testing import CliRunner

from visionair.cli import app
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.storage.archive import packed
from visionair_model.storage.private_files import held
from visionair_server.deployment.folder import LOCK_FILE, ServerFolder
from visionair_server.rounds.private.budget import Budget
from visionair_server.rounds.settings import Settings


def server_command(*arguments):
    return CliRunner().invoke(app, ["server", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(**settings):
        chosen = Settings(secure=True, **settings)
        return ServerFolder.create(tmp_path / "old", "localhost", 1, chosen, Checkpoint.load())

    return make


def test_members_and_keys_come_back_privately_and_no_invitation_works_twice(made, tmp_path):
    with made() as old:
        for name in ("roof", "stolen"):
            old.roster.enrol(old.roster.invite(name, 1)[1], name.encode())
        old.revoke("stolen")
        server_command("allow-open", "roof", "--dir", "old")
        token = old.roster.invite("later", 1)[1]
        server_command("backup", "backup.zip", "--dir", "old")
        assert old.roster.enrol(token, b"later")
    server_command("restore", "backup.zip", "--dir", "new")

    with ServerFolder(new := tmp_path / "new") as server:
        assert [server.roster.name_of(key) for key in (b"roof", b"stolen")] == ["roof", None]
        assert server.roster.may_be_open(b"roof")
        assert server.roster.enrol(token, b"another") is None
    assert (new / "server.key").read_bytes() == (tmp_path / "old/server.key").read_bytes()
    assert not [p for p in (tmp_path / "backup.zip", new, *new.iterdir()) if p.stat().st_mode & 63]


@pytest.mark.parametrize(("last_round", "charged"), [(0, 1), (4, 5), (99, 10)])
def test_the_rounds_since_a_backup_stay_charged_to_a_runs_budget(
    made, tmp_path, last_round, charged
):
    with made(epsilon=4, rounds=10):
        server_command("backup", "backup.zip", "--dir", "old")
    with pytest.raises(InputError, match=r"^backup\.zip: is of round 0.*--last-round"):
        server_command("restore", "backup.zip", "--dir", "new")
    server_command("restore", "backup.zip", "--dir", "new", "--last-round", last_round)
    with ServerFolder(tmp_path / "new") as server:
        assert server.status().epsilon_spent == Budget.of(server.settings).spent(charged)


def test_a_restore_that_is_refused_changes_nothing(made, tmp_path):
    with made():
        server_command("backup", "backup.zip", "--dir", "old")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "backup.zip").read_bytes()[:-99])
    (tmp_path / "part.zip").write_bytes(packed(tmp_path / "old", ["*.sqlite"]))
    with held(tmp_path / "old" / LOCK_FILE, ""), pytest.raises(InputError, match="is running"):
        server_command("restore", "backup.zip", "--dir", "old")
    before = sorted(tmp_path.rglob("*"))
    for file, folder, cause in (
        ("backup.zip", "old", "already holds files"),
        ("cut.zip", "new", "cut short"),
        ("part.zip", "new", "not a server's backup"),
    ):
        with pytest.raises(InputError, match=cause):
            server_command("restore", file, "--dir", folder)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_link_for_many_phones_cannot_make_open_cameras(made):
    with made() as server:
        token = server.roster.invite("volunteers", 1, phones=9)[1]
        with pytest.raises(InputError, match="many phones share"):
            server_command("allow-open", "volunteers", "--dir", "old")
        assert server.roster.enrol(token, b"key")
        assert not server.roster.may_be_open(b"key")
