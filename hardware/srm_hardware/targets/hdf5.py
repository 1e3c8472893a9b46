"""Writing HDF5 files, which are the containers of netx and NIR."""

import io
from collections.abc import Callable
from typing import BinaryIO

from srm.support.parallel import deferred_interrupt
from srm.support.writing import PathLike, replacing


def write_hdf5(path: PathLike, fill: Callable[[BinaryIO], object]) -> None:
    """Replace `path` with what `fill` writes to a stream, which `h5py.File(stream, "w")` takes.

    The file is built in memory, because HDF5 crashes when a write to the disk fails. Ctrl-C waits
    until `fill` returns, because h5py's finalisers would swallow it.
    """
    stream = io.BytesIO()
    with deferred_interrupt():
        fill(stream)
    with replacing(path) as draft:
        draft.write_bytes(stream.getbuffer())
