"""Asking a JSON service politely: cached, paced, and bounded in time and size."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import httpx

from visionair_data.live.cache import Cache
from visionair_data.live.http_client import Client
from visionair_model.errors import InputError

Parsed = TypeVar("Parsed")
OnRequest = Callable[[Mapping[str, object]], None]
"""Told the query just before each attempt to send it, and never when the cache answers."""

TIMEOUT_S = 15.0
MAX_ANSWER_S = 60.0
MAX_ANSWER_BYTES = 20_000_000
MAX_WAIT_S = 65.0
RETRY_PAUSES_S = (0.5, 2.0)
ROUNDING_KM = 7.9
"""The most that `rounded` moves a point. The actual distance would give the point away."""
_UNEXPECTED = (InputError, ValueError, KeyError, TypeError, AttributeError, RecursionError)


def rounded(degrees: float) -> float:
    """Return a coordinate as a service may see it: to 0.1°, about 11 km."""
    return round(degrees, 1) + 0.0  # The sum turns -0.0 into 0.0.


@dataclass
class RateLimit:
    """A service's rate limits and what this process has used of them."""

    requests_by_window_s: Mapping[int, int]
    _sent: list[float] = field(default_factory=list)
    _resume_at: float = 0.0

    def wait_s(self) -> float:
        free_at = [
            self._sent[-count] + window_s
            for window_s, count in self.requests_by_window_s.items()
            if len(self._sent) >= count
        ]
        return max(0, max([self._resume_at, *free_at]) - time.monotonic())

    def spend(self) -> None:
        self._sent.append(time.monotonic())
        del self._sent[: -max(self.requests_by_window_s.values())]

    def pause(self, seconds: float) -> None:
        self._resume_at = time.monotonic() + seconds


@dataclass
class JsonClient:
    """One conversation. After the service has failed, only the cache answers."""

    _name: str
    _rate_limit: RateLimit
    _client: httpx.Client
    _key: str = field(repr=False)
    _on_request: OnRequest | None
    _outage: str = ""
    _is_refused: bool = False

    def get(
        self, url: str, query: Mapping[str, object], cache: Cache, parse: Callable[[Any], Parsed]
    ) -> Parsed:
        """Return the answer as `parse` reads it. An unreadable one is refused, and not kept."""
        url = f"{url}?{httpx.QueryParams({name: str(value) for name, value in query.items()})}"
        if cached := cache.get(url):
            with suppress(*_UNEXPECTED):
                return parse(json.loads(cached))
        body = self._fetch(url, query)
        try:
            parsed = parse(json.loads(body))
        except _UNEXPECTED:
            raise self._failure("its answer is not in the documented form; try later") from None
        if not (self._key and self._key.encode() in body):
            cache.put(url, body)
        return parsed

    def carry_on(self) -> None:
        """Go on asking after a failure, unless it cannot have been one resource's own."""
        if not self._is_refused:
            self._outage = ""

    def _fetch(self, url: str, query: Mapping[str, object]) -> bytes:
        if self._outage:
            raise self._failure(self._outage)
        for pause_s in (0, *RETRY_PAUSES_S):
            time.sleep(pause_s)
            response, body = self._request(url, query)
            status = response.status_code
            if (asked_s := _pause_asked_s(response)) is not None:
                self._rate_limit.pause(asked_s)
            if status == 200:
                return body
            if status < 500 and status != 408 and (status != 429 or asked_s is None):
                break
        if status == 429:
            raise self._refusal("its rate limit is used up; try later")
        if status in (401, 403) and self._key:
            raise self._refusal(f"it refused the API key (HTTP {status}); check the key")
        if status in (400, 422):  # Other requests may still be answered.
            raise InputError(f"{self._name}: it refused a request ({self._reason(status, body)})")
        raise self._failure(f"it answered HTTP {status}; try later")

    def _request(self, url: str, query: Mapping[str, object]) -> tuple[httpx.Response, bytes]:
        if (wait_s := self._rate_limit.wait_s()) > MAX_WAIT_S:
            raise self._refusal(f"its rate limit is used up; try in {wait_s / 60:.0f} minutes")
        time.sleep(wait_s)
        self._rate_limit.spend()
        if self._on_request:
            self._on_request(query)
        deadline = time.monotonic() + MAX_ANSWER_S
        body = bytearray()
        try:
            with self._client.stream("GET", url) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_ANSWER_BYTES:
                        megabytes = MAX_ANSWER_BYTES // 10**6
                        raise self._failure(f"its answer is larger than {megabytes} MB; try later")
                    if time.monotonic() > deadline:
                        raise self._failure("its answer is too slow; try later")
        except httpx.TimeoutException:
            raise self._failure(f"no answer within {TIMEOUT_S:g} s; try later") from None
        except (httpx.HTTPError, httpx.InvalidURL):
            raise self._refusal("it cannot be reached; check the connection") from None
        return response, bytes(body)

    def _reason(self, status: int, body: bytes) -> str:
        """Return the service's own words, unless they could repeat a key."""
        with suppress(*_UNEXPECTED):
            if not self._key:
                words = " ".join(json.loads(body)["reason"].split())
                return "".join(filter(str.isprintable, words))[:200]
        return f"HTTP {status}"

    def _refusal(self, cause: str) -> InputError:
        """Return a failure that every further request would meet too."""
        self._is_refused = True
        return self._failure(cause)

    def _failure(self, cause: str) -> InputError:
        self._outage = cause
        return InputError(f"{self._name}: {cause}")


@contextmanager
def connect(
    name: str, rate_limit: RateLimit, api_key: str = "", on_request: OnRequest | None = None
) -> Iterator[JsonClient]:
    for cache in Cache:
        cache.sweep()
    headers = {"User-Agent": "VisionAir"} | ({"X-API-Key": api_key} if api_key else {})
    # A redirect would carry the key to whichever host it names.
    with Client(headers=headers, timeout=TIMEOUT_S, follow_redirects=False) as client:
        yield JsonClient(name, rate_limit, client, api_key, on_request)


def _pause_asked_s(response: httpx.Response) -> int | None:
    headers = response.headers
    if response.status_code in (429, 503) or headers.get("x-ratelimit-remaining") == "0":
        seconds = headers.get("retry-after") or headers.get("x-ratelimit-reset", "")
        if seconds.isdecimal():
            return min(int(seconds[:12]), 86_400)
    return None
