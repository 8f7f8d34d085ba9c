"""Brokers and alert services that are set up wrongly, or partly."""

import subprocess
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from visionair_client.monitor.alerts import Alert
from visionair_client.monitor.feeds import Tick
from visionair_client.monitor.outputs.mqtt import MqttPublisher
from visionair_client.monitor.outputs.notifier import Notifier
from visionair_client.monitor.running import RunningMonitor
from visionair_client.monitor.settings import MonitorSettings


@pytest.fixture
def warned(cleanup):
    """Starts publishers of one id, and waits until a warning has these words."""

    def wait_for(words, *urls):
        warnings, deadline = [], time.monotonic() + 60
        for url in urls:
            cleanup.enter_context(MqttPublisher(url, "a", "Roof", lambda: None, warnings.append))
        while not any(words in warning for warning in warnings):
            assert time.monotonic() < deadline, warnings
            time.sleep(0.05)
        return warnings

    return wait_for


def test_a_wrong_password_is_named(broker, warned):
    warned("refuses this monitor", broker.url.replace("air:", "air:not-"))


def test_two_monitors_with_one_id_are_named(broker, warned):
    warned("delete monitor.id", broker.url, broker.url)


def test_tls_at_a_plain_port_is_named(broker, warned):
    warned("does not speak TLS", broker.url.replace("mqtt:", "mqtts:"))


def test_a_tls_port_and_a_certificate_of_its_own_are_named(broker, warned, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -addext"
    made = "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate
    subprocess.run([*request.split(), *made], check=True, capture_output=True)
    broker.stop()
    with (tmp_path / "mosquitto.conf").open("a") as settings:
        settings.write(f"certfile {certificate}\nkeyfile {key}\n")
    broker.start()
    warned("whether it needs mqtts://", broker.url)
    warned("set SSL_CERT_FILE", secure := broker.url.replace("mqtt:", "mqtts:"))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert warned("", secure)[0] == ""


def test_a_bad_target_costs_a_good_one_no_copy_and_no_later_alert(home_network, monkeypatch):
    monkeypatch.setattr("visionair_client.monitor.outputs.notifier._RETRY_S", (0, 0))
    notifier = Notifier(f"ntfy://{home_network.address}/good/bad?mode=private", "Roof")
    now, home_network.down = datetime.now(UTC), {"bad"}
    unsent = [Alert(at=now, subject="episode", begins=True, title=one, body=one) for one in "AB"]
    unsent = notifier.deliver(unsent, now)
    assert (len(unsent), home_network.titles("good")) == (2, ["Roof: A", "Roof: B"])
    home_network.down = set()
    assert notifier.deliver(unsent, now) == []
    assert home_network.titles("good") == home_network.titles("bad") == ["Roof: A", "Roof: B"]


def test_an_old_unsent_alert_is_sent_only_while_it_still_stands(home_network):
    def alert(subject, begins, title, days_ago):
        at = now - timedelta(days=days_ago)
        return Alert(at=at, subject=subject, begins=begins, title=title, body=title)

    now = datetime.now(UTC)
    unsent = [
        alert("camera", True, "It failed", 4),
        alert("episode", True, "Some smoke", 4),
        alert("camera", False, "It works again", 3),
        alert("episode", True, "Thick smoke", 3),
        alert("day", False, "A new summary", 0.5),
    ]
    assert Notifier(f"json://{home_network.address}/hook", "Roof").deliver(unsent, now) == []
    assert home_network.titles() == ["Roof: Thick smoke", "Roof: A new summary"]


def test_a_damaged_history_is_told_once_and_so_is_its_repair(
    home_network, private_home, monkeypatch
):
    def titles_after(*minutes):
        for minute in minutes:
            running.take(Tick(start + timedelta(minutes=minute)))
        return home_network.titles()

    monkeypatch.setenv("VISIONAIR_ALERT_URLS", f"json://{home_network.address}/hook")
    monkeypatch.delenv("VISIONAIR_MQTT_URL", raising=False)
    start, settings = (
        datetime(2025, 6, 1, tzinfo=UTC),
        MonitorSettings(lat=0, lon=0, port=0, name="Roof"),
    )
    with closing(RunningMonitor(private_home, settings, sends=True)) as running:
        assert titles_after(0) == []
        sound = (file := private_home / "monitor.sqlite").read_bytes()
        file.write_bytes(sound[:4096].ljust(len(sound), b"\x07"))
        assert titles_after(5, 15) == []
        assert titles_after(20, 25, 45) == ["Roof: The history needs attention"]
        assert "monitor.sqlite: is damaged" in home_network.messages["hook"][0]["message"]
        file.write_bytes(sound)
        assert titles_after(50, 65)[1:] == ["Roof: The history is in order again"]
