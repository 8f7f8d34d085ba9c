"""Good, weak, blind and saturated views, with an answer and in History."""

import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from visionair_client.device import Device
from visionair_client.estimating.predictor import Predictor
from visionair_data.photos.source import Source
from visionair_model.estimator.scale import MAX_PM25
from visionair_model.model.spec import CURRENT


@pytest.fixture
def view(shots, monkeypatch):
    """Keeps five photos of a view with this detection limit."""

    def keep(limit_pm25):
        def predict(self, rows, *arguments, real=Predictor.predict):
            limits, never = np.full(len(rows), limit_pm25), np.zeros(len(rows), bool)
            found = real(self, rows, *arguments)
            return replace(found, detection_limit_pm25=limits, saturated=never)

        monkeypatch.setattr(Predictor, "predict", predict)
        with Device() as device:
            device.add([Source(shot.jpeg, "kept.jpg", shot.conditions) for shot in shots[1:6]])

    return keep


@pytest.mark.parametrize(("limit_pm25", "grade"), [(5, "good"), (80, "weak")])
def test_an_answer_and_the_history_say_how_good_the_view_is(
    device, visit, upload, shots, view, limit_pm25, grade
):
    view(limit_pm25)
    page = visit(device.base_url, width=390)
    upload(page, shots[0].jpeg)
    expect(page.locator(".verdict")).to_contain_text(f"This view is {grade}")
    page.get_by_role("link", name="History").click()
    expect(page.locator(".badge").first).to_have_text(f"{grade.capitalize()} view")
    expect(page.locator("main")).to_contain_text(f"This view is {grade}")


def test_a_blind_view_gets_no_estimate_now_or_later(device, visit, upload, shots, view):
    view(400)
    page = visit(device.base_url, width=390)
    upload(page, shots[0].jpeg)
    for words in ("Blind view", "no sign that the air is clean", "Aim at dark hills"):
        expect(page.locator(".refusal")).to_contain_text(words)

    (history,) = device.get("/api/views").json()
    assert {(p["pm25"], p["low"], p["verdict"]) for p in history["photos"]} == {(None,) * 3}
    page.get_by_role("link", name="History").click()
    expect(page.locator(".gallery b")).to_have_text(["No estimate"] * 5)
    expect(page.locator(".notice.bad")).to_contain_text("Aim at dark hills")
    expect(page.locator(".plot")).to_have_count(0)
    page.get_by_alt_text("kept.jpg").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("No estimate. Nothing in view")


@pytest.mark.parametrize("hidden", [False, True])
def test_a_saturated_view_reads_at_least_and_its_chart_keeps_its_scale(
    device, visit, upload, shots, view, fix_interval, fix_hidden, hidden
):
    view(5)
    fix_interval(120, 300, MAX_PM25)
    fix_hidden(hidden)
    page = visit(device.base_url, width=390)
    upload(page, shots[0].jpeg)
    expect(page.locator(".verdict")).to_contain_text("PM2.5 at least 120 µg/m³")
    expect(page.locator(".verdict")).not_to_contain_text(re.compile("300|2,?000"))
    expect(page.locator(".reach.open")).to_be_visible()
    expect(page.locator(".causes")).not_to_contain_text(re.compile(r"\d"))

    page.get_by_role("link", name="History").click()
    expect(page.locator(".gallery b")).to_have_text(["At least 120 µg/m³"] * 5)
    expect(page.locator(".legend")).to_contain_text("At least")
    expect(page.locator(".plot .point")).to_have_count(5)
    assert 120 < page.evaluate("document.querySelector('.plot').layout.yaxis.range[1]") < 300


def test_every_input_is_put_down_to_a_fitting_cause(device, visit):
    causes = visit(device.base_url).evaluate(
        """async ([module, names]) => {
          const { causeOf } = await import(module);
          return names.map(causeOf);
        }""",
        ["/static/tabs0/answer.js", CURRENT.inputs.names],
    )
    reach, haze, sky = "How far the view reaches", "Haze in the photo", "The sky"
    fitting = {
        "scene": {haze, sky, reach},
        "sky": {sky},
        "clouds": {sky},
        "view": {"Haze, against its usual look", reach},
        "usual": {"This view’s usual look"},
        "time": {"Time of day"},
        "weather": {"Weather"},
        "past": {"A recent station reading"},
    }
    for item, cause in zip(CURRENT.inputs, causes, strict=True):
        assert cause in fitting[item.block] or item.name == "distant_veil", item.name
