"""Reading input spikes from a camera's file, or from NumPy's events or rasters."""

import math
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

import srm
from srm_cli.file_options import is_numpy

_CAMERA_SUFFIXES = (".aedat4", ".dat", ".es", ".raw")


def holds_events(path: Path) -> bool:
    """Whether a file is named as one of events, and not as a table."""
    return path.suffix.lower() in _CAMERA_SUFFIXES or is_numpy(path)


def read_event_file(path: Path, network: srm.Network, sensor: str | None) -> dict[str, srm.Spikes]:
    """Return the one input's spikes. Events are in microseconds, and the network in seconds."""
    names = network.names(srm.Input)
    if len(names) != 1:
        raise srm.InputError(f"a file of events needs a network with one Input, not {names}")
    size = network.populations[names[0]].n
    steps = {cells.dt for cells in network.populations.values() if isinstance(cells, srm.Stepped)}
    dt = steps.pop() if len(steps) == 1 else None
    if not is_numpy(path):
        return {names[0]: srm.read_events(path, _shape(sensor, size), dt=dt)}
    arrays = _arrays(path)
    if isinstance(arrays, dict) or arrays.dtype.names:
        return {names[0]: srm.Spikes.from_events(arrays, _shape(sensor, size), dt=dt)}
    if dt is None or sensor or arrays[:1].size != size:
        raise srm.InputError(
            f"{path} has no fields t and x, so it must be a raster of (steps, {size}) for Stepped "
            f"neurons, without --sensor; it has shape {arrays.shape}"
        )
    return {names[0]: srm.Spikes.from_raster(arrays, dt)}


def _arrays(path: Path) -> Any:
    try:
        content = np.load(path)
        return np.atleast_1d(content) if isinstance(content, np.ndarray) else dict(content)
    except (ValueError, EOFError, BadZipFile) as error:
        raise srm.InputError(f"cannot read {path} as NumPy arrays: {error}") from error


def _shape(sensor: str | None, size: int) -> tuple[int, ...]:
    parts = (sensor or "").split(",")
    if not all(part.strip().isdecimal() for part in parts) or math.prod(map(int, parts)) != size:
        raise srm.InputError(
            "give --sensor as polarities,height,width, such as 2,34,34; "
            f"their product must be the network's {size:,} inputs"
        )
    return tuple(map(int, parts))
