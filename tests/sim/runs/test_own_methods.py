"""A researcher's strategy, mods, partition and network, through the public API."""

import inspect
import io
import shutil
from collections import deque
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import visionair
from visionair.flower import FedAdam, Task, flatten, unflatten
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.protocol.flower import ArrayRecord, ClientApp, Context, Message, stock
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.strategy_adapter import StrategyAdapter
from visionair_sim.datasets.table_file import FILE_NAME, load_table
from visionair_sim.engines.federation import federate
from visionair_sim.engines.grid import InProcessGrid
from visionair_sim.runs.code_digest import digest_of
from visionair_sim.runs.network_choice import ORIGINAL_INPUTS
from visionair_sim.runs.plan import OPTIONS, Simulation
from visionair_sim.sweeps.grid import plans_of

# isort: split
from flwr.clientapp.mod import LocalDpMod, adaptiveclipping_mod, fixedclipping_mod

ROOT = Path(__file__).parents[3]
DEVICES = 7
QUICK = {"devices": DEVICES, "rounds": 3, "rivals": False, "dropout": 0, "late": 0}
# Each network is compiled once, so tests share this one.
ORIGINAL = {"inputs": "original", "widths": (8, 4), "partition": "iid"}


class Momentum(stock.FedAvg):
    def __init__(self, decay=0.5):
        super().__init__()
        self.decay, self.speed = decay, 0

    def configure_train(self, server_round, arrays, config, grid):
        self.start = flatten(arrays)
        return super().configure_train(server_round, arrays, config, grid)

    def aggregate_train(self, server_round, replies):
        mean, metrics = super().aggregate_train(server_round, replies)
        self.speed = self.decay * self.speed + flatten(mean) - self.start
        return unflatten(self.start + self.speed, like=mean), metrics


class Halves:
    """Sends its weights in half precision."""

    def __call__(self, message, context, call_next):
        reply = call_next(message, context)
        reply.content["arrays"] = ArrayRecord([flatten(reply.content["arrays"]).astype("f2")])
        return reply

    def decode(self, arrays, start):
        return unflatten(flatten(arrays).astype("f4"), like=start)


def unchanged(message, context, call_next):
    return call_next(message, context)


@pytest.fixture(scope="module")
def simulate(album):
    return partial(visionair.simulate, data=album, **QUICK)


@pytest.fixture(scope="module")
def plain(simulate, tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def rounds(plain):
    """Only the rounds of a run like the plain one. Gives its model and its records."""
    table = load_table(plain.folder / FILE_NAME)

    def run(**options):
        plan = Simulation.of(QUICK | options)
        with closing(RunStore()) as store:
            store.begin(Checkpoint.untrained(Provenance()))
            end = federate(table, store, plan)
            return end, store.records()

    return run


def wrapped(name):
    own = {"clipping_norm": 0.5} if "Fixed" in name else {"clipped_count_stddev": 1}
    return getattr(stock, name)(stock.FedAvg(), 0.01, num_sampled_clients=DEVICES, **own)


NOT_FOR_NETWORKS = {"FedXgbBagging", "FedXgbCyclic", "Result", "Strategy"}


@pytest.mark.parametrize("name", sorted(set(stock.__all__) - NOT_FOR_NETWORKS))
def test_every_stock_strategy_runs_and_repeats(rounds, name):
    arguments = (0.25,) if name == "QFedAvg" else ()
    strategy = wrapped(name) if "Privacy" in name else getattr(stock, name)(*arguments)
    mod = fixedclipping_mod if "Fixed" in name else adaptiveclipping_mod
    options = {"strategy": strategy, "mods": [mod] * ("ClientSide" in name), "rounds": 2}
    (first, records), (again, _) = rounds(**options), rounds(**options)
    assert [(r.answered, r.held_back, r.step_norm > 0) for r in records] == [(7, None, True)] * 2
    assert first.to_bytes() == again.to_bytes()


@pytest.mark.parametrize("name", ["FedAvg", "FedAdam", "FedMedian"])
def test_our_loop_gives_the_weights_of_flowers(plain, rounds, name):
    def as_under_flower(message, context, call_next):
        """Flower's loop sends neither, so devices must use their own to make the same updates."""
        del message.content["config"]["seed"], message.content["config"]["input-counts"]
        return call_next(message, context)

    task, app = Task(plain.folder), ClientApp()

    @app.train()
    def train(message, context):
        device, content = context.node_config["partition-id"], message.content
        return Message(task.train(device, content["arrays"], content["config"]), reply_to=message)

    strategy = getattr(stock, name)(fraction_evaluate=0)
    ours, _ = rounds(strategy=strategy, mods=as_under_flower)
    theirs = strategy.start(InProcessGrid(app, DEVICES), task.initial_arrays(), 3).arrays

    assert np.abs(flatten(theirs) - flatten(task.initial_arrays())).max() > 0.01
    for layer, weights in ours.spec.split(ours.weights).items():
        np.testing.assert_allclose(weights, theirs[layer].numpy(), atol=2e-5)


@pytest.mark.parametrize("name", ["fedavg", "fedprox(2)", "fedadam", "median"])
def test_a_mod_that_does_nothing_changes_nothing(rounds, name):
    (without, _), (modded, _) = rounds(strategy=name), rounds(strategy=name, mods=unchanged)
    np.testing.assert_allclose(modded.weights, without.weights, atol=1e-5)


def test_bytes_are_counted_as_they_are_sent(rounds):
    (whole, [full, *_]), (packed, [half, *_]) = rounds(), rounds(mods=Halves())
    assert half.bytes_received / full.bytes_received == pytest.approx(0.5, abs=0.02)
    assert 1e-6 < np.abs(packed.weights - whole.weights).max() < 5e-3


def test_a_mods_noise_follows_the_seed(rounds):
    first, again = (rounds(mods=LocalDpMod(1, 0.01, 1, 1e-5))[0].id for _ in range(2))
    assert first == again != rounds(mods=unchanged)[0].id


def test_a_fraction_is_of_all_the_devices(rounds):
    _, records = rounds(strategy=stock.FedAvg(fraction_train=0.6), per_round=2)
    assert [record.asked for record in records] == [4] * 3
    _, records = rounds(strategy=stock.FedAvg(min_train_nodes=50))
    assert records[0].held_back == "min_train_nodes is 50, and the round has 7 devices"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mods": lambda *given: Halves()(*given)}, "a `decode` method"),
        ({"mods": lambda *_: None}, "must return a Message"),
        ({"mods": fixedclipping_mod}, "requires the key 'clipping_norm'"),
        ({"mods": 3}, "is no mod"),
        ({"strategy": stock.FedAvg}, r"give an object, as FedAvg\(\)"),
        ({"widths": (15, 25, 5)}, "two layers"),
        ({"widths": "15-500"}, "1 to 64 units"),
        ({"inputs": ["scene", "fog"]}, "no input is called 'fog'"),
        ({"partition": "dirichlet(0)"}, "alpha must be"),
    ],
)
def test_a_mistake_is_named(rounds, options, cause):
    with pytest.raises(visionair.InputError, match=cause):
        rounds(**options)


def test_a_strategy_resumes_if_it_is_given_again(simulate, tmp_path, undrawn):
    unbroken = simulate(tmp_path / "a", strategy=Momentum(), rounds=4)
    simulate(folder := tmp_path / "b", strategy=Momentum(), rounds=2)
    for strategy, cause in ((None, "give it again"), (Momentum(0.9), "was started with")):
        with pytest.raises(visionair.InputError, match=cause):
            visionair.simulate(folder, resume=True, rounds=4, strategy=strategy)
    resumed = visionair.simulate(folder, resume=True, rounds=4, strategy=Momentum())
    assert resumed.model.read_bytes() == unbroken.model.read_bytes()
    assert resumed.history["round"].tolist() == [1, 2, 3, 4]
    assert resumed.score_table.loc["federated", "rmse"] == resumed.scores["federated"]["rmse"]


def test_what_cannot_be_stored_is_not_resumed(simulate, tmp_path, undrawn):
    (strategy := Momentum()).recent = deque()
    for name, own in (("`recent`", {"strategy": strategy}), ("mods", {"mods": unchanged})):
        simulate(folder := tmp_path / name.strip("`"), rounds=1, **own)
        with pytest.raises(visionair.InputError, match=f"cannot be resumed, as .*{name}"):
            visionair.simulate(folder, resume=True, rounds=2, **own)


def test_the_original_network_runs_on_another_partition(simulate, plain, album, tmp_path):
    typed = Simulation.of({"inputs": "haze_degree, contrast,entropy"}).spec
    assert typed.inputs.names == ("haze_degree", "contrast", "entropy")
    run = simulate(tmp_path, **ORIGINAL)
    spec = Checkpoint.load(run.model).spec
    assert (set(spec.inputs.names), spec.widths) == ({*ORIGINAL_INPUTS, "past_trust"}, (8, 4))
    assert run.scores["weather alone"] == plain.scores["weather alone"]
    assert visionair.estimate(album.with_name("0-00.jpg"), model=run.model)[0].pm25 > 0
    assert (tmp_path / "partition.png").exists()


def test_evaluate_takes_them_too(album):
    def rmse(past=True, **own):
        found = visionair.evaluate(album, folds=2, past=past, **QUICK, **own)
        assert bool(found["by_past_distance"]) == past
        return [found["methods"][name]["rmse"] for name in ("federated", "the mean")]

    still = Momentum(decay=0)
    usual, same, other = rmse(), rmse(strategy=still), rmse(**ORIGINAL)
    assert same == pytest.approx(usual, rel=1e-4)
    assert (other[0] == usual[0], other[1] == usual[1]) == (False, True)
    assert rmse(past=False)[0] != usual[0]


def test_a_sweep_writes_a_table_and_knows_when_code_has_changed(album, tmp_path, undrawn):
    def mod(scale):
        def scaled(message, context, call_next):
            message.content["config"]["learning-rate"] *= scale
            return call_next(message, context)

        return scaled

    sweep = partial(visionair.sweep, tmp_path, data=album, seed=range(2), **QUICK)
    result = sweep(mods={"plain": None, "slow_&_sure": mod(0.1)}, data=iter([album]))
    assert not result.table["synthetic"].any()

    table = pd.read_csv(tmp_path / "table.csv", index_col="mods")
    finals = pd.read_csv(tmp_path / "rounds.csv").query("round == 3").groupby("mods")["final_rmse"]
    assert table["rmse"].to_dict() == pytest.approx(finals.mean().to_dict(), rel=1e-4)
    assert table["rmse_sd"].to_dict() == pytest.approx(finals.std().to_dict(), rel=1e-4)
    assert table["rmse"].nunique() == 2
    assert result.history.groupby(["mods", "seed"]).size().tolist() == [3] * 4
    assert r"slow\_\&\_sure & 2 & $" in (tmp_path / "table.tex").read_text()
    assert (tmp_path / "curves.pdf").read_bytes().startswith(b"%PDF")
    figure = (tmp_path / "curves.svg").read_bytes()
    assert sweep(mods={"plain": None, "slow_&_sure": mod(0.1)}).table.equals(result.table)
    assert (tmp_path / "curves.svg").read_bytes() == figure
    with pytest.raises(visionair.InputError, match="slow_&_sure have changed"):
        sweep(mods={"plain": None, "slow_&_sure": mod(0.2)})
    with pytest.raises(visionair.InputError, match="name them in a dictionary"):
        sweep(partition=[lambda photos, *_: photos["day"] % 2, lambda photos, *_: photos["device"]])


def test_a_digest_follows_the_functions_that_a_class_calls():
    def digest(factor=2, comment=""):
        names = {"__name__": "mine"}
        exec(
            f"{comment}\ndef scaled(x): return {factor} * x\n"
            "class Mine:\n    @staticmethod\n    def step(xs): return [scaled(x) for x in xs]",
            names,
        )
        return digest_of(names["Mine"]())

    assert digest() == digest(comment="# It doubles.") != digest(factor=3)


@pytest.mark.parametrize(
    "source",
    [
        "CONFIG = {{'k': {k}}}\nclass Mine:\n    def step(self): return CONFIG['k']",
        "class Mine:\n    _K = {k}",
        "def Mine():\n    sizes = [{k}][:]\n    return lambda: sizes",
    ],
)
def test_a_digest_follows_the_data_that_code_uses(source):
    def digest(k):
        exec(source.format(k=k), names := {"__name__": "visionair_experiments"})
        return digest_of(names["Mine"]())

    assert digest(1) == digest(1) != digest(2)


def test_a_sweep_tells_apart_arguments_that_flower_keeps_under_other_names():
    kind = stock.DifferentialPrivacyServerSideAdaptiveClipping
    strategies = [kind(stock.FedAvg(), 0.1, 10, initial_clipping_norm=norm) for norm in (0.2, 0.5)]
    plans = plans_of([{"strategy": strategies, "seed": np.arange(2)}])
    assert [plan.code["strategy"].clipping_norm for plan in plans] == [0.2, 0.2, 0.5, 0.5]


def test_objects_are_named_as_they_could_be_typed():
    def named(strategy):
        return Simulation.of({"strategy": strategy}).settings.strategy

    assert named(stock.FedYogi(eta=0.1)) == "flwr:FedYogi(eta=0.1)"
    assert named(FedAdam(tau=0.01)) == "fedadam(tau=0.01)"
    private = stock.DifferentialPrivacyServerSideFixedClipping
    assert named(private(FedAdam(), 1, 1, 5)) != named(private(stock.FedAdam(), 1, 1, 5))
    typed = named(wrapped("DifferentialPrivacyServerSideFixedClipping"))
    assert StrategyAdapter(Simulation.of({"strategy": typed}).settings).by_layer


def test_the_command_line_finds_a_module_beside_it(command, album, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from flwr.serverapp.strategy import FedAvg\n"
        "class Mine(FedAvg):\n"
        "    def aggregate_train(self, *given): return None, None\n"
    )
    options = "--strategy", "mine:Mine(min_train_nodes=1)", "--mods", "flwr:message_size_mod"
    done = command("simulate", "--data", album, "--rounds", 2, *options, status=1)
    assert "(mine:Mine(min_train_nodes=1) cannot combine" in done.stderr


def test_a_task_writes_a_model_and_scores_as_its_run_did(plain, tmp_path):
    task, end = Task(plain.folder), Checkpoint.load(plain.model)
    arrays = unflatten(
        np.concatenate([*end.spec.split(end.weights).values()], None), task.initial_arrays()
    )
    assert task.score(arrays)["rmse"] == pytest.approx(plain.history["test_rmse"].iloc[-1])
    task.save(arrays, tmp_path / "model.safetensors")
    saved = Checkpoint.load(tmp_path)
    assert saved.id == end.id
    np.testing.assert_array_equal(saved.input_counts, end.input_counts)


def test_the_example_flower_app_trains_a_model(plain, tmp_path, monkeypatch, caplog):
    caplog.set_level("ERROR", "flwr")  # which puts the level back afterwards
    monkeypatch.syspath_prepend(ROOT / "examples" / "flower-app")
    from haze_app import client, server

    config = {"run": str(shutil.copytree(plain.folder, tmp_path / "run")), "rounds": 2}

    def node(message, context):
        return client.app(message, Context(1, context.node_id, context.node_config, {}, config))

    server.app(InProcessGrid(node, DEVICES), Context(1, 1, {}, {}, config))
    model = Checkpoint.load(tmp_path / "run" / "flower-app.safetensors")
    assert model.spec.split(model.weights)["output_kernel"].any()


def test_the_docs_show_the_example_that_is_run_from_the_wheel():
    example = (ROOT / "examples" / "own_strategy.py").read_text("utf-8")
    assert example in (ROOT / "docs/guides/simulating.md").read_text("utf-8")
    assert len(example.splitlines()) < 40


def test_the_api_shows_its_functions_and_every_option():
    assert {"estimate", "simulate", "sweep"} <= set(dir(visionair))
    for function in (visionair.simulate, visionair.sweep):
        assert set(OPTIONS) <= inspect.signature(function).parameters.keys()
    assert {"folds", "past", "epsilon"} <= inspect.signature(visionair.evaluate).parameters.keys()
    with pytest.raises(TypeError, match="unexpected keyword argument 'scenario'"):
        visionair.evaluate("manifest.csv", scenario="season")


def test_estimate_takes_bytes_arrays_and_images(album, tmp_path):
    photo = shutil.copy(album.with_name("0-00.jpg"), tmp_path / "photo.jpg")
    with Image.open(photo) as image:
        (exif := Image.Exif())[274] = 6  # the camera was on its side
        image.rotate(90, expand=True).save(turned := io.BytesIO(), "PNG", exif=exif)
        pictures = [photo, photo.read_bytes(), np.array(image), image, Image.open(turned)]
        found = visionair.estimate(pictures, humidity_pct=50)
        assert visionair.estimate(np.array(image), humidity_pct=50)[0].pm25 == found[0].pm25
    assert [one.pm25 for one in found] == [found[0].pm25] * 5
    assert "not a readable" in visionair.estimate(b"text")[0].refused
    with pytest.raises(visionair.InputError, match="RGB order and uint8"):
        visionair.estimate(np.zeros((90, 90, 3)))
