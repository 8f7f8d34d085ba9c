"""PM2.5 from an AirGradient or a PurpleAir sensor, through the JSON that it serves at home."""

import json
import re
import time
from dataclasses import dataclass, field
from typing import Any, Self

import httpx
import pandas as pd

from visionair_data.readings.providers.purpleair import corrected_atm, corrected_cf1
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
    """Tried in turn."""

    @classmethod
    def at(cls, address: str) -> Self:
        """`address` is a host name or an IP address, or the whole URL of the JSON."""
        try:
            url = httpx.URL(address if "://" in address else f"http://{address}")
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) >= 2**16:
            raise InputError("--sensor is no host name, IP address or http(s) URL; check it")
        paths = _PATHS if url.path == "/" else (url.path,)
        return cls(tuple(url.copy_with(path=path) for path in paths))

    def pm25(self) -> float:
        """The present reading, with EPA's correction, or `InputError` with the cause."""
        with httpx.Client(timeout=TIMEOUT_S, trust_env=False) as client:
            for url in self.urls:
                answer = _json_object(client, url)
                if "serialno" in answer:
                    return _airgradient(answer)
                if "SensorId" in answer:
                    return _purpleair(answer)
        raise InputError("it does not answer as an AirGradient or a PurpleAir does")


def _json_object(client: httpx.Client, url: httpx.URL) -> dict[str, Any]:
    """Empty if the answer is anything else."""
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
    """docs/local-server.md in airgradienthq/arduino. The I in a model's name stands for indoor."""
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
    return round(float(corrected_atm(raw, _humidity_pct(answer, "rhum")).iloc[0]), 2)


def _purpleair(answer: dict[str, Any]) -> float:
    """PurpleAir's "Sensor JSON Documentation", for firmware 7.04."""
    if answer.get("place") == "inside":
        raise InputError(_INDOORS)
    raw = _mean_of_channels(_valid(answer, "pm25", "pm2_5_cf_1", "pm2_5_cf_1_b"))
    return round(float(corrected_cf1(raw, _humidity_pct(answer, "current_humidity")).iloc[0]), 2)


def _mean_of_channels(values: list[float]) -> "pd.Series[float]":
    if not values:
        raise InputError("it reports no PM2.5")
    mean, gap = sum(values) / len(values), max(values) - min(values)
    if gap > max(5, 0.61 * mean):  # EPA's rule, as for PurpleAir's downloads
        raise InputError("its two channels disagree, so one may need cleaning")
    return pd.Series([mean])


def _humidity_pct(answer: dict[str, Any], name: str) -> "pd.Series[float]":
    if not (humidity_pct := _valid(answer, "humidity_pct", name)):
        raise InputError("it reports no humidity, which EPA's correction needs")
    return pd.Series(humidity_pct)


def _valid(answer: dict[str, Any], quantity: str, *names: str) -> list[float]:
    low, high = RANGES[quantity]
    values: list[Any] = [answer.get(name) for name in names]
    return [float(one) for one in values if type(one) in (int, float) and low <= one <= high]
