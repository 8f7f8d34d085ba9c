import csv
import io
import queue
import re
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
from playwright.sync_api import expect

from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.protocol.wire import Invitation
from visionair_model.storage.private_files import held
from visionair_server.dashboard.site import dashboard
from visionair_server.deployment.folder import LOCK_FILE, ServerFolder
from visionair_server.deployment.roster import Kind
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.settings import Settings

MARKUP = "<img src=x onerror=alert(1)> <b>&amp;"


def card(page, title):
    return page.locator("section.card", has=page.get_by_role("heading", name=title, exact=True))


def wait_for_curves(page, *lengths):
    """Until the first chart's first traces have so many points."""
    traces = "document.querySelector('.plot')?.data"
    check = f"lengths => lengths.every((length, at) => {traces}?.[at]?.y.length === length)"
    # Not `wait_for_function`, which needs the eval that the page forbids.
    deadline = time.monotonic() + 300
    while not page.evaluate(check, list(lengths)):
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_a_real_simulations_curve_grows_and_gains_its_baselines(board, visit, tmp_path):
    from visionair_sim.runs.plan import Simulation
    from visionair_sim.runs.simulate import simulate

    page = visit(board.base_url)
    expect(page.get_by_text("No runs yet")).to_be_visible()
    page.evaluate("pollMs = 1000")  # Most of this test is a wait for TensorFlow.
    go_on = queue.Queue()

    def hold(stage, done, total):
        if stage == "Federated rounds" and done in (2, 5):
            go_on.get()

    plan = Simulation(devices=3, rendered=2, rounds=8)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(simulate, plan, tmp_path / "runs/live", hold)
        try:
            page.get_by_role("link", name="live").click()
            wait_for_curves(page, 2)
            early = page.locator(".legend").first.locator("li").all_inner_texts()[1:]
            go_on.put(None)
            wait_for_curves(page, 5)
        finally:
            for _ in range(2):
                go_on.put(None)
    scores = running.result().scores
    wait_for_curves(page, 8)
    expect(page.locator(".badge", has_text="Finished")).to_be_visible()
    expect(page.locator(".badge", has_text="Synthetic")).to_be_visible()
    assert [line.rsplit(maxsplit=1)[0] for line in early] == ["Weather alone", "The mean"]
    assert page.locator(".legend").first.locator("li").all_inner_texts()[2:4] == early
    dashes = page.evaluate("document.querySelector('.plot').data.map((one) => one.line?.dash)")
    assert len(set(dashes)) == len(dashes)
    expect(page.get_by_text("is what the rounds add")).to_be_visible()
    rivals = ("weather alone", "the mean", "no rounds", "central training", "each device alone")
    for method in rivals:
        shown = page.locator(".legend li", has_text=method).inner_text()
        assert abs(float(shown.split()[-1]) - scores[method]["rmse"]) <= 0.05001
    expect(card(page, "Estimate against truth").locator(".point").first).to_be_visible()
    cells = page.locator(".confusion td").all_inner_texts()
    assert sum(int(cell) for cell in cells if cell != "·") == running.result().test_photos


def test_a_sweep_is_compared_in_one_click_and_can_be_narrowed(board, write_run, visit):
    for strategy, per_round, seed in product(("fedavg", "median"), (5, 20), (0, 1)):
        errors = (30, 20, 10 + seed + (strategy == "median") - per_round / 10)
        name = f"my sweep/{strategy}-{per_round}-{seed}"
        write_run(name, errors, strategy=strategy, per_round=per_round, seed=seed)
    page = visit(board.base_url)
    page.get_by_role("link", name="Compare all 8 runs in my sweep").click()
    wait_for_curves(page, 3, 3, 3, 3)
    expect(page.locator("tr.marked")).to_contain_text("8.50")
    page.get_by_role("combobox", name="Per round").select_option("5")
    expect(page.locator(".legend li")).to_have_text(["strategy fedavg", "strategy median"])
    expect(page.locator("tr.marked")).to_contain_text("10.00")
    expect(page.locator("h1")).to_have_text("Comparing 4 runs")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with download.value.path().open(newline="") as file:
        assert {row["run"].split("-")[1] for row in csv.DictReader(file)} == {"5"}


def test_every_ticked_run_is_shown_and_ranked_only_with_those_on_the_same_photos(
    board, write_run, visit
):
    for number in range(32):
        scenario, label = ("steady", 50) if number % 2 else ("season", 90)
        errors = (60, label / 5 + number)
        write_run(f"{scenario}-{number}", errors, world={"scenario": scenario}, label=label)
    page = visit(board.base_url)
    expect(page.get_by_role("checkbox")).to_have_count(32)
    page.get_by_role("checkbox").evaluate_all("boxes => boxes.forEach(box => box.click())")
    page.get_by_role("button", name="Compare 32 runs").click()

    tables = card(page, "Final scores").get_by_role("group")
    expect(tables.locator("tr.marked th")).to_have_text(["steady-1", "season-0"])
    for table, (scenario, first) in zip(tables.all(), (("steady", 1), ("season", 0)), strict=True):
        ranked = [f"{scenario}-{number}" for number in range(first, 32, 2)]
        assert table.locator("tbody th").all_inner_texts() == ranked


def test_a_run_on_real_photos_shows_its_own_settings_and_whole_words_on_a_phone(
    board, write_run, visit
):
    for strategy in ("fedavg", "fedadam"):
        name = f"milan/learning_rate=0.01,strategy={strategy}"
        write_run(name, data=["/photos/milan.csv"], strategy=strategy, epsilon=6)
    page = visit(f"{board.base_url}#/runs/folder/milan", width=360)
    name = card(page, "Final scores").locator("tbody a").first
    lines_of_each_word = """name => [...name.childNodes].filter(part => part.data).map(part => {
        const range = new Range();
        range.selectNode(part);
        return [part.data, range.getClientRects().length];
    })"""
    words = ["milan/", "learning_", "rate=0.01,", "strategy=fedadam"]
    assert name.evaluate(lines_of_each_word) == [[word, 1] for word in words]

    name.click()
    settings = card(page, "Settings")
    expect(settings.locator("div", has_text="Devices").last).to_have_text("Devices7")
    assert not {"City", "Rendered"} & set(settings.locator("dt").all_inner_texts())
    expect(page.locator(".tile", has_text="Privacy spent")).to_contain_text("ε 6.00 of 6")
    expect(page.get_by_text("Protocol: private rounds, ε = 6 for the run.")).to_be_visible()


def test_a_deployed_run_shows_the_most_that_a_device_spent(board, write_run, visit):
    with RunStore.open(write_run("deployed", world={"deployed": True}, per_round=100)) as store:
        store.keep_note("results", store.note("results") | {"epsilon_spent": 6.5})
    page = visit(f"{board.base_url}#/runs")
    page.get_by_role("link", name="deployed").click()
    expect(page.locator(".tile", has_text="Privacy spent")).to_contain_text("ε 6.50 of 8")
    per_round = card(page, "Settings").locator("div", has_text="Per round").last
    expect(per_round).to_have_text("Per round7")


def test_a_run_that_fails_says_why_and_offers_to_resume_only_if_that_can_help(
    board, album, visit, tmp_path
):
    from visionair_sim.runs.plan import Simulation
    from visionair_sim.runs.simulate import resume, simulate

    def break_down(stage, *_):
        if stage == "Federated rounds":
            raise MemoryError("out of memory")

    plan = Simulation.of({"data": [album], "rounds": 2, "dropout": 1, "late": 0})
    with pytest.raises(MemoryError):
        simulate(plan, tmp_path / "runs/hopeless", break_down)
    page = visit(board.base_url)
    page.get_by_role("link", name="hopeless").click()
    notice = page.locator(".notice")
    expect(notice).to_contain_text("This run failed: MemoryError('out of memory')")
    expect(notice).to_contain_text("simulate --resume")

    with pytest.raises(InputError):
        resume(tmp_path / "runs/hopeless", {})
    expect(notice).to_contain_text(
        re.compile(r"failed: no round changed the model \(\d+ × offline")
    )
    expect(notice).not_to_contain_text("--resume")
    expect(page.locator(".badge").first).to_have_text("Failed")


def test_two_runs_are_compared_by_keyboard_on_a_phone(board, write_run, visit):
    write_run(MARKUP, (30, 20, 12.5), strategy="fedadam")
    write_run("plain", (28, 22, 17), seed=1, label=60)
    page = visit(board.base_url, width=390, color_scheme="dark")
    page.get_by_role("checkbox").first.focus()
    for key in ("Space", "Tab", "Tab", "Space", "Shift+Tab", "Shift+Tab", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    wait_for_curves(page, 3, 3)

    expect(page.locator(".legend li")).to_have_text(["plain (synthetic)", f"{MARKUP} (synthetic)"])
    assert (
        page.evaluate("new Set(document.querySelector('.plot').data.map(t => t.line.dash)).size")
        == 2
    )
    expect(page.get_by_role("group", name="Test photos 2 of 2")).to_contain_text("12.5")
    expect(page.locator("tr.marked")).to_have_count(0)
    differing = card(page, "Settings that differ").locator("thead th")
    expect(differing).to_have_text(["Run", "Strategy", "Seed"])
    expect(page.get_by_text("scored on different photos")).to_be_visible()
    page.locator(".nsewdrag").hover(force=True)
    expect(page.locator(".hoverlayer")).to_contain_text("<img src=x")
    assert page.locator("main img").count() == 0
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with download.value.path().open(newline="") as file:
        assert [row["run"] for row in csv.DictReader(file)] == ["plain"] * 3 + [MARKUP] * 3


def test_an_operator_runs_a_federation_from_the_page(
    serve, server, add_rounds, validate, visit, tmp_path
):
    add_rounds(server.store, range(30, 18, -1), test_rmse=None)
    add_rounds(server.store, [19], held_back="40% worse", rejected={"NaN": 1}, test_rmse=None)
    page = visit(serve(dashboard, tmp_path, server.path).base_url, width=390)
    expect(page.get_by_text("The server is not running")).to_be_visible()
    expect(page.get_by_text("Round 13 was held back: 40% worse")).to_be_visible()
    expect(page.get_by_text("No errors are shown")).to_be_visible()
    validate(server)
    expect(page.get_by_text("of round 12, on the 30 photos of mine.csv")).to_be_visible()
    expect(card(page, "Estimate against truth").locator(".point")).to_have_count(30)
    expect(page.get_by_text("No errors are shown")).to_have_count(0)

    rounds = card(page, "Rounds")
    expect(rounds.locator("tbody tr").first).to_contain_text("1 NaN")
    rounds.get_by_role("button", name="Older").click()
    expect(rounds.locator("tbody th")).to_have_text(["3", "2", "1"])
    rounds.get_by_label("Only those with trouble").check()
    expect(rounds.locator("tbody th")).to_have_text(["13", "12", "10", "8", "6", "4", "2"])

    page.get_by_label("New device’s name").fill(MARKUP)
    page.keyboard.press("Enter")
    invitation = Invitation.parse(page.locator("dialog code").inner_text().split()[-1])
    page.keyboard.press("Escape")
    assert server.roster.enrol(invitation.token, b"key") == MARKUP
    expect(card(page, "Devices").locator("tbody tr")).to_contain_text([f"{MARKUP}Offline"])
    page.get_by_role("button", name=f"Revoke {MARKUP}").click()
    page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    expect(page.locator(".badge", has_text="Revoked")).to_be_visible()
    assert not server.roster.name_of(b"key")
    page.get_by_role("button", name=f"Remove {MARKUP}").click()
    expect(page.get_by_text("No devices yet")).to_be_visible()

    for round_number, choice in (10, "Cancel"), (11, "Roll back"):
        page.get_by_role("button", name=f"Roll back to round {round_number}").click()
        page.get_by_role("dialog").get_by_role("button", name=choice).click()
    expect(page.locator("tr.marked th")).to_contain_text("11")
    assert [rollback.to_round for rollback in server.store.rollbacks()] == [11]
    expect(page.locator(".tile", has_text="Held-out error")).to_contain_text("of round 11")

    # Two rollbacks in one place make one mark, and no labels that could overprint.
    server.roll_back(9)
    expect(page.locator("tr.marked th")).to_contain_text("9")
    curve = card(page, "Held-out error by round")
    curve.locator(".trace").last.locator(".point").hover(force=True, position={"x": 5, "y": 1})
    expect(curve.locator(".hoverlayer")).to_contain_text("Rolled back to round 11, then 9")


def test_the_federation_tab_says_what_is_amiss(
    serve, add_rounds, validate, visit, cleanup, monkeypatch, tmp_path
):
    settings = Settings(strategy="median")
    server = ServerFolder.create(tmp_path / "s", "localhost", 1, settings, Checkpoint.load())
    cleanup.enter_context(server)
    cleanup.enter_context(held(server.path / LOCK_FILE, ""))
    monkeypatch.setattr("visionair_server.deployment.folder.SILENT_AFTER_S", 3600)
    server.note_heartbeat()
    server.roster.enrol(server.roster.invite("roof", 1)[1], b"key")
    server.roster.note_presence({b"key": (False, Kind.ALWAYS_ON)})
    server.store.keep_note("newest_pm25_at", time.time() - 9 * 86_400)
    server.store.keep_note("activity", {"doing": "waiting", "next": time.time() + 100})
    table = validate(server, times=9)
    add_rounds(server.store, [None], shift=-0.02)
    first, now = (table.rmse(server.checkpoint(number)) for number in (0, 1))
    assert now > table.pm25.std()

    page = visit(f"{serve(dashboard, tmp_path, server.path).base_url}#/city")
    page.get_by_role("link", name="Federation").click()
    for text in ("reading is 9 days old", "join --allow-unmasked", "always answering the mean"):
        expect(page.get_by_text(text)).to_be_visible()
    gain = f"{abs(1 - now / first):.0%} {'better' if now < first else 'worse'}Against {first:.1f}"
    expect(page.locator(".tile", has_text="gain")).to_contain_text(gain)
    expect(page.locator(".tile", has_text="Next round")).to_contain_text(re.compile(r"\d:\d\d"))

    page.get_by_role("button", name="Roll back to the start").click()
    expect(page.get_by_role("dialog")).to_contain_text("A device keeps its present model if")
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert not server.store.rollbacks()


def test_failures_are_explained_and_the_api_docs_work_offline(launch, visit, write_run):
    process, link = launch("dashboard", write_run("only"))
    page, link = visit(link, provoked="Failed to load resource"), link.partition("?")[0]
    expect(page.get_by_role("link", name="only")).to_be_visible()
    page.goto(f"{link}docs")
    expect(page.get_by_text("/api/comparison.csv")).to_be_visible()
    assert page.complaints == []

    page.goto(f"{link}#/runs/gone")
    expect(page.get_by_text("There is no such run")).to_be_visible()
    page.get_by_role("link", name="Runs").click()
    expect(page.get_by_role("link", name="only")).to_be_visible()
    process.terminate()
    expect(page.get_by_text("Not up to date")).to_be_visible()
    expect(page.get_by_role("link", name="only")).to_be_visible()


def test_every_link_leads_somewhere_and_every_download_is_its_file(
    serve, server, write_run, add_rounds, validate, visit, tmp_path
):
    for seed in range(3):
        write_run(f"my sweep/{seed}", (30, 20 + seed), seed=seed)
    add_rounds(server.store, (20, 15))
    validate(server)
    board = serve(dashboard, tmp_path / "runs", server.path)
    page = visit(board.base_url)
    places, files = ["#/"], []
    to_click = {}  # each link's target, and a place that has the link
    card = page.locator("main .card").first

    def turn_page(act, *arguments):
        shown = card.element_handle()
        act(*arguments)
        shown.wait_for_element_state("hidden")
        expect(card).to_be_visible()

    expect(card).to_be_visible()
    while True:
        expect(page.locator("main [role=alert]")).to_have_count(0)
        for button in page.get_by_role("button", name="Download").all() * (places[-1] != "#/"):
            with page.expect_download() as download:
                button.click()
            files.append((download.value.suggested_filename, download.value.path().read_bytes()))
        links = page.locator("a:visible").evaluate_all(
            "all => all.map(a => a.getAttribute('href'))"
        )
        for target in sorted(set(links) - {*places, "/docs"}):
            to_click.pop(target, None)
            to_click[target] = places[-1]
        if not to_click:
            break
        target, source = to_click.popitem()
        if source != places[-1]:
            turn_page(page.goto, f"{board.base_url}{source}")
        turn_page(page.locator(f'a[href="{target}"]').first.click)
        expect(page).to_have_url(f"{board.base_url}{target}")
        places.append(target)
    page.locator('a[href="/docs"]').click()
    expect(page.get_by_text("/api/federation/removals")).to_be_visible()

    assert len(places) == 8  # the front, three tabs, three runs and their comparison
    tables = [list(csv.DictReader(io.StringIO(f.decode()))) for at, f in files if ".csv" in at]
    assert sorted(map(len, tables)) == [2, 2, 2, 2, 6]
    assert ["federation"] * 2 in [[row["run"] for row in table] for table in tables]
    models = [(name, Checkpoint.from_bytes(one)) for name, one in files if ".csv" not in name]
    assert len(models) == 3 + 3 * 2
    assert all(name == f"round-{one.provenance.round}.safetensors" for name, one in models)
