import io
import json

import pandas as pd
import pytest
from ai_edge_litert.interpreter import Interpreter

from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.spec import CURRENT


def test_train_estimate_export(command, visionair, album, tmp_path):
    model = tmp_path / "first.safetensors"
    trained = command("train", album, "--out", model)
    assert [line for line in trained.stderr.splitlines() if not line.endswith("...")] == []
    assert Checkpoint.load(model).provenance.real_data[0].startswith(f"{album.parent.name}/")
    before = model.read_bytes()
    assert "already exists" in command("train", album, "--out", model, status=1).stderr
    assert model.read_bytes() == before

    assert "PM2.5" in command("estimate", album.with_name("0-00.jpg"), "--model", model).stdout
    # In a process of its own, where TensorFlow must load and convert without a word.
    exported = visionair("export", "--format", "tflite", "--model", model, cwd=tmp_path)
    assert (exported.stderr, len(exported.stdout.splitlines())) == ("", 1)
    [inputs] = Interpreter(str(tmp_path / "visionair.tflite")).get_input_details()
    assert inputs["shape"][1] == len(CURRENT.inputs.names)


def test_features_has_a_row_for_every_row(command, album, tmp_path):
    rows = pd.read_csv(album)
    rows["photo"] = [album.with_name(name) for name in rows["photo"][:-1]] + ["=gone.jpg"]
    rows.to_csv(tmp_path / "m.csv", index=False)
    table = pd.read_csv(io.StringIO(command("dataset", "features", tmp_path / "m.csv").stdout))
    assert list(table.columns[-len(CURRENT.inputs.names) :]) == list(CURRENT.inputs.names)
    assert table["pm25"].equals(rows["pm25"])
    assert "no such file" in table["refused"].iloc[-1]
    assert not table["photo"].iloc[-1].startswith("=")
    kept = table["refused"].isna()
    assert table["temperature_c"][kept].equals(rows["temperature_c"][kept])
    assert table["far_haze"].notna().equals(table["view"].notna())
    assert table["view"].notna().mean() > 0.6


def test_evaluate_takes_the_privacy_options_of_simulate(command, album, tmp_path, undrawn):
    options = ("--folds", 2, "--rounds", 1, "--no-rivals", "--epsilon", 8, "--out", tmp_path / "a")
    assert "ε = 8 for the run" in command("evaluate", album, *options).stdout


def test_evaluate_scores_every_rival(command, album, tmp_path):
    arguments = ("--folds", 2, "--rounds", 20, "--out", tmp_path / "report")
    results = json.loads(command("evaluate", album, "--json", *arguments).stdout)
    assert len(results["methods"]) == 9
    assert "no rounds" in results["methods"]
    ours = results["methods"]["federated"]
    assert ours["bootstrap_95"]["rmse"][0] < ours["rmse"] < results["methods"]["the mean"]["rmse"]
    assert (
        sum(map(sum, results["confusion"]["counts"]))
        == results["photos"]
        == len(pd.read_csv(album))
    )
    assert (
        sum(band["photos"] for band in results["by_past_distance"])
        == pd.read_csv(album)["past_km"].count()
    )
    assert results["against_weather_alone"]["rmse_difference"] == pytest.approx(
        ours["rmse"] - results["methods"]["weather alone"]["rmse"]
    )
    assert results["weather_share"] > 0.5
    episodes = pd.read_csv(album).query("pm25 > 25")
    assert {found["episode_photos"] for found in results["methods"].values()} == {len(episodes)}
    for site, found in results["sites"].items():
        assert found["episode_photos"] == (episodes["site"] == site).sum()
    assert len(list((tmp_path / "report").glob("*.png"))) == 3
    assert "already holds" in command("evaluate", album, *arguments, status=1).stderr

    from visionair.cli import console
    from visionair.cli.research import evaluate

    with console.out.capture() as printed:
        evaluate._report(results)
    for words in ("slope", "interval score", "distance to the past", "Hazardous", "phone-1"):
        assert words in printed.get()
    assert printed.get().count("caught") == 2  # by method, and by site
