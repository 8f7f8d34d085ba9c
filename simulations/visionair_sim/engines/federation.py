"""Rounds among simulated devices, and the score that follows each."""

import gc
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from visionair_client.estimating.predictor import Predictor
from visionair_client.federation.client_app import client_app
from visionair_model.arrays import Floats
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.inputs import Inputs
from visionair_model.progress import OnProgress, no_progress
from visionair_model.protocol.flower import ClientApp, Context, Message, Mod
from visionair_model.protocol.messages import read_task
from visionair_server.rounds.loop import Scorer, server_app
from visionair_server.rounds.policy import RoundPolicy
from visionair_server.rounds.run_store import RoundRecord, RunStore
from visionair_server.rounds.settings import Settings
from visionair_server.rounds.strategy_adapter import StrategyAdapter
from visionair_sim.datasets.table import examples_of
from visionair_sim.engines.deployed import Deployed, with_spend_report
from visionair_sim.engines.grid import Delay, InProcessGrid, SimulatedGrid
from visionair_sim.engines.layer_app import layer_app
from visionair_sim.engines.modded_phone import ModdedPhone
from visionair_sim.engines.one_thread import one_blas_thread
from visionair_sim.engines.phones import AppMaker, PhoneOf, Phones, delay_s
from visionair_sim.engines.ray_engine import RayEngine
from visionair_sim.runs.method import adapter_of
from visionair_sim.runs.plan import EngineName, Simulation

_AT_A_TIME = 100
Engine = Callable[[Phones, Delay, AppMaker], AbstractContextManager[SimulatedGrid]]


class _TrainingTogether(InProcessGrid):
    """A grid that trains its phones in groups whenever all are sent the same task."""

    def __init__(self, app: ClientApp, phones: Phones, delay: Delay, thread: Executor) -> None:
        super().__init__(app, len(phones), delay)
        self._phones, self._thread = phones, thread

    def answers(self, messages: list[Message]) -> list[Message]:
        content = messages[0].content if messages else {}
        if "recipe" not in content or any(one.content is not content for one in messages):
            return super().answers(messages)
        task, replies = read_task(messages[0].content), []
        number = int(messages[0].metadata.group_id)
        for first in range(0, len(messages), _AT_A_TIME):
            some = messages[first : first + _AT_A_TIME]
            devices = [self.device_of[one.metadata.dst_node_id] for one in some]
            self._phones.train_together(task, devices, number, self._thread)
            replies += super().answers(some)
        return replies


@contextmanager
def in_process(phones: Phones, delay: Delay, app_of: AppMaker) -> Iterator[SimulatedGrid]:
    app = app_of(
        lambda context, message: phones.asked(
            int(context.node_config["partition-id"]), context, message
        )
    )
    with ThreadPoolExecutor(1) as thread:
        yield _TrainingTogether(app, phones, delay, thread)


def engine_named(name: str, ray_address: str | None = None) -> Engine:
    if name not in tuple(EngineName):
        raise InputError(f"no engine is called {name}; choose from {', '.join(EngineName)}")
    if ray_address and name != EngineName.RAY:
        raise InputError("a Ray cluster's address goes with the ray engine; add --engine ray")
    return RayEngine(ray_address) if name == EngineName.RAY else in_process


class _WithInputCounts(RoundPolicy):
    """A policy that puts exact histograms of all devices' inputs into each checkpoint."""

    def __init__(
        self,
        counts: Floats,
        plan: Simulation,
        progress: OnProgress,
        last_round: int | None,
        adapter: StrategyAdapter,
    ) -> None:
        super().__init__(plan.settings, progress, pause_after=last_round, adapter=adapter)
        self.scored_city = None if plan.data else plan.city
        self._counts, self._has_trained = counts, False

    def finished(self, record: RoundRecord) -> None:
        if record.answered and not self._has_trained:
            self._has_trained = True
            gc.freeze()  # again, since the first training imports TensorFlow
        super().finished(record)

    def vetted(self, candidate: Checkpoint) -> Checkpoint:
        return replace(candidate, input_counts=self._counts)


@one_blas_thread()
def federate(
    table: pd.DataFrame,
    store: RunStore,
    plan: Simulation,
    score: Scorer | None = None,
    progress: OnProgress = no_progress,
    *,
    extra_devices: int = 0,
    last_round: int | None = None,
    engine: Engine = in_process,
) -> Checkpoint:
    """Run the rounds left in `store`, or those to `last_round`, on the table's training rows."""
    start, settings, adapter = store.checkpoint(0), plan.server_settings, adapter_of(plan)
    phones = Phones(table, start.spec.inputs, plan.network, settings.seed, extra_devices)
    # Simulated devices remember nothing when their run is resumed. One seed gives the same rounds.
    store.forget_contributions()
    policy: RoundPolicy
    if plan.deployed:
        store.forget_rounds()
        policy = Deployed(plan, phones, table.loc[~table["test"], "day"], progress, adapter)
    else:
        counts = start.input_counts + phones.input_counts
        policy = _WithInputCounts(counts, plan, progress, last_round, adapter)
    app_of: AppMaker = partial(_device_app, settings=settings, mods=adapter.mods)
    if adapter.by_layer:
        app_of = partial(
            layer_app, usual=policy.vetted(start), settings=settings, mods=adapter.mods
        )
    # Some of Flower's strategies collect garbage at every reply, which takes a third of a second
    # unless TensorFlow's objects are frozen.
    gc.freeze()
    try:
        with engine(phones, partial(delay_s, plan.network, settings), app_of) as grid:
            grid.serve(server_app(store, policy, score))
    finally:
        gc.unfreeze()
    if isinstance(policy, Deployed):
        store.keep_note("devices", policy.devices.to_json())
    return store.latest().checkpoint


def _device_app(phone_of: PhoneOf, settings: Settings, mods: Sequence[Mod]) -> ClientApp:
    def modded(context: Context, message: Message) -> ModdedPhone:
        return ModdedPhone(phone_of(context, message), mods, settings, context, message)

    return with_spend_report(client_app(modded if mods else phone_of))


def held_out_scorer(table: pd.DataFrame, inputs: Inputs) -> Scorer:
    """Score the shared model on the accepted test photos, each calibrated by its own device."""
    examples = examples_of(table, inputs, holder="device")
    test = examples.where((table["test"] & ~table["refused"]).to_numpy())
    own = examples.where(~table["test"].to_numpy() & np.isin(examples.view, test.view))

    def rmse(checkpoint: Checkpoint) -> float:
        estimates = Predictor(checkpoint, own).predict(test.inputs, test.view).pm25
        return float(np.sqrt(np.mean((estimates - test.pm25) ** 2)))

    return rmse
