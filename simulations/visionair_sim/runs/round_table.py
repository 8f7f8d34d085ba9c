"""A run's rounds as a table."""

from collections.abc import Sequence
from dataclasses import asdict, fields

import pandas as pd

from visionair_server.rounds.run_store import RoundRecord


def history_of(records: Sequence[RoundRecord]) -> pd.DataFrame:
    """Returns a row for each round. Bytes are as the server sent and received them."""
    columns = [item.name for item in fields(RoundRecord)]
    table = pd.DataFrame(map(asdict, records), columns=columns)
    for name in ("dropped", "rejected"):
        table[name] = [sum(by_reason.values()) for by_reason in table[name]]
    return table.rename(columns={"number": "round", "epsilon": "epsilon_spent"})
