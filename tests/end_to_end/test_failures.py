"""Real processes that are killed, cheat, pause, or are shut out."""

import signal
from datetime import timedelta

import pytest

from visionair_client.membership import Membership
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_server.deployment import certificates
from visionair_server.rounds.private.budget import Budget

BACK_TO_BACK = "--every", "0", "--deadline", "10m"


def one_round(network, devices=5):
    """The server is started anew for it, and the devices have to find it again by themselves."""
    number = len(network.records()) + 1
    network.serve(*BACK_TO_BACK, "--rounds", number, "--min-devices", devices)
    return network.until(lambda: network.records()[number - 1 :])[0]


def test_training_outlives_killed_devices_and_a_killed_server(network, homes):
    network.create()
    network.serve(*BACK_TO_BACK, "--rounds", 1, "--min-devices", 5)
    devices = [network.machine(f"device-{n}", home) for n, home in enumerate(homes)]
    photos = [device.entries() for device in devices]

    # One helper dies before it adds its noise, and one before it releases its masks.
    for device, stage in zip(devices, ["noise", "release"], strict=False):
        (device.folder / "die").write_text(stage)
    for device in devices:
        device.start("join", network.operator.invite()[1])
    (record,) = network.until(network.records)
    assert (record.answered, record.dropped) == (4, {"offline": 1})
    assert record.held_back == "4 devices contribute, and a sum needs 5"
    assert record.seconds < 120  # it did not wait for the deadline
    network.until(lambda: not devices[0].alive)
    devices[0].start("join")

    # The others' contributions were kept, and three of the five helpers open the sum.
    record = one_round(network)
    assert (record.answered, record.held_back, record.dropped) == (5, None, {})
    network.until(lambda: not devices[1].alive)
    devices[1].start("join")

    # The server dies while a device keeps a round waiting.
    (stall := devices[0].folder / "stall").touch()
    network.serve(*BACK_TO_BACK, "--rounds", 3, "--min-devices", 5)
    network.until(stall.with_name("stalled").exists)
    finished, published = network.records(), network.operator.checkpoint().id
    network.server.kill()
    network.until(lambda: not network.server.alive)
    stall.unlink()
    assert (network.records(), network.operator.checkpoint().id) == (finished, published)
    assert not network.operator.status().running
    assert one_round(network).answered == 5
    assert network.records()[:-1] == finished
    for device in devices:  # and nobody paid twice
        with Membership(device.home) as membership:
            assert membership.note("contributions") == 2
    network.until_all_hold_the_checkpoint(devices)
    assert [device.entries() for device in devices] == photos

    for process in (devices[0], network.server):
        process.kill(signal.SIGINT)
        network.until(lambda process=process: not process.alive)
        assert (process.status, process.log.splitlines()[-1][:8]) == (0, "Stopped.")
    assert "timeout" not in network.server.log


def test_the_privacy_spent_outlives_a_kill_and_a_rollback(network, homes):
    network.create(rounds=3, per_round=3, epsilon=50)
    network.serve("--every", "24h", "--min-devices", 3)
    devices = [network.join(f"device-{n}", homes[n]) for n in range(3)]
    network.until(network.records)
    operator, budget = network.operator, Budget.of(network.operator.settings)
    network.until(lambda: "next round" in operator.status().activity)
    assert operator.status().next_round_at == pytest.approx(
        network.records()[0].finished_at + 86_400, abs=120
    )

    network.server.kill()
    operator.roll_back(0)
    assert operator.status().epsilon_spent == budget.spent(1)
    network.serve(*BACK_TO_BACK)
    network.until(lambda: "budget is spent" in operator.status().activity)
    assert [r.epsilon for r in network.records()] == [budget.spent(n) for n in (1, 2, 3)]
    assert operator.status().epsilon_spent == pytest.approx(50, abs=0.01)

    network.serve(*BACK_TO_BACK)
    network.until(lambda: "budget is spent" in operator.status().activity)
    assert len(network.records()) == 3
    # The noise is not seeded, and a device may rightly find the last checkpoint worse.
    last = operator.checkpoint().id
    network.until(
        lambda: all(d.checkpoint().id == last or "clearly worse" in d.log for d in devices)
    )


def test_a_device_joins_though_the_certificate_lies_in_its_future(network, monkeypatch):
    """As it does for a clock that is 20 years behind."""
    monkeypatch.setattr(certificates, "_BACKDATED", -timedelta(days=19 * 365))
    network.create()
    network.serve()
    device = network.join("no-battery", None, clock_ahead_s=-20 * 365 * 86_400)
    network.until(lambda: network.operator.status().ready == 1 or not device.alive)
    assert device.alive, device.log


def test_cheating_rolling_back_pausing_and_revoking(network, homes):
    network.create(per_round=3)
    network.serve(*BACK_TO_BACK, "--rounds", 1)
    devices = [network.join(f"device-{n}", homes[n]) for n in range(3)]
    operator, cheat = network.operator, devices[0].folder / "cheat"
    network.until(network.published)

    # It spoils a masked sum. The next query has no masks, and so shows whose numbers are too long.
    cheat.write_text("10000000")
    before = operator.checkpoint().id
    assert one_round(network, 3).held_back == "the masked sum is impossible"
    assert one_round(network, 3).rejected == {"malformed": 1}
    assert operator.checkpoint().id == before
    cheat.unlink()
    with Membership(devices[0].home) as membership:
        membership.erase_answers()
    assert one_round(network, 3).has_published

    network.until_all_hold_the_checkpoint(devices)
    operator.roll_back(0)
    network.until_all_hold_the_checkpoint(devices)
    assert devices[1].checkpoint().provenance.round == 0

    with Membership(devices[1].home) as membership:
        membership.set_paused(True)
    network.until(lambda: (operator.status().online, operator.status().ready) == (3, 2))

    operator.revoke("DEVICE-2")
    network.until(lambda: not devices[2].alive)
    assert devices[2].status == 1
    assert "revoked" in devices[2].log.splitlines()[-1]
    assert (operator.status().enrolled, operator.status().online) == (2, 2)


def test_the_robust_mode_needs_each_owners_consent_and_obeys_the_validation_table(
    network, homes, tmp_path
):
    # By this table the air is always clean, so learning Milan's makes the model worse.
    rows = "".join(f"0.{n + 10},0\n" for n in range(20))
    (table := tmp_path / "validation.csv").write_text(f"haze_degree,pm25\n{rows}")
    start = Checkpoint.untrained(Provenance())
    start.spec.split(start.weights)["direct_bias"][..., :2] -= 1.79
    network.create(per_round=3, secure=False, strategy="median", start=start)
    network.serve(*BACK_TO_BACK, "--rounds", 1, "--validation", table)
    unwilling = network.join("unwilling", homes[3])
    network.until(lambda: "--allow-unmasked" in unwilling.activity())
    for n in range(3):
        network.join(f"device-{n}", homes[n], "--allow-unmasked")
    (record,) = network.until(network.records)
    assert (record.answered, record.dropped) == (3, {})
    assert "worse on the validation table" in record.held_back
    assert network.operator.checkpoint().id == start.id
    with Membership(unwilling.home) as membership:
        assert not [entry for entry in membership.sent(1000) if entry.round]
