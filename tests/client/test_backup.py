import math
from datetime import UTC, datetime

import pytest

from visionair_client.backup import backup_of, restore
from visionair_client.membership import Membership
from visionair_model.errors import InputError
from visionair_model.protocol.accounting import rho_of


@pytest.mark.parametrize(("key_file", "spent"), [("new.key", 0.6), ("old.key", 0.5)])
def test_joining_before_an_import_does_not_renew_the_budget(tmp_path, key_file, spent):
    with Membership(tmp_path / "old") as old:
        old.keep_notes({"enrolment": {"key_file": "old.key"}, "rho_spent": 0.5, "paused": True})
    with Membership(tmp_path / "new") as new:
        new.keep_notes({"enrolment": {"key_file": key_file}, "rho_spent": 0.1})
        for _ in range(2):
            restore(backup_of(old.home), new.home)
            assert (new.rho_spent, new.paused) == (pytest.approx(spent), True)


def test_an_old_copy_under_a_new_key_is_charged_for_what_it_may_have_spent_since(tmp_path):
    day = datetime.now(UTC).toordinal() - 200
    with Membership(tmp_path / "old") as old, Membership(tmp_path / "new") as new:
        old.keep_notes({"enrolment": {"key_file": "old.key"}, "taught_until_day": day})
        old.keep_note("counted_on_day", day)
        new.keep_note("enrolment", {"key_file": "new.key"})
        restore(backup_of(old.home), new.home)
        assert new.rho_spent == pytest.approx((1 - 1 / math.e) * rho_of(8), rel=0.01)
        old.note_counted()
        assert old.most_rho_spent() == 0


def test_a_backup_replaces_an_emptied_membership(tmp_path):
    with Membership(home := tmp_path / "device") as membership:
        membership.keep_note("rho_spent", 0.5)
    content = backup_of(home)
    (home / "federation.sqlite").write_bytes(b"")
    with pytest.raises(InputError, match="is empty"):
        backup_of(home)
    restore(content, home)
    with Membership(home) as membership:
        assert membership.rho_spent == 0.5
