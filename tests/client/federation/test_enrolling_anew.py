"""A new invitation starts a new count, so a copy that may be old must charge itself."""

import math
from datetime import UTC, date, datetime
from types import SimpleNamespace

import numpy as np
import pytest

from visionair_client import membership as membership_module
from visionair_client.membership import Membership
from visionair_model.protocol.accounting import DEVICE_EPSILON, Account, rho_of

FIRST_DAY = date(2026, 3, 1).toordinal()
WHOLE = 1.2297  # the budget in rho, as protocol.md gives it


@pytest.fixture
def on_day(monkeypatch):
    """Return a function that sets the date, in days after the first."""

    def set_date(day):
        now = datetime.fromordinal(FIRST_DAY + day).replace(hour=12, tzinfo=UTC)
        monkeypatch.setattr(membership_module, "datetime", SimpleNamespace(now=lambda zone: now))

    return set_date


@pytest.fixture
def joined(on_day):
    on_day(0)
    with Membership() as membership:
        membership.keep_enrolment({"address": "first"})
        assert membership.rho_spent == 0
        yield membership


@pytest.mark.parametrize(("silent_days", "charged_days"), [(0, 0), (1, 0), (2, 12), (90, 100)])
def test_it_pays_for_the_days_since_it_last_taught_after_over_a_day_of_silence(
    joined, on_day, silent_days, charged_days
):
    joined.keep_notes({"rho_spent": 0.2, "taught_until_day": FIRST_DAY + 20})
    on_day(30)
    joined.note_counted()
    on_day(30 + silent_days)
    joined.keep_enrolment({"address": "second"})
    left = (WHOLE - 0.2) * math.exp(-charged_days / 200)
    assert joined.rho_spent == pytest.approx(WHOLE - left, abs=1e-4)

    charged = joined.rho_spent
    joined.keep_enrolment({"address": "third"})
    assert joined.rho_spent == charged


@pytest.mark.parametrize(("library_days", "every_days"), [(1, 1), (30, 7), (400, 1), (400, 60)])
def test_a_copy_from_its_first_day_pays_at_least_what_the_original_could_have_spent(
    joined, on_day, library_days, every_days
):
    original = Account()
    for day in range(0, 181, every_days):
        labelled = FIRST_DAY + np.arange(1 - library_days, day + 1)
        rho = original.affordable_rho(DEVICE_EPSILON, labelled)
        original = original.after_spending(rho, DEVICE_EPSILON, labelled)
    on_day(180)
    joined.keep_enrolment({"address": "second"})
    assert WHOLE / 2 < original.rho_spent <= joined.rho_spent + 1e-9 < rho_of(DEVICE_EPSILON)


def test_what_the_owner_allowed_one_server_is_not_allowed_the_next(joined):
    joined.keep_notes({"allows_unmasked": True, "is_open_camera": True})
    joined.keep_enrolment({"address": "second"})
    assert not joined.sends_exact_updates
