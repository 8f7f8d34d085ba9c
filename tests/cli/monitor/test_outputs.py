"""Brokers and alert services that are set up wrongly, or partly."""

import subprocess
import time
from datetime import UTC, datetime

import pytest

from visionair_client.monitor.alerts import Alert
from visionair_client.monitor.outputs.mqtt import MqttPublisher
from visionair_client.monitor.outputs.notifier import Notifier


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
