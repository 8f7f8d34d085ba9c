"""The strategy, mods and partition of a plan, and whether a stored run can go on with them."""

from typing import Any

from visionair_model.errors import InputError
from visionair_server.rounds.private.budget import check_cohort
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.strategies.state_dict import unstorable_key
from visionair_server.rounds.strategy_adapter import StrategyAdapter
from visionair_sim.runs.code_digest import digest_of
from visionair_sim.runs.own_code import FACTORIES
from visionair_sim.runs.plan import NO_MODS, Simulation


def adapter_of(plan: Simulation) -> StrategyAdapter:
    return StrategyAdapter(
        plan.server_settings, _object_of(plan, "strategy"), _object_of(plan, "mods")
    )


def partition_of(plan: Simulation) -> Any:
    return _object_of(plan, "partition")


def check_method(plan: Simulation) -> None:
    """Refuse a strategy or a number of devices that cannot work, before any photo is read."""
    check_cohort(plan.settings, min(plan.per_round, plan.devices or plan.per_round))
    adapter_of(plan)


def digests_of(plan: Simulation) -> dict[str, str]:
    """Return a digest for each option whose object is the researcher's own."""
    return {name: digest_of(made) for name, made in plan.code.items() if is_own(plan, name)}


def why_code_differs(plan: Simulation, store: RunStore) -> str | None:
    stored = store.note("code") or {}
    for option, digest in digests_of(plan).items():
        if stored.get(option) != digest:
            return f"the code or the settings of {getattr(plan, option)} have changed since it ran"
    return None


def why_state_is_lost(plan: Simulation, store: RunStore) -> str | None:
    """Say what a run that stopped halfway has forgotten. A deployed run repeats its rounds."""
    if plan.deployed or not 0 < store.rounds_run() < plan.rounds:
        return None
    if plan.mods != NO_MODS:
        return "what its mods remember was not stored"
    lost = unstorable_key(store.latest().strategy_state)
    return lost and f"its strategy's `{lost}` is not made of numbers, text and arrays to store"


def is_own(plan: Simulation, option: str) -> bool:
    """Return whether the option's name is not enough to make its object again."""
    name = getattr(plan, option)
    return bool(name != NO_MODS if option == "mods" else not FACTORIES[option].is_built_in(name))


def _object_of(plan: Simulation, option: str) -> Any:
    name = getattr(plan, option)
    if option in plan.code:
        return plan.code[option]
    if is_own(plan, option):
        raise InputError(f"this run's {option}, {name}, is not stored with it; give it again")
    return [] if option == "mods" else FACTORIES[option].make(name)
