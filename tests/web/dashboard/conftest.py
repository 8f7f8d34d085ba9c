"""A module's tests share one port and one browser tab, so that Chromium compiles Plotly once."""

import re
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pytest
from fastapi.responses import HTMLResponse

from visionair_web.access import Access
from visionair_web.serving import serving

PATIENCE_S = 120
TOKEN = "the-token-of-every-served-page"
# A page waits one to five seconds between polls. A test may set either variable.
POLL_SOONER = """{
  Object.assign(window, { pollMs: 200, longestWaitMs: Infinity });
  const wait = setTimeout;
  const shortened = (ms) => (ms >= 1000 && ms <= 5000 ? pollMs : Math.min(ms, longestWaitMs));
  window.setTimeout = (call, ms = 0, ...rest) => wait(call, shortened(ms), ...rest);
}"""
BLANK = HTMLResponse(
    '<link rel="icon" href="data:,">', headers={"Cross-Origin-Opener-Policy": "same-origin"}
)


@pytest.fixture(autouse=True)
def _read_sooner(monkeypatch):
    for module in ("run_follower", "federation"):
        monkeypatch.setattr(f"visionair_server.dashboard.{module}.FRESH_S", 0.1)


@pytest.fixture(scope="module")
def port():
    """A real server that answers with whichever `site` was set last."""
    served = SimpleNamespace(site=None)

    async def current_site(scope, receive, send):
        if scope["type"] == "http":
            await (BLANK if scope["path"] == "/blank" else served.site)(scope, receive, send)

    with serving(current_site, Access()) as served.link:
        yield served


@pytest.fixture
def serve(port, cleanup):
    def start(make, *arguments):
        port.site = make(*arguments, Access(token=TOKEN))
        settings = {"timeout": PATIENCE_S, "trust_env": False, "verify": False}
        bearer = {"Authorization": f"Bearer {TOKEN}"}
        return cleanup.enter_context(httpx.Client(base_url=port.link, headers=bearer, **settings))

    return start


@pytest.fixture(scope="module")
def tab(browser):
    """Its clock is in another zone than any city's of the tests."""
    page = browser.new_page(locale="en-GB", timezone_id="America/Lima", reduced_motion="reduce")
    page.set_default_timeout(1000 * PATIENCE_S)
    page.add_init_script(f"{POLL_SOONER}; if (location.host) localStorage.token ??= '{TOKEN}'")

    def on_request(request):
        if urlsplit(request.url).netloc not in (page.own, ""):
            page.complaints.append(f"outside request: {request.url}")

    page.on("request", on_request)
    page.on("pageerror", lambda error: page.complaints.append(str(error)))
    page.on("console", lambda said: said.type == "error" and page.complaints.append(said.text))
    return page


@pytest.fixture
def visit(tab, port, cleanup):
    """Open a link. The page may ask no other server, and log only errors that match `provoked`."""

    def open_page(link, width=1440, color_scheme="light", provoked="^$"):
        tab.own, tab.complaints, tab.provoked = urlsplit(str(link)).netloc, [], provoked
        tab.set_viewport_size({"width": width, "height": 900})
        tab.emulate_media(color_scheme=color_scheme)
        tab.goto(str(link))
        return tab

    tab.own = None
    yield open_page
    if not tab.own:  # The test ended before it opened a page.
        return
    complaints = [one for one in tab.complaints if not re.search(tab.provoked, one)]
    fits = tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    tab.evaluate("localStorage.clear()")
    # Chromium keeps its compiled scripts only while the tab stays with one site.
    tab.goto(f"{port.link}blank" if tab.url.startswith(port.link) else "about:blank")
    assert (complaints, fits) == ([], True)
