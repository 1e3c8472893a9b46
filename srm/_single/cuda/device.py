"""Launching kernels on NumPy, Numba and PyTorch memory. Importing this needs a GPU."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from srm.errors import InputError, require

cuda: Any = require("numba.cuda", "cuda")
if not cuda.is_available():
    raise InputError(
        "CUDA was asked for, but no GPU can be used here; it needs an NVIDIA driver and srm-sim's "
        "'cuda' extra. Leave out device to use the CPU"
    )

from srm._single.cuda import kernels as kernels  # noqa: E402

_BLOCK = 128


def is_tensor(value: Any) -> bool:
    """Whether a value is a PyTorch tensor."""
    return hasattr(value, "detach")


def launch(kernel: Any, threads: int, *arguments: Any) -> None:
    """Run a kernel on arrays, tensors, and tuples of them."""
    if threads:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Grid size")
            kernel[-(-threads // _BLOCK), _BLOCK](*map(_as_array, arguments))


def _as_array(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_as_array, value))
    if not is_tensor(value):
        return value
    return cuda.as_cuda_array(value.detach()) if value.is_cuda else value.detach().numpy()


def upload(values: Any) -> Any:
    """Copy an array to the device. A number stays as it is."""
    return cuda.to_device(np.array(values, order="C")) if isinstance(values, np.ndarray) else values


def empty_indices(shape: tuple[int, ...], beside: Any) -> Any:
    """Return room for 32-bit indices, from PyTorch's allocator if `beside` is a tensor."""
    if is_tensor(beside):
        return beside.new_empty(shape, dtype=require("torch", "torch").int32)
    return cuda.device_array(shape, np.int32)


@contextmanager
def on_device_of(tensor: Any) -> Iterator[None]:
    """Work on a tensor's device, after PyTorch's earlier work and before its later work."""
    if not getattr(tensor, "is_cuda", False):
        yield
        return
    torch = require("torch", "torch")
    default = torch.cuda.default_stream(tensor.device)
    default.wait_stream(torch.cuda.current_stream(tensor.device))
    with cuda.gpus[tensor.device.index], torch.cuda.stream(default):
        yield
    torch.cuda.current_stream(tensor.device).wait_stream(default)
