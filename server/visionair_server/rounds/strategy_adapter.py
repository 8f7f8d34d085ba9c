"""Adapting a Flower strategy to the round loop.

Devices that send a vector, as real ones do, are shown to it as replies that are made here: one for
the sum, if it needs only the mean. Simulated devices can also exchange its own messages with it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace
from typing import cast

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.errors import InputError
from visionair_model.protocol.flower import AppExitException, Grid, Message, Mod, RecordDict, stock
from visionair_model.protocol.messages import TrainingTask
from visionair_model.protocol.named_arrays import (
    arrays_of,
    config_of,
    recipe_of,
    reply_of,
    weights_of,
)
from visionair_model.protocol.update import Update
from visionair_server.rounds.exchange import RoundFailedError
from visionair_server.rounds.seeding import global_seed
from visionair_server.rounds.settings import ROBUST, Settings
from visionair_server.rounds.strategies import state_dict
from visionair_server.rounds.strategies.catalogue import STRATEGIES, needs_only_mean, with_wrapped
from visionair_server.rounds.strategies.fedadam import FedAdam
from visionair_server.rounds.strategies.median import Median

_FLOWERS_LEAST_NODES = 2


class StrategyAdapter:
    """A strategy and its mods. It works on copies, so the same objects can start another run."""

    def __init__(
        self, settings: Settings, strategy: stock.Strategy | None = None, mods: Sequence[Mod] = ()
    ) -> None:
        """Raise InputError if they cannot work with `settings`, which name the strategy."""
        self._name = name = settings.strategy
        strategy = STRATEGIES.make(name) if strategy is None else strategy
        if not isinstance(strategy, stock.Strategy):
            raise InputError(f"{name} is no strategy; derive it from {stock.__name__}.Strategy")
        if isinstance(strategy, stock.FedXgbBagging | stock.FedXgbCyclic):
            raise InputError(f"{name} combines trees, and this model is a network; choose another")
        if any(getattr(one, "accountant", None) for one in with_wrapped(strategy)):
            raise InputError(
                f"{name}: a run works on copies of its strategy, which an accountant would not "
                "follow; leave it out, and account for --rounds releases afterwards"
            )
        self._private_cohort = getattr(strategy, "num_sampled_clients", None)
        """The replies that the noise of Flower's privacy wrappers is sized for."""
        self._fresh, self._strategy, self._state = deepcopy(strategy), deepcopy(strategy), b""
        self.mods = deepcopy(list(mods))
        self.needs_only_mean = needs_only_mean(strategy)
        fractions = (getattr(one, "fraction_train", 1) for one in with_wrapped(strategy))
        self.draws_its_own_devices = min(fractions) < 1
        self._is_plain_mean = name == Settings.strategy
        sum_only = settings.secure or settings.noisy
        if sum_only and self.draws_its_own_devices:
            raise self._not_with_a_sum("draws its own devices")
        if sum_only and not self.needs_only_mean:
            is_own = not STRATEGIES.is_built_in(name)
            hint = ", or give its class `needs_only_mean = True`" * is_own
            raise self._not_with_a_sum("needs single updates", hint)
        suits_real_devices = STRATEGIES.is_ours(name) and (self.needs_only_mean or name == ROBUST)
        in_vectors = suits_real_devices and not (mods or self.draws_its_own_devices)
        self.by_layer = not (sum_only or in_vectors)
        """Whether devices get the strategy's own messages, with an array for each layer."""
        self.clips_its_step = in_vectors or type(strategy) in (FedAdam, Median)
        """Only ours have their steps clipped. Others do just what they would do in Flower."""

    def load_state(self, stored: bytes) -> None:
        """Put the strategy in the state that the store holds, as after a restart or a rollback."""
        if stored != self._state:
            self._strategy, self._state = deepcopy(self._fresh), stored
            state_dict.load_state_dict(self._strategy, state_dict.state_from_bytes(stored))

    def saved_state(self) -> bytes:
        state = state_dict.state_dict(self._strategy)
        self._state = b"" if self._is_plain_mean else state_dict.state_to_bytes(state)
        return self._state

    def contents(
        self, number: int, task: TrainingTask, nodes: Sequence[int]
    ) -> dict[int, RecordDict]:
        """Return what the strategy sends in round `number` to those of `nodes` that it chooses."""
        self._fit_to(len(nodes))
        grid = cast(Grid, SimpleNamespace(get_node_ids=lambda: list(nodes)))
        arrays = arrays_of(task.checkpoint.spec, task.checkpoint.weights)
        with self._calling(task.seed, 0):
            messages = list(self._strategy.configure_train(number, arrays, config_of(task), grid))
        by_node = {message.metadata.dst_node_id: message.content for message in messages}
        if len(by_node) < len(messages) or not by_node.keys() <= set(nodes):
            raise InputError(f"{self._name} must send at most one message to each node of its grid")
        return {node: by_node[node] for node in nodes if node in by_node}

    def adjusted(self, number: int, task: TrainingTask, nodes: Sequence[int]) -> TrainingTask:
        """Return `task` with the strategy's recipe, for devices that answer with a vector."""
        if self._is_plain_mean:
            return task
        if isinstance(self._strategy, stock.FedAvgM):
            # It goes on from its own last result, which the loop may have clipped or shrunk.
            self._strategy.current_arrays = None
        contents = self.contents(number, task, nodes)
        configs = (config for one in contents.values() for config in one.config_records.values())
        recipes = {recipe_of(config, task.recipe) for config in configs}
        if len(contents) != len(nodes) or len(recipes) != 1:
            raise self._not_with_a_sum("treats devices differently")
        if (recipe := recipes.pop()).clip_norm != task.recipe.clip_norm:
            raise self._not_with_a_sum("changes `clip-norm`, which sizes the masks")
        published = [arrays_of(task.checkpoint.spec, task.checkpoint.weights)]
        distinct = {id(content): content for content in contents.values()}.values()
        if any(list(content.array_records.values()) != published for content in distinct):
            raise self._not_with_a_sum("sends other arrays than the model's")
        return replace(task, recipe=recipe)

    def step_from_updates(
        self, number: int, task: TrainingTask, updates: Mapping[int, Update]
    ) -> Floats:
        """Return the strategy's step, from each node's update or from their sum as one."""
        if self._is_plain_mean:
            (total,) = updates.values()
            return total.step
        start = task.checkpoint.weights.astype(float)
        replies = [
            Message(reply_of(start, update), reply_to=Message(RecordDict(), node, "train"))
            for node, update in updates.items()
        ]
        return self._step(number, task, replies)

    def step_from_replies(
        self, number: int, task: TrainingTask, replies: Mapping[int, Message]
    ) -> Floats:
        """Return the strategy's step, after each mod's `decode` has unpacked the replies."""
        if decoders := [mod.decode for mod in self.mods if hasattr(mod, "decode")]:
            start = arrays_of(task.checkpoint.spec, task.checkpoint.weights)
            for content in (reply.content for reply in replies.values() if reply.has_content()):
                for decode in decoders:
                    content["arrays"] = decode(content["arrays"], start.copy())
        if self._private_cohort:
            self._fit_for_noise([reply for reply in replies.values() if reply.has_content()])
        return self._step(number, task, list(replies.values()))

    def _fit_for_noise(self, replies: list[Message]) -> None:
        """Give the replies equal weights, and refuse fewer than the noise is sized for."""
        if len(replies) < (needed := self._private_cohort or 0):
            raise RoundFailedError(
                f"{len(replies)} devices answered, and the strategy's noise is sized for {needed}"
            )
        *_, innermost = with_wrapped(self._strategy)
        for metrics in (one for reply in replies for one in reply.content.metric_records.values()):
            metrics[getattr(innermost, "weighted_by_key", "num-examples")] = 1

    def _step(self, number: int, task: TrainingTask, replies: list[Message]) -> Floats:
        if not (usable := sum(reply.has_content() for reply in replies)):
            raise RoundFailedError("no usable reply")
        with self._calling(task.seed, 1):
            arrays, _ = self._strategy.aggregate_train(number, replies)
        if arrays is None:
            raise RoundFailedError(f"{self._name} cannot combine {usable} replies")
        try:
            weights = weights_of(task.checkpoint.spec, arrays)
        except ValueError as error:
            raise InputError(
                f"{self._name}: its {error}; return those that `configure_train` was given, and "
                "give a mod that packs them a `decode` method"
            ) from None
        if not np.isfinite(weights).all():
            raise RoundFailedError(f"{self._name} gave weights that are not finite")
        return np.asarray(weights.astype(float) - task.checkpoint.weights)

    @contextmanager
    def _calling(self, *seed: int) -> Iterator[None]:
        try:
            with global_seed(*seed):
                yield
        except AppExitException as error:
            raise InputError(f"{self._name}: {error}") from None

    def _fit_to(self, nodes: int) -> None:
        """Lower the strategy's least number of nodes, or Flower would wait for ever for more."""
        for one in with_wrapped(self._strategy):
            for name in ("min_train_nodes", "min_available_nodes"):
                if (least := getattr(one, name, 0)) > max(nodes, _FLOWERS_LEAST_NODES):
                    raise RoundFailedError(f"{name} is {least}, and the round has {nodes} devices")
                if least > nodes:
                    setattr(one, name, nodes)

    def _not_with_a_sum(self, because: str, hint: str = "") -> InputError:
        return InputError(
            f"the strategy {self._name} {because}, so it goes with neither secure aggregation nor "
            f"--epsilon; choose one that needs only the mean{hint}"
        )
