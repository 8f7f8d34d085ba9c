import base64
import hashlib
import os
import re
import runpy
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from visionair_phone.packages import cache_folder
from visionair_server.deployment.certificates import CERTIFICATE_FILE, create_certificates

PATIENCE_MS = 120_000
GUIDE = Path(__file__).parents[2] / "docs/guides/phones.md"
_END_TO_END = runpy.run_path(str(Path(__file__).parents[1] / "end_to_end/conftest.py"))
launch, network, milan = (_END_TO_END[name] for name in ("launch", "network", "milan"))
_ASK = """async ([path, { content, ...options }]) => {
    const { api } = await import(new URL("static/web/api.js", location));
    const bytes = content && Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0));
    return api(path, { ...options, body: bytes && new Blob([bytes], { type: "image/jpeg" }) });
}"""


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


@pytest.fixture(scope="session")
def program():
    return lambda name: shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or lacking(name)


@pytest.fixture(scope="session")
def built(visionair, tmp_path_factory):
    """The app's folder. Tests fetch nothing, so its libraries must be in the cache."""
    if given := os.environ.get("VISIONAIR_TEST_APP"):
        return Path(given)
    if not cache_folder().exists():
        lacking("the phone app's libraries have not been fetched; run `visionair phone` once")
    visionair("phone", "--out", folder := tmp_path_factory.mktemp("app"))
    return folder


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """For 127.0.0.1. The browser trusts their key."""
    create_certificates(folder := tmp_path_factory.mktemp("certificates"), "127.0.0.1")
    return folder


@pytest.fixture(scope="module")
def compiler_flags():
    """Optimising WebAssembly doubles the cost of a start, and pays only after a dozen photos."""
    return ["--js-flags=--no-wasm-tier-up --no-wasm-dynamic-tiering"]


@pytest.fixture(scope="module")
def browser(program, certificates, chromium_flags, compiler_flags):
    from playwright.sync_api import expect, sync_playwright

    key = x509.load_pem_x509_certificate((certificates / CERTIFICATE_FILE).read_bytes())
    der = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    pin = base64.b64encode(hashlib.sha256(der).digest()).decode()
    flags = [*chromium_flags, f"--ignore-certificate-errors-spki-list={pin}", *compiler_flags]
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=program("chromium"), args=[*flags, "--use-fake-device-for-media-stream"]
        )
        yield chromium
        chromium.close()


class Host(ThreadingHTTPServer):
    """A plain web host, with the app in the folder /air/."""

    class Files(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            self.server.asked.append(self.path)

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), partial(self.Files, directory=root))
        self.folder, self.asked = root / "air", []
        self.url = f"http://127.0.0.1:{self.server_port}/air/"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


@pytest.fixture
def host(built, tmp_path):
    shutil.copytree(built, tmp_path / "www/air")
    yield (host := Host(tmp_path / "www"))
    host.stop()


class Phone:
    """A browser's profile, which outlasts its tabs."""

    def __init__(self, browser, url, **options):
        self.url, self.faults, self.hosts = url, [], set()
        self.profile = browser.new_context(
            viewport={"width": 390, "height": 844},
            has_touch=True,
            is_mobile=True,
            permissions=["camera"],
            reduced_motion="reduce",  # A spinner costs as much as the work that it waits for.
            **options,
        )
        self.profile.set_default_timeout(PATIENCE_MS)
        self.profile.on("request", lambda asked: self.hosts.add(urlsplit(asked.url).netloc))

    def tab(self, link=None):
        page = self.profile.new_page()
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", lambda said: "Traceback" in said.text and self.faults.append(said.text))
        page.goto(link or self.url)
        return page

    def install(self):
        """Download the app, without waiting for it to start."""
        with self.tab() as page:
            page.get_by_text("Starting…").or_(page.locator("main h1")).wait_for()

    def open(self, link=None):
        self.page = self.tab(link)
        self.page.wait_for_selector("main h1, main [role=alert]")
        assert self.page.locator("main h1").count(), (self.page.inner_text("main"), self.faults)
        return self.page

    def ask(self, path, method="GET", content=b"", json=None, **query):
        options = {"method": method, "query": query, "content": base64.b64encode(content).decode()}
        options = {name: value for name, value in (options | {"json": json}).items() if value}
        return self.page.evaluate(_ASK, [path, options])

    def about(self, path, source, **more):
        """Ask about a photo, with what is known of it."""
        known = {
            name: str(value) for name, value in vars(source.conditions).items() if value is not None
        }
        return self.ask(path, "POST", source.photo.read_bytes(), name=source.name, **known | more)

    def choose(self, content, name="photo.jpg"):
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_role("button", name="Choose a photo").click()
        chooser.value.set_files({"name": name, "mimeType": "", "buffer": content})
        self.page.get_by_text(name, exact=True).or_(self.page.locator(".refusal")).first.wait_for()


@pytest.fixture
def new_phone(browser, host):
    phones = []
    with ExitStack() as stack:

        def make(**options):
            phones.append(phone := Phone(browser, host.url, **options))
            stack.callback(phone.profile.close)
            return phone

        yield make
    assert [fault for phone in phones for fault in phone.faults] == []


@pytest.fixture(scope="session")
def shots():
    """Rendered photos of one view."""
    from visionair_sim.world.city import City

    return [shot.jpeg for shot in City(0).shots(1) if shot.view == 0]


def record(listener, port, recording):
    """Passes connections on to `port`, and keeps all that was sent to it."""

    def carry(source, target, kept):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                kept.extend(data)
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)

    with suppress(OSError):
        while True:
            near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for job in ((near, far, recording), (far, near, bytearray())):
                threading.Thread(target=carry, args=job, daemon=True).start()


@pytest.fixture
def serve_phones(network, host, certificates, program, tmp_path):
    """Starts a server with these options, behind nginx as the guide sets it up."""
    recording, stack = bytearray(), ExitStack()

    def serve(*options):
        public, inner = _END_TO_END["free_port"](), _END_TO_END["free_port"]()
        network.create()
        network.serve(
            *("--every", "1h", "--phone-port", inner, *options),
            *("--app-url", host.url, "--public-url", f"https://127.0.0.1:{public}"),
        )
        tap = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=record, args=(tap, inner, recording), daemon=True).start()
        site = re.search(r"```nginx\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)[1]
        for theirs, ours in {
            "443": f"127.0.0.1:{public}",
            "8444": tap.getsockname()[1],
            "/var/lib/nginx/visionair": tmp_path / "cached",
            "/etc/letsencrypt/live/air.example.org/fullchain.pem": certificates / "server.crt",
            "/etc/letsencrypt/live/air.example.org/privkey.pem": certificates / "server.key",
        }.items():
            site = re.sub(rf"(?<=[ :]){theirs}\b", str(ours), site)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        scratch = "".join(f"{kind}_temp_path {tmp_path};" for kind in kinds)
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} "
            f"http {{ access_log off; {scratch} {site} }}"
        )
        command = [program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf"]
        stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        network.until((tmp_path / "pid").exists)
        trusted = ssl.create_default_context(cafile=certificates / "authority.crt")
        anyone = httpx.Client(base_url=f"https://127.0.0.1:{public}", verify=trusted, timeout=60)
        return SimpleNamespace(recording=recording, anyone=stack.enter_context(anyone))

    with stack:
        yield serve


@pytest.fixture
def invite(network, command):
    """Returns the link of an invitation for so many phones."""
    words = "server", "invite", "volunteers", "--dir", network.path, "--phones"
    return lambda phones: command(*words, phones).stdout.strip()
