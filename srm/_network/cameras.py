"""The files of event cameras, which faery decodes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from srm._network.spikes import Spikes
from srm.errors import InputError, require
from srm.support.checks import Array
from srm.support.writing import PathLike


def stream_events(
    path: PathLike, shape: Sequence[int], unit: float = 1e-6, dt: float | None = None
) -> Iterator[Spikes]:
    """Read a camera's file piece by piece. Times count from its first event.

    It needs the `events` extra, and takes .aedat4, .dat, .es and .raw files.

    Args:
        path: The file.
        shape: (polarities, height, width). Many files do not state their sensor's size.
        unit: The network's time for a microsecond. The default gives seconds.
        dt: As in `Spikes.from_events`.

    Yields:
        Some thousands of spikes at a time, in order.

    Example:
        >>> for spikes in srm.stream_events("camera.raw", (2, 720, 1280)):  # doctest: +SKIP
        ...     run = simulator.run(inputs={"input": spikes}, until=spikes.times[-1])
    """
    faery = require("faery", "events")
    if np.shape(shape) != (3,):
        raise InputError(f"a camera's shape is (polarities, height, width), not {shape}")
    first = None
    for packet in _packets(faery, Path(path), (shape[2], shape[1])):
        times = packet["t"].astype(np.int64)
        first = times[0] if first is None else first
        events = {"t": times - first, "x": packet["x"], "y": packet["y"], "p": packet["on"]}
        yield Spikes.from_events(events, shape, unit, dt)


def _packets(faery: Any, path: Path, size: tuple[int, int]) -> Iterator[Array]:
    try:
        yield from filter(len, faery.events_stream_from_file(path, dimensions_fallback=size))
    except Exception as error:  # faery raises plain exceptions
        raise InputError(f"cannot read {path} as camera events: {error}") from error


def read_events(
    path: PathLike, shape: Sequence[int], unit: float = 1e-6, dt: float | None = None
) -> Spikes:
    """Read a camera's whole file.

    Args:
        path: The file.
        shape: As in `stream_events`.
        unit: Likewise.
        dt: Likewise.

    Returns:
        A spike for each event.

    Example:
        >>> spikes = srm.read_events("camera.raw", (2, 720, 1280))  # doctest: +SKIP
    """
    pieces = [Spikes([], []), *stream_events(path, shape, unit, dt)]
    times = np.concatenate([piece.times for piece in pieces])
    return Spikes(times, np.concatenate([piece.neurons for piece in pieces]))
