"""Reading and writing batches of samples: .npy, .npz and CSV."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from srm import Input, InputError, Model, Network, checks
from srm.checks import Array
from srm.files import replacing, write_arrays

_USUAL_NAMES = ("x", "X", "x_test", "images", "inputs", "samples", "data")


def read_samples(
    path: Path, sizes: Mapping[str, int | None], label: str | None, divide: float
) -> dict[str, Array]:
    """Return a batch for each input in `sizes`, which gives the values per sample if known."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if path.suffix.lower() in (".npy", ".npz"):
        arrays = _read_numpy(path)
    else:
        from srm_cli import csv_tables  # pandas is slow to import

        table = csv_tables.without_label(
            csv_tables.read_table(path), next(iter(sizes.values())), label, path
        )
        arrays = {"": csv_tables.as_numbers(table, path)}
    batches = {
        name: checks.real_array(arrays[key], str(path))
        for name, key in _keys(arrays, sizes, path).items()
    }
    if checks.number(divide, "--divide", "finite and > 0") != 1:
        batches = {name: batch / np.float64(divide) for name, batch in batches.items()}
    return batches


def read_for(
    thing: Model | Network, path: Path, label: str | None, divide: float
) -> dict[str, Array]:
    """Return a batch for each input. A file may also hold one sample without a batch axis."""
    network = thing.network if isinstance(thing, Model) else thing
    sizes = {name: network.populations[name].n for name in network.names(Input)}
    batches = read_samples(path, sizes, label, divide)
    return {
        name: x[None] if x.size == sizes[name] and x.shape[:1] != (1,) else x
        for name, x in batches.items()
    }


def _read_numpy(path: Path) -> Mapping[str, Array]:
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return {"": content}
        with content:
            return dict(content)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a file of plain NumPy arrays, or is damaged") from error


def _keys(arrays: Mapping[str, Array], sizes: Mapping[str, Any], path: Path) -> dict[str, str]:
    if set(sizes) <= set(arrays):
        return {name: name for name in sizes}
    size = next(iter(sizes.values()))
    fitting = [key for key, array in arrays.items() if size == np.prod(array.shape[1:])]
    for keys in (list(arrays), [key for key in _USUAL_NAMES if key in arrays], fitting):
        if len(sizes) == len(keys) == 1:
            return dict.fromkeys(sizes, keys[0])
    found = f"; it has {list(arrays)}" if len(arrays) > 1 else ""
    raise InputError(f"{path} must be an .npz file with arrays named {list(sizes)}{found}")


def check_output(path: Path | None, count: int) -> None:
    """Refuse a file type that cannot hold `count` arrays."""
    allowed = (".npy", ".npz", ".csv") if count == 1 else (".npz",)
    if path and path.suffix not in allowed:
        raise InputError(f"the output must be a {' or '.join(allowed)} file, not {path}")


def write_outputs(outputs: Mapping[str, Array], path: Path) -> None:
    """Write batches in the format that the path's suffix names."""
    first = next(iter(outputs.values()))
    with replacing(path) as draft:
        if path.suffix == ".npz":
            write_arrays(outputs, draft)
        elif path.suffix == ".npy":
            np.save(draft, first)
        else:
            np.savetxt(draft, first.reshape(len(first), -1), "%.17g", ",")
