from functools import partial

import pytest

# A page waits one to five seconds between its polls, and the dashboard half a second between reads.
_POLL_SOONER = """{
  const wait = setTimeout;
  window.setTimeout = (call, ms, ...rest) => wait(call, ms >= 1e3 && ms <= 5e3 ? 200 : ms, ...rest);
}"""


@pytest.fixture(autouse=True)
def _read_sooner(monkeypatch):
    for module in ("run_follower", "federation"):
        monkeypatch.setattr(f"visionair_server.dashboard.{module}.FRESH_S", 0.1)


@pytest.fixture
def visit(visit):
    """With `init_script=""`, a page polls at its own pace."""
    return partial(visit, init_script=_POLL_SOONER)
