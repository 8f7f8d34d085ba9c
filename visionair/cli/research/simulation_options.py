"""The options of a simulation or an evaluation, as the command line shows and reads them."""

from collections.abc import Callable, Mapping
from dataclasses import Field
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer

from visionair.cli.options import gathers
from visionair_sim.runs.plan import OPTIONS

_REPEATABLE = ("data", "mods")


def with_options(options: Mapping[str, Field[Any]]) -> Callable[..., Any]:
    """Give a command these options, and pass it the ones that the user typed, as `typed`."""

    def typed(context: typer.Context, **values: Any) -> dict[str, Any]:
        sources = {name: context.get_parameter_source(name) for name in values}
        return {n: values[n] for n, one in sources.items() if one and one.name == "COMMANDLINE"}

    context = Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context)
    typed.__dict__["__signature__"] = Signature([context, *map(_parameter, options.values())])
    return gathers("typed", typed)


def _parameter(item: Field[Any]) -> Parameter:
    kind, default = (list[str], None) if item.name in _REPEATABLE else (item.type, item.default)
    annotation = Annotated[kind, _shown(item)]  # type: ignore[valid-type]
    return Parameter(item.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _shown(item: Field[Any]) -> Any:
    return typer.Option(**item.metadata, show_default="Default:" not in item.metadata["help"])


# Other commands have these too.
PerRound = Annotated[int, _shown(OPTIONS["per_round"])]
Seed = Annotated[int, _shown(OPTIONS["seed"])]
Epsilon = Annotated[float | None, _shown(OPTIONS["epsilon"])]
Delta = Annotated[float, _shown(OPTIONS["delta"])]
