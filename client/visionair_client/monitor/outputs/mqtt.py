"""Publishing the report to an MQTT broker, as a device that Home Assistant discovers."""

import json
import ssl
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Self
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from visionair_client.monitor.report import Report
from visionair_client.monitor_files import ID_FILE
from visionair_model.errors import InputError

VARIABLE = "VISIONAIR_MQTT_URL"
_PORTS = {"mqtt": 1883, "mqtts": 8883}
PUBLISH_EVERY_S = 60
# After this, the broker drops the retained report, and Home Assistant the values that it has.
_EXPIRES_S = 3 * PUBLISH_EVERY_S
_SHORTEST_SESSION_S = 30
_CLOSED = (
    f"the MQTT broker closes the connection; check the port in {VARIABLE}, whether it needs "
    "mqtts://, and that it speaks MQTT 5"
)
_TAKEN_OVER = (
    "the MQTT broker keeps dropping this monitor, as it does if another has the same id; "
    f"if this device's folder is a copy, delete {ID_FILE} in it"
)
_MEASURED = {"state_class": "measurement"}
_PM25 = {"device_class": "pm25", "unit_of_measurement": "µg/m³"} | _MEASURED
_AQI = {"device_class": "aqi"} | _MEASURED
_DIAGNOSTIC = {"entity_category": "diagnostic"}
# Each entity's name, its value in the report and the rest of its configuration. Home Assistant
# takes the text None for unknown: https://www.home-assistant.io/integrations/sensor.mqtt/
_SENSORS: dict[str, tuple[str, str, dict[str, str]]] = {
    "pm25": ("PM2.5", "value_json.pm25 if value_json.conclusive else None", _PM25),
    "low": ("PM2.5 at least", "value_json.low", _PM25),
    "high": ("PM2.5 at most", "value_json.high", _PM25),
    "nowcast": (
        "NowCast",
        "value_json.nowcast.pm25 if value_json.nowcast and value_json.nowcast.conclusive else None",
        _PM25,
    ),
    "aqi": ("AQI", "value_json.aqi if value_json.conclusive else None", _AQI),
    "category": ("Category", "value_json.category if value_json.conclusive else None", {}),
    "status": ("Status", "value_json.status", _DIAGNOSTIC),
    "health": ("Camera", "value_json.health", _DIAGNOSTIC),
    "sight": ("View", "value_json.sight and value_json.sight.grade", _DIAGNOSTIC),
}
# They have no device class: with `safety`, Home Assistant would call unseen air "Safe".
_SWITCHES: dict[str, tuple[str, str, dict[str, str]]] = {
    "episode": ("Episode", "'ON' if value_json.episode else 'OFF'", {}),
    "at_least": ("View saturated", "'ON' if value_json.at_least else 'OFF'", {}),
}


def discovery(monitor_id: str, name: str) -> dict[str, str]:
    """Return Home Assistant's configuration messages, by topic."""
    device, release = f"visionair_{monitor_id}", version("visionair")
    shared = {
        "state_topic": f"visionair/{monitor_id}/state",
        "availability_topic": f"visionair/{monitor_id}/availability",
        "expire_after": _EXPIRES_S,
        "device": {"identifiers": [device], "name": name, "model": "VisionAir monitor"},
        "origin": {"name": "VisionAir", "sw_version": release},
    }
    platforms = {"sensor": _SENSORS, "binary_sensor": _SWITCHES}
    return {
        f"homeassistant/{platform}/{device}/{key}/config": json.dumps(
            {"name": title, "unique_id": f"{device}_{key}", "value_template": f"{{{{ {value} }}}}"}
            | shared
            | rest
        )
        for platform, entities in platforms.items()
        for key, (title, value, rest) in entities.items()
    }


class MqttPublisher:
    """A context manager that connects in the background, and again after every outage."""

    def __init__(
        self,
        url: str,
        monitor_id: str,
        name: str,
        current_report: Callable[[], Report | None],
        warn: Callable[[str], None],
    ) -> None:
        """Check `url`. `warn` is called with what is wrong, and with "" when nothing is."""
        self._topic, self._warn = f"visionair/{monitor_id}", warn
        self._discovery = discovery(monitor_id, name)
        self._current_report = current_report
        self._connected_s: float | None = None
        self._short_sessions, self._is_closing, self._is_refused = 0, False, False
        protocol, client_id = MQTTProtocolVersion.MQTTv5, f"visionair-{monitor_id}"
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=protocol)
        try:
            parts = urlsplit(url.strip())
            if parts.path.strip("/") or parts.query or parts.fragment:
                raise ValueError
            usual_port = _PORTS[parts.scheme]
            client.connect_async(parts.hostname or "", parts.port or usual_port)
        except (KeyError, ValueError):
            raise InputError(
                f"{VARIABLE}: write it as mqtt://USER:PASSWORD@HOST:PORT or with mqtts://, and in "
                "a password write / ? # @ as %2F %3F %23 %40"
            ) from None
        if parts.username:
            client.username_pw_set(unquote(parts.username), unquote(parts.password or ""))
        if parts.scheme == "mqtts":
            client.tls_set()
        client.will_set(f"{self._topic}/availability", "offline", retain=True)
        client.reconnect_delay_set(1, 60)
        client.on_connect = lambda _client, _data, _flags, reason, _more: self._connected(reason)
        client.on_disconnect = lambda *_: self._disconnected()
        # Paho calls this while it handles the error, and does not pass the error on.
        client.on_connect_fail = lambda *_: warn(_cause(sys.exception()))

    def __enter__(self) -> Self:
        self._client.loop_start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_closing = True
        self._client.publish(f"{self._topic}/availability", "offline", retain=True)
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self) -> None:
        """Publish the report. Nothing queues up: a broker that was away gets only the newest."""
        if report := self._current_report():
            expiry = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            expiry.MessageExpiryInterval = _EXPIRES_S
            state = report.model_dump_json()
            self._client.publish(f"{self._topic}/state", state, retain=True, properties=expiry)
        if time.monotonic() - (self._connected_s or time.monotonic()) > _SHORTEST_SESSION_S:
            self._short_sessions = 0
            self._warn("")

    def _connected(self, reason: ReasonCode) -> None:
        if reason.is_failure:
            self._is_refused = True
            self._warn(f"the MQTT broker refuses this monitor ({reason}); check {VARIABLE}")
            return
        self._connected_s = time.monotonic()
        if self._short_sessions < 2:
            self._warn("")
        # Retained, for a Home Assistant that starts later. A restarted broker may have lost it.
        for topic, configuration in self._discovery.items():
            self._client.publish(topic, configuration, retain=True)
        self.publish()
        self._client.publish(f"{self._topic}/availability", "online", retain=True)

    def _disconnected(self) -> None:
        connected_s, self._connected_s = self._connected_s, None
        was_refused, self._is_refused = self._is_refused, False
        if self._is_closing or was_refused:
            return
        if connected_s is None:
            self._warn(_CLOSED)
        elif time.monotonic() - connected_s < _SHORTEST_SESSION_S:
            self._short_sessions += 1
            if self._short_sessions >= 2:
                self._warn(_TAKEN_OVER)


def _cause(error: BaseException | None) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"the MQTT broker's certificate is not trusted ({error.verify_message}); "
            "set SSL_CERT_FILE to that certificate, or to its authority's"
        )
    if isinstance(error, ssl.SSLError | ConnectionResetError):
        return f"the MQTT broker does not speak TLS at this port; check mqtts:// in {VARIABLE}"
    return f"the MQTT broker cannot be reached; check that it runs, and the host in {VARIABLE}"
