"""From a plan to the objects that it names, and whether a stored run can go on with them."""

from pathlib import Path

from visionair_model.errors import InputError
from visionair_server.rounds.rule import Rule
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.strategies.state_dict import unstorable_key
from visionair_sim.datasets.skew import PARTITIONS, Partition
from visionair_sim.runs.code_digest import digest_of
from visionair_sim.runs.own_code import FACTORIES, NO_MODS
from visionair_sim.runs.plan import Simulation

_NOTE = "code"


def rule_of(plan: Simulation) -> Rule:
    _check_given(plan, "strategy", "mods")
    return Rule(plan.server_settings, plan.code.get("strategy"), plan.code.get("mods", ()))


def partition_of(plan: Simulation) -> Partition:
    _check_given(plan, "partition")
    deal: Partition = plan.code.get("partition") or PARTITIONS.make(plan.partition)
    return deal


def digests_of(plan: Simulation) -> dict[str, str]:
    """Returns a digest for each option whose object is the researcher's own."""
    return {name: digest_of(made) for name, made in plan.code.items() if _is_own(plan, name)}


def keep_digests(plan: Simulation, store: RunStore) -> None:
    store.keep_note(_NOTE, digests_of(plan))


def changed_code(plan: Simulation, store: RunStore) -> list[str]:
    stored = store.note(_NOTE) or {}
    changed = (name for name, digest in digests_of(plan).items() if stored.get(name) != digest)
    return [plan.options()[name] for name in changed]


def check_same_code(plan: Simulation, store: RunStore, folder: Path) -> None:
    if changed := changed_code(plan, store):
        raise InputError(
            f"{folder}: the code or the settings of {changed[0]} have changed since it ran; "
            "delete this run, or choose a new --out"
        )


def why_not_resumable(plan: Simulation, store: RunStore) -> str | None:
    if plan.deployed or not 0 < store.rounds_run() < plan.settings.rounds:
        return None
    if plan.mods != NO_MODS:
        return "what its mods remember was not stored"
    lost = unstorable_key(store.latest().strategy_state)
    return lost and f"its strategy's `{lost}` is not made of numbers, text and arrays to store"


def _is_own(plan: Simulation, option: str) -> bool:
    text = plan.options()[option]
    return text != NO_MODS if option == "mods" else not FACTORIES[option].is_built_in(text)


def _check_given(plan: Simulation, *options: str) -> None:
    for name in options:
        if _is_own(plan, name) and name not in plan.code:
            raise InputError(
                f"this run's {name}, {plan.options()[name]}, is not stored with it; give it again"
            )
