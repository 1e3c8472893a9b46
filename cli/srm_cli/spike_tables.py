"""Reading a CSV table of spikes: a time and a neuron per row, and perhaps a population."""

from pathlib import Path

import numpy as np
import pandas as pd

import srm
from srm_cli.csv_tables import as_numbers, read_table

_TIME = r"t|(spike[ _]?)?times?([ _(\[].*)?"
_NEURON = r"i|id|index|(neuron|sender|cell|unit)s?([ _]?(id|index))?"


def read_spikes(path: Path, inputs: list[str]) -> dict[str, srm.Spikes]:
    """Return the spikes of each of `inputs` that the table has. Other populations are left out."""
    table = read_table(path)
    times, neurons = (as_numbers(table[[name]], path)[:, 0] for name in _columns(table, path))
    rest = table.drop(columns=_columns(table, path))
    if not rest.shape[1] and len(inputs) == 1:
        return {inputs[0]: srm.Spikes(times, neurons)}
    if rest.shape[1] != 1:
        raise srm.InputError(
            f"{path} needs the columns population, neuron and time; the inputs are {inputs}"
        )
    owners = rest.iloc[:, 0].astype(str).str.strip()
    rows = {name: owners.isin([name.strip(), f"'{name}"]).to_numpy() for name in inputs}
    if not any(own.any() for own in rows.values()):
        raise srm.InputError(f"{path} has spikes of {sorted(set(owners))[:5]}, none of {inputs}")
    return {name: srm.Spikes(times[own], neurons[own]) for name, own in rows.items()}


def _columns(table: pd.DataFrame, path: Path) -> list[str]:
    """Find the times and the neurons by name, or else as the only whole and fractional numbers."""
    names = table.columns.astype(str).str.lower()
    found = [table.columns[names.str.fullmatch(pattern)] for pattern in (_TIME, _NEURON)]
    if any(len(columns) != 1 for columns in found):
        numbers = table.select_dtypes("number")
        whole = (numbers == np.floor(numbers)).all().to_numpy()
        found = [numbers.columns[~whole], numbers.columns[whole]]
    if any(len(columns) != 1 for columns in found):
        raise srm.InputError(
            f"cannot tell which columns of {path} are which; name them time and neuron in a header"
        )
    return [columns[0] for columns in found]
