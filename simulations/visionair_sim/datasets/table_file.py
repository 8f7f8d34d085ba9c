"""A run's table on disk, so that a resumed run trains on exactly the same numbers."""

from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from visionair_model.errors import InputError
from visionair_model.storage.files import refuse_newer, write_atomically

FORMAT_VERSION = 1
FILE_NAME = "table.safetensors"


def save_table(table: pd.DataFrame, path: Path) -> None:
    """Write the table, with numbers in place of its texts."""
    numbered = {text: pd.factorize(table[text])[0] for text in ("name", "site", "group")}
    columns = {str(name): np.array(column) for name, column in table.assign(**numbered).items()}
    write_atomically(path, safetensors.numpy.save(columns, {"format": str(FORMAT_VERSION)}))


def load_table(path: Path) -> pd.DataFrame:
    try:
        with safe_open(path, "numpy") as file:
            version = int(file.metadata()["format"])
        columns = safetensors.numpy.load_file(path)
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise InputError(f"{path}: damaged; delete it, and the photos are measured again") from None
    refuse_newer(path, "a table", version, FORMAT_VERSION)
    return pd.DataFrame(columns)
