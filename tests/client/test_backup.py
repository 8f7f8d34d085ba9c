import pytest

from visionair_client.backup import backup_of, restore
from visionair_client.membership import Membership


@pytest.mark.parametrize(("key_file", "spent"), [("new.key", 0.6), ("old.key", 0.5)])
def test_joining_before_an_import_does_not_renew_the_budget(tmp_path, key_file, spent):
    with Membership(tmp_path / "old") as old:
        old.keep_notes({"enrolment": {"key_file": "old.key"}, "rho_spent": 0.5, "paused": True})
    with Membership(tmp_path / "new") as new:
        new.keep_notes({"enrolment": {"key_file": key_file}, "rho_spent": 0.1})
        for _ in range(2):
            restore(backup_of(old.home), new.home)
            assert (new.rho_spent, new.paused) == (pytest.approx(spent), True)
