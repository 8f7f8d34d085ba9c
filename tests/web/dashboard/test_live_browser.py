"""The dashboard beside real processes: a server, devices on another network, and Ray."""

import importlib.util
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from visionair_server.dashboard.site import dashboard
from visionair_server.deployment.folder import ServerFolder

VISIONAIR = [sys.executable, "-m", "visionair"]
NEW_NETWORK = ["unshare", "--net", "--map-root-user"]
SERVER_ADDRESS = "192.0.2.1"

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX process groups")


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture
def start(cleanup):
    """Start a process that ends with the test, as do its children."""

    def end(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    def run(*command, **options):
        process = subprocess.Popen(
            [*map(str, command)], encoding="utf-8", process_group=0, **options
        )
        cleanup.enter_context(process)
        cleanup.callback(end, process)
        return process

    return run


@pytest.fixture
def new_network(start):
    """Make a network namespace with loopback alone. Gives its process, and a prefix to enter it."""
    probe = [*NEW_NETWORK, "ip", "link", "add", "type", "veth"]
    if not all(map(shutil.which, ("unshare", "nsenter"))) or subprocess.run(probe).returncode:
        lacking("network namespaces, from unshare, nsenter and ip")

    def make(*unshare):
        script = "ip link set lo up && echo made && exec cat"
        holder = start(*unshare, "sh", "-c", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert holder.stdout.readline() == "made\n"
        return holder.pid, ["nsenter", f"-t{holder.pid}", "-U", "-n", "--preserve-credentials"]

    return make


@pytest.fixture
def two_networks(new_network):
    """The server's and the devices', with one cable between them and none to anywhere else."""
    _, at_server = new_network(*NEW_NETWORK)
    far_pid, at_devices = new_network(*at_server, "unshare", "--net")
    for inside, commands in (
        (at_server, [f"link add name cable type veth peer name cable netns {far_pid}"]),
        (at_server, [f"address add {SERVER_ADDRESS}/24 dev cable", "link set cable up"]),
        (at_devices, ["address add 192.0.2.2/24 dev cable", "link set cable up"]),
    ):
        for command in commands:
            subprocess.run([*inside, "ip", *command.split()], check=True)
    return at_server, at_devices


def tile(page, title):
    return page.locator(".tile", has_text=title)


def test_devices_on_another_network_join_and_spend_the_privacy_budget(
    two_networks, start, command, serve, visit, tmp_path
):
    at_server, at_devices = two_networks
    init = f"server init --dir net --host {SERVER_ADDRESS} --per-round 3 --epsilon 40 --rounds 2"
    command(*init.split())
    run = f"server run --dir net --bind {SERVER_ADDRESS} --every 1s --deadline 4s"
    server = start(*at_server, *VISIONAIR, *run.split(), cwd=tmp_path)
    page = visit(serve(dashboard, tmp_path / "runs", tmp_path / "net").base_url)
    page.evaluate("pollMs = 500")

    def join(name):
        page.get_by_label("New device’s name").fill(name)
        page.get_by_role("button", name="Invite").click()
        _, *arguments = page.locator("dialog code").inner_text().split()
        page.get_by_role("button", name="Close").click()
        home = os.environ | {"VISIONAIR_HOME": str(tmp_path / name)}
        return start(*at_devices, *VISIONAIR, *arguments, env=home)

    expect(page.get_by_text("0 of 3 are ready")).to_be_visible()
    frozen, _ = join("roof"), join("school")
    expect(page.get_by_text("2 of 3 are ready")).to_be_visible()
    expect(page.get_by_role("row", name="roof")).to_contain_text("Ready")
    frozen.send_signal(signal.SIGSTOP)
    join("harbour")
    expect(tile(page, "Devices online")).to_contain_text("3 ready")
    expect(page.get_by_text("2 of 3 are ready")).to_have_count(0, timeout=5000)

    rounds = page.get_by_role("group", name="Rounds").locator("tbody tr")
    expect(rounds.last).to_contain_text(re.compile("Held back.*2 of 3"))
    frozen.send_signal(signal.SIGCONT)
    expect(page.get_by_text("the privacy budget is spent")).to_be_visible()
    expect(tile(page, "Privacy spent")).to_contain_text("ε 40.00 of 40")
    expect(rounds.first).to_contain_text(re.compile(r"Published3 of 3.*40\.00"))
    expect(page.get_by_text("No errors are shown")).to_be_visible()

    server.kill()
    expect(page.locator(".notice.bad code")).to_have_text(f"cd {tmp_path} && visionair {run}")
    expect(page.get_by_role("row", name="roof")).to_contain_text("Offline")


_ASK_FROM_AFAR = """
import json, ssl, sys, httpx
link, route, authority = sys.argv[1:]
address, token = link.split("?token=")
bearer = {"Authorization": f"Bearer {token}"}
client = httpx.Client(verify=ssl.create_default_context(cafile=authority), trust_env=False)

def status(url, **headers):
    try:
        return client.get(url, headers=headers).status_code
    except httpx.TransportError:
        return None

print(json.dumps({
    "the link": status(link),
    "health": status(address + "health"),
    "with the token": status(address + route, **bearer),
    "without": status(address + route),
    "by another name": status(address + route, Host="other.test", **bearer),
    "from another page": status(address + route, Origin="https://other.test", **bearer),
    "without TLS": status(address.replace("https", "http") + route, **bearer),
}))
"""


@pytest.mark.parametrize(("command", "route"), [("app", "api/views"), ("dashboard", "metrics")])
def test_a_page_on_a_network_needs_its_token_and_tls(
    two_networks, start, private_home, tmp_path, command, route
):
    at_server, at_devices = two_networks
    arguments = *VISIONAIR, command, "--host", SERVER_ADDRESS
    link = start(*at_server, *arguments, cwd=tmp_path, stdout=subprocess.PIPE).stdout.readline()
    assert link.startswith(f"https://{SERVER_ADDRESS}:")
    authority = private_home / "certificates" / SERVER_ADDRESS / "authority.crt"
    ask = [*at_devices, sys.executable, "-c", _ASK_FROM_AFAR, link.strip(), route, authority]
    assert json.loads(subprocess.check_output(ask)) == {
        "the link": 200,
        "health": 200,
        "with the token": 200,
        "without": 401,
        "by another name": 403,
        "from another page": 403,
        "without TLS": None,
    }


def test_a_servers_own_page_stops_saying_running_while_it_is_frozen(
    command, board, start, visit, tmp_path
):
    """Its dashboard's port is taken too, so it has to find another."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command("server", "init", "--port", port)
    options = "--every", "1h", "--dashboard-port", board.base_url.port
    server = start(*VISIONAIR, "server", "run", *options, cwd=tmp_path, stderr=subprocess.PIPE)
    link = next(line for line in server.stderr if "Dashboard: " in line).split()[-1]
    assert link.startswith("http://127.0.0.1:")
    page, path = visit(link, provoked="Failed to load resource"), tmp_path / "visionair-server"
    expect(page.locator(".badge").first).to_have_text("Running")
    page.evaluate("longestWaitMs = 2000")  # It would wait ten seconds for an answer.
    with ServerFolder(path) as folder:
        folder.roster.enrol(folder.roster.invite("roof", 1)[1], b"key")
    expect(page.get_by_role("row", name="roof")).to_contain_text("Offline")

    server.send_signal(signal.SIGSTOP)

    expect(page.locator(".badge").first).to_have_text("Not answering")
    expect(page.get_by_role("row", name="roof")).to_contain_text("Unknown")
    expect(page.locator(".notice.bad code")).to_contain_text("server run --every 1h")
    server.send_signal(signal.SIGCONT)
    expect(page.locator(".badge").first).to_have_text("Running")


def test_a_private_run_on_ray_is_followed_to_its_end(new_network, start, board, visit, tmp_path):
    if not importlib.util.find_spec("ray"):
        lacking("the ray extra")
    _, isolated = new_network(*NEW_NETWORK)
    options = "--engine ray --devices 6 --rendered 2 --epsilon 8 --rounds 4 --dropout 0 --late 0"
    command = [*VISIONAIR, "simulate", *options.split(), "--no-rivals", "--out", "runs/on-ray"]
    page = visit(board.base_url)
    page.evaluate("pollMs = 1000")  # Most of this test is a wait for Ray.
    running = start(*isolated, *command, cwd=tmp_path)

    page.get_by_role("link", name="on-ray").click()
    stage = page.locator(".badge").first
    expect(stage).to_have_text("Preparing")
    assert running.wait(timeout=600) == 0

    expect(stage).to_have_text("Finished")
    expect(tile(page, "Privacy spent")).to_contain_text("ε 8.00 of 8")
    spent = page.get_by_role("group", name="Rounds").locator("tbody td:nth-of-type(6)")
    newest_first = list(map(float, spent.all_inner_texts()))
    assert newest_first == sorted(set(newest_first), reverse=True)
    assert (len(newest_first), newest_first[0]) == (4, 8)
