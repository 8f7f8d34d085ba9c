"""PM2.5 from an AirGradient or a PurpleAir sensor, through the JSON that it serves at home."""

import json
import re
import time
from dataclasses import dataclass, field
from typing import Any, Self

import httpx
import pandas as pd

from visionair_data.readings.providers import purpleair
from visionair_model.conditions import RANGES
from visionair_model.errors import InputError

TIMEOUT_S = 10.0
_MAX_ANSWER_BYTES = 100_000
# AirGradient's, and PurpleAir's two-minute mean.
_PATHS = ("/measures/current", "/json")
_FIRST_SOUND_FIRMWARE = [3, 1, 8]
_INDOORS = "it is an indoor sensor, which cannot label the air outside"


@dataclass(frozen=True)
class LocalSensor:
    urls: tuple[httpx.URL, ...] = field(repr=False)
    """Where its JSON may be. They are tried in turn."""

    @classmethod
    def at(cls, address: str) -> Self:
        """Return the sensor at a host name or an IP address, or at the whole URL of its JSON."""
        try:
            url = httpx.URL(address if "://" in address else f"http://{address}")
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) >= 2**16:
            raise InputError("--sensor is no host name, IP address or http(s) URL; check it")
        paths = _PATHS if url.path == "/" else (url.path,)
        return cls(tuple(url.copy_with(path=path) for path in paths))

    def pm25(self) -> float:
        """Return the present reading with EPA's correction, or raise `InputError`."""
        with httpx.Client(timeout=TIMEOUT_S, trust_env=False) as client:
            for url in self.urls:
                answer = _json_object(client, url)
                if "serialno" in answer:
                    return _airgradient(answer)
                if "SensorId" in answer:
                    return _purpleair(answer)
        raise InputError("it does not answer as an AirGradient or a PurpleAir does")


def _json_object(client: httpx.Client, url: httpx.URL) -> dict[str, Any]:
    """Return the JSON object at `url`, or an empty one if the answer is anything else."""
    body, deadline = bytearray(), time.monotonic() + TIMEOUT_S
    try:
        with client.stream("GET", url) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > _MAX_ANSWER_BYTES or time.monotonic() > deadline:
                    return {}
        answer = json.loads(body)
    except httpx.HTTPError:
        raise InputError("it cannot be reached") from None
    except (ValueError, RecursionError):
        return {}
    return answer if response.is_success and isinstance(answer, dict) else {}


def _airgradient(answer: dict[str, Any]) -> float:
    """Read an answer as docs/local-server.md in airgradienthq/arduino describes it."""
    # The I in a model's name stands for indoor.
    if "I" in str(answer.get("model", answer.get("fwMode"))).split("-"):
        raise InputError(_INDOORS)
    channels = answer.get("channels")
    each = [one for one in channels.values() if type(one) is dict] if type(channels) is dict else []
    raw = _mean_of_channels([x for one in each or [answer] for x in _valid(one, "pm25", "pm02")])
    # Its own correction also holds its owner's calibration, but earlier firmware gets it wrong.
    firmware = [int(part) for part in re.findall(r"\d{1,6}", str(answer.get("firmware")))]
    corrected = _valid(answer, "pm25", "pm02Compensated")
    if corrected and firmware >= _FIRST_SOUND_FIRMWARE:
        return corrected[0]
    return round(purpleair.corrected_atm(raw, _humidity_pct(answer, "rhum")).item(), 2)


def _purpleair(answer: dict[str, Any]) -> float:
    """Read an answer as PurpleAir's "Sensor JSON Documentation" has it for firmware 7.04."""
    if answer.get("place") == "inside":
        raise InputError(_INDOORS)
    raw = _mean_of_channels(_valid(answer, "pm25", "pm2_5_cf_1", "pm2_5_cf_1_b"))
    return round(purpleair.corrected_cf1(raw, _humidity_pct(answer, "current_humidity")).item(), 2)


def _mean_of_channels(values: list[float]) -> "pd.Series[float]":
    if not values:
        raise InputError("it reports no PM2.5")
    if (mean := purpleair.mean_of_channels(pd.DataFrame([values]))).hasnans:
        raise InputError("its two channels disagree, so one may need cleaning")
    return mean


def _humidity_pct(answer: dict[str, Any], name: str) -> "pd.Series[float]":
    if not (humidity_pct := _valid(answer, "humidity_pct", name)):
        raise InputError("it reports no humidity, which EPA's correction needs")
    return pd.Series(humidity_pct)


def _valid(answer: dict[str, Any], quantity: str, *names: str) -> list[float]:
    low, high = RANGES[quantity]
    values: list[Any] = [answer.get(name) for name in names]
    return [float(one) for one in values if type(one) in (int, float) and low <= one <= high]
