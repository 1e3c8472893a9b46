"""The .srm format: a safetensors file whose metadata describes, in JSON, the stored object."""

import json
import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from scipy import sparse

from srm._model.coding import Decoder, Encoder
from srm._model.model import Model, Window
from srm._network.convolution import Convolution
from srm._network.network import Network
from srm._network.projection import Projection
from srm.errors import InputError
from srm.populations import Neurons, Population
from srm.responses import Response
from srm.support.checks import Array, set_fields
from srm.support.writing import PathLike, replacing

FORMAT = "srm-sim"
VERSION = 2

# The only types that a file can make. Their constructors check every value.
_KINDS: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        *(Model, Encoder, Decoder, Window, Network, Projection, Convolution),
        *Population.__subclasses__(),
        *Response.__subclasses__(),
    )
}


def save(thing: Model | Network, path: PathLike) -> None:
    """Write a model or a network to a .srm file.

    Args:
        thing: A `Model` or a `Network`.
        path: The file. If writing fails, an existing one is left whole.

    Example:
        >>> srm.save(srm.Network({"cells": srm.LIF(5, tau=20)}), "net.srm")
        >>> srm.load("net.srm").neuron_count
        5
    """
    if not isinstance(thing, Model | Network):
        raise InputError(
            f"save takes a Model or a Network, then a path; not {type(thing).__name__}"
        )
    write(thing, path)


def load(path: PathLike) -> Any:
    """Read a .srm file. No code in it is ever run.

    Args:
        path: A file that `save` wrote.

    Returns:
        The `Model` or the `Network`.

    Example:
        >>> srm.save(srm.Network({"cells": srm.LIF(5, tau=20)}), "net.srm")
        >>> srm.load("net.srm").neuron_count
        5
    """
    thing, _ = read(path)
    if not isinstance(thing, Model | Network):
        raise InputError(
            f"{path} holds neither a Model nor a Network; for a checkpoint, use Simulator.load"
        )
    return thing


def write(thing: Any, path: PathLike) -> None:
    """Write any nesting of this package's objects, arrays, lists, dicts and plain values."""
    tensors: dict[str, Array] = {}
    content = json.dumps(_describe(thing, tensors), allow_nan=False)
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "content": content,
        "crc32": _checksum(content, tensors),
    }
    with replacing(path) as draft:
        safetensors.numpy.save_file(tensors, draft, metadata)


def read(path: PathLike) -> tuple[Any, int]:
    """Read what `write` wrote, and the version of the format that it is in."""
    if not Path(path).is_file():
        raise InputError(f"there is no file {path}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_header(metadata, path)
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is not a .srm file, or is damaged ({error})") from error
    with refusing_damage(path):
        if metadata["crc32"] != _checksum(metadata["content"], tensors):
            raise ValueError("its checksum is wrong")
        return _build(json.loads(metadata["content"]), tensors), int(metadata["version"])


@contextmanager
def refusing_damage(path: PathLike) -> Iterator[None]:
    """Blame the file for whatever goes wrong while its content is rebuilt."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}; restore it or save it again") from error


def _check_header(metadata: Mapping[str, str], path: PathLike) -> None:
    version = metadata.get("version", "")
    if metadata.get("format") != FORMAT or not version.isdecimal():
        raise InputError(f"{path} is a safetensors file, but not one that srm.save wrote")
    if int(version) > VERSION:
        raise InputError(
            f"{path} has format version {version}, newer than the {VERSION} that this srm-sim "
            "reads; upgrade srm-sim"
        )


def _checksum(content: str, tensors: Mapping[str, Array]) -> str:
    total = zlib.crc32(content.encode())
    for key, tensor in sorted(tensors.items()):
        total = zlib.crc32(f"{key}{tensor.dtype}{tensor.shape}".encode(), total)
        total = zlib.crc32(tensor.reshape(-1).data, total)
    return str(total)


def _describe(value: Any, tensors: dict[str, Array]) -> Any:
    """Return `value` as JSON data, moving its arrays to `tensors`."""
    if isinstance(value, np.ndarray):
        key = str(len(tensors))
        tensors[key] = np.ascontiguousarray(value)
        return {"array": key}
    if sparse.issparse(value):
        return {"csr": _describe([value.data, value.indices, value.indptr, value.shape], tensors)}
    if is_dataclass(value):
        if _KINDS.get(type(value).__name__) is not type(value):
            raise InputError(f"{type(value).__name__} is not a type of srm, so it cannot be saved")
        given = (field.name for field in fields(value) if field.init)
        parts = {name: _describe(getattr(value, name), tensors) for name in given}
        return {type(value).__name__: parts}
    if isinstance(value, Mapping):
        return {"dict": [[key, _describe(item, tensors)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_describe(item, tensors) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value


def _build(data: Any, tensors: Mapping[str, Array]) -> Any:
    """Undo `_describe`."""
    if isinstance(data, list):
        return tuple(_build(item, tensors) for item in data)
    if not isinstance(data, dict):
        return data
    ((kind, body),) = data.items()
    match kind:
        case "array":
            return tensors[body]
        case "csr":
            *arrays, shape = _build(body, tensors)
            return sparse.csr_array(tuple(arrays), shape)
        case "dict":
            return dict(_build(body, tensors))
        case "float":
            return float(body)
    arguments = {name: _build(item, tensors) for name, item in body.items()}
    if kind == "Neurons" and np.isinf(arguments.get("refractory", 0)).all():
        return _neurons_that_fire_once(**arguments)
    return _KINDS[kind](**arguments)


def _neurons_that_fire_once(after_spike: Any = None, **parameters: Any) -> Neurons:
    """A file may give them an after-spike kernel, which the constructor refuses as a slip."""
    neurons = Neurons(**parameters)
    checked = replace(neurons, refractory=0.0, after_spike=after_spike)
    set_fields(neurons, after_spike=checked.after_spike)
    return neurons
