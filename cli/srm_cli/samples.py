"""Reading and writing batches of samples: .npy, .npz and CSV."""

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from srm import Input, InputError, Model, Network
from srm.support import checks
from srm.support.checks import Array
from srm.support.writing import replacing, write_arrays
from srm_cli.console import note
from srm_cli.file_options import SampleOptions, is_numpy


def read_samples(
    path: Path, sizes: Mapping[str, int | None], options: SampleOptions
) -> dict[str, Array]:
    """Return a batch for each input in `sizes`, which gives the values per sample if known."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if len(sizes) != 1 and path.suffix.lower() != ".npz":
        raise InputError(f"{path} must be an .npz file with arrays named {list(sizes)}")
    if is_numpy(path):
        batches = _choose_arrays(_read_numpy(path), sizes, options.array, path)
    else:
        from srm_cli.sample_tables import read_sample_table  # pandas is slow to import

        batches = {name: read_sample_table(path, size, options) for name, size in sizes.items()}
    if options.divide is not None:
        divisor = np.float64(checks.number(options.divide, "--divide", "finite and > 0"))
        batches = {name: batch / divisor for name, batch in batches.items()}
    return batches


def read_for(thing: Model | Network, path: Path, options: SampleOptions) -> dict[str, Array]:
    """Return a batch for each input. A file may also hold one sample without a batch axis."""
    network = thing.network if isinstance(thing, Model) else thing
    sizes = {name: network.populations[name].n for name in network.names(Input)}
    batches = read_samples(path, sizes, options)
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


def _choose_arrays(
    arrays: Mapping[str, Array], sizes: Mapping[str, int | None], choice: str | None, path: Path
) -> dict[str, Array]:
    """Return each input's array, and tell the user of the others."""
    if choice is None and set(sizes) <= set(arrays):
        keys = {name: name for name in sizes}
    elif len(sizes) == 1:
        keys = {name: _only_key(arrays, size, choice, path) for name, size in sizes.items()}
    else:
        raise InputError(
            f"{path} must have arrays named {list(sizes)}, and --array cannot choose for several "
            f"inputs; it has {list(arrays)}"
        )
    if unused := [key for key in arrays if key not in keys.values()]:
        note(f"left out the arrays {unused} of {path}")
    return {name: checks.real_array(arrays[key], str(path)) for name, key in keys.items()}


def _only_key(arrays: Mapping[str, Array], size: int | None, choice: str | None, path: Path) -> str:
    """Return the key of the array that is chosen, alone, named x, or alone of the right size."""
    if choice is not None and path.suffix.lower() == ".npz":
        keys = [key for key in arrays if key == choice]
    elif len(arrays) == 1:
        keys = list(arrays)
    elif "x" in arrays:
        keys = ["x"]
    else:
        keys = [key for key, x in arrays.items() if size in (x.size, math.prod(x.shape[1:]))]
    if len(keys) != 1:
        raise InputError(f"{path} has the arrays {list(arrays)}; choose one with --array")
    return keys[0]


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
            np.savetxt(draft, first.reshape(len(first), math.prod(first.shape[1:])), "%.17g", ",")
