"""Convolutions as weights: one kernel, shared by every position."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from srm._network import stencil
from srm.errors import InputError, LimitError
from srm.populations import MAX_NEURONS
from srm.support import checks
from srm.support.checks import Array


class Layout(NamedTuple):
    """Where a convolution reads and writes. Cells are its padded input, channels last."""

    cells: Array  # (cells,) source neuron, or -1
    sites: Array  # (sites,) first cell of each output position
    taps: Array  # (taps,) distance from that cell, ascending
    shifts: Array  # (groups,) distance to each group's cells
    targets: Array  # (sites, channels) target neuron, or -1


@dataclass(frozen=True, eq=False, repr=False)
class Convolution:
    """PyTorch's convolution, in any number of dimensions, as (targets, sources) weights.

    Neurons are numbered as the flattened input and output are, unless the last three arguments say
    otherwise. `first_spikes` and files keep the one shared kernel; `simulate` lists every synapse,
    except onto `Stepped` neurons.

    Args:
        kernel: An array of shape (out channels, in channels / groups, *size).
        input_shape: (channels, *size).
        stride: One number, or one per axis.
        padding: Likewise, or a (before, after) pair per axis. Padding sends no spikes.
        dilation: One number, or one per axis.
        groups: The number of separate sets of channels.
        sources: The source neuron of each input position, or -1 for none.
        targets: The target neuron of each output position, or -1 for none.
        shape: The (targets, sources) sizes of the two populations.

    Example:
        >>> weights = srm.Convolution(np.ones((8, 1, 3, 3)), input_shape=(1, 28, 28), stride=2)
        >>> weights.output_shape, weights.shape
        ((8, 13, 13), (1352, 784))
    """

    kernel: Array
    input_shape: tuple[int, ...]
    stride: Any = 1
    padding: Any = 0
    dilation: Any = 1
    groups: int = 1
    sources: Array | None = None
    targets: Array | None = None
    shape: tuple[int, int] = None  # type: ignore[assignment]  # filled in below

    def __post_init__(self) -> None:
        kernel = checks.constant(self.kernel, "the convolution kernel")
        size = _whole_numbers(self.input_shape, np.shape(self.input_shape), "input_shape", 1)
        groups = checks.integer(self.groups, "groups")
        axes = kernel.ndim - 2
        fits = axes > 0 and kernel.size and size.shape == (axes + 1,)
        if not fits or size[0] != kernel.shape[1] * groups or len(kernel) % groups:
            raise InputError(
                f"a kernel of shape {kernel.shape} with {groups} group(s) does not fit input_shape "
                f"{self.input_shape}; expected (out, in / groups, *size) and (in, *size)"
            )
        padding = checks.real_array(self.padding, "padding")
        padding = padding[:, None] if padding.ndim == 1 else padding
        checks.set_fields(
            self,
            kernel=kernel,
            input_shape=tuple(size.tolist()),
            groups=groups,
            stride=tuple(_whole_numbers(self.stride, (axes,), "stride", 1).tolist()),
            dilation=tuple(_whole_numbers(self.dilation, (axes,), "dilation", 1).tolist()),
            padding=tuple(map(tuple, _whole_numbers(padding, (axes, 2), "padding", 0).tolist())),
        )
        if min(self.output_shape) < 1:
            raise InputError(f"the kernel {kernel.shape} is larger than its padded input")
        if max(math.prod(self.output_shape), math.prod(self._padded)) > MAX_NEURONS:
            raise LimitError(f"a convolution has at most {MAX_NEURONS:,} inputs or outputs")
        self._check_wiring()

    def _check_wiring(self) -> None:
        natural = math.prod(self.output_shape), math.prod(self.input_shape)
        given = natural if self.shape is None else self.shape
        shape = tuple(_whole_numbers(given, (2,), "shape", 1).tolist())
        checks.set_fields(self, shape=shape)
        for name, positions, neurons in zip(("targets", "sources"), natural, shape, strict=True):
            wiring = getattr(self, name)
            if wiring is not None:
                wiring = checks.indices(wiring, f"the convolution's {name}", -1, neurons)
                checks.set_fields(self, **{name: wiring})
            if (neurons if wiring is None else len(wiring)) != positions:
                raise InputError(f"the convolution needs {positions} {name}, one per position")
        if self.targets is not None and np.bincount(self.targets + 1, minlength=2)[1:].max() > 1:
            raise InputError("a neuron may appear only once among a convolution's targets")

    @property
    def _padded(self) -> tuple[int, ...]:
        size = [n + sum(pad) for n, pad in zip(self.input_shape[1:], self.padding, strict=True)]
        return (*size, self.input_shape[0])

    @property
    def output_shape(self) -> tuple[int, ...]:
        """(channels, *size) of the result."""
        axes = zip(self._padded, self.kernel.shape[2:], self.dilation, self.stride, strict=False)
        return (len(self.kernel), *((n - (k - 1) * d - 1) // s + 1 for n, k, d, s in axes))

    def source_grid(self) -> Array:
        """Return the source neuron of each input position, or -1."""
        order = np.arange(self.shape[1]) if self.sources is None else self.sources
        return order.reshape(self.input_shape)

    def target_grid(self) -> Array:
        """Return the target neuron of each output position, or -1."""
        order = np.arange(self.shape[0]) if self.targets is None else self.targets
        return order.reshape(self.output_shape)

    @cached_property
    def layout(self) -> Layout:
        """The index tables that the simulators work from."""
        grid = np.moveaxis(self.source_grid().astype(np.int32), 0, -1)
        cells = np.pad(grid, (*self.padding, (0, 0)), constant_values=-1)
        width = self.kernel.shape[1]
        sites = _offsets((*self.output_shape[1:], 1), (*self.stride, 1), cells.shape)
        taps = _offsets((*self.kernel.shape[2:], width), (*self.dilation, 1), cells.shape)
        targets = self.target_grid().reshape(len(self.kernel), -1).T.astype(np.int32)
        return Layout(cells.ravel(), sites, taps, np.arange(self.groups) * width, targets)

    def by_tap(self, values: Array) -> Array:
        """Arrange an array shaped like the kernel as (channels, taps)."""
        return np.moveaxis(values, 1, -1).reshape(len(values), -1)

    def packed(self) -> stencil.Stencil:
        """Return the weights as the engine reads them."""
        return stencil.pack(self.by_tap(self.kernel), *self.layout[1:])

    def with_kernel(self, kernel: Array) -> "Convolution":
        """Return the same wiring with other weights."""
        other = replace(self, kernel=kernel)
        if other.kernel.shape == self.kernel.shape:
            other.__dict__["layout"] = self.layout
        return other

    def __matmul__(self, values: Array) -> Array:
        """Multiply with a (sources,) or (sources, k) array, as a matrix would."""
        if len(values) != self.shape[1]:
            raise InputError(f"the convolution takes {self.shape[1]} values, not {len(values)}")
        rows = checks.for_kernels(np.atleast_2d(values.T))
        out = np.zeros((len(rows), self.shape[0]))
        stencil.add_product(self.packed(), stencil.gather(rows, self.layout.cells, 0.0), out)
        return out.T if values.ndim == 2 else out[0]

    def synapses(self) -> tuple[Array, Array, Array]:
        """List every synapse's target, source and flat index into the kernel."""
        cells, sites, taps, shifts, targets = self.layout
        shift = np.repeat(shifts, len(self.kernel) // self.groups)
        sources = cells[sites[:, None, None] + shift[:, None] + taps]
        entries = self.by_tap(np.arange(self.kernel.size).reshape(self.kernel.shape))
        targets, entries = np.broadcast_arrays(targets[:, :, None], entries)
        wired = (sources >= 0) & (targets >= 0)
        return targets[wired], sources[wired], entries[wired]

    def tocsr(self) -> sparse.csr_array:
        """Expand to a sparse matrix."""
        targets, sources, entries = self.synapses()
        return sparse.csr_array((self.kernel.ravel()[entries], (targets, sources)), self.shape)

    def __repr__(self) -> str:
        return f"Convolution({self.input_shape} -> {self.output_shape}, kernel {self.kernel.shape})"


def _whole_numbers(values: Any, shape: tuple[int, ...], name: str, least: int) -> Array:
    array = checks.real_array(values, name)
    if array.shape not in (shape, (), (*shape[:1], 1)[: len(shape)], (1,) * len(shape)):
        raise InputError(f"{name} must be one number or have shape {shape}, not {array.shape}")
    return checks.indices(np.broadcast_to(array, shape), name, least, 2**31).reshape(shape)


def _offsets(counts: tuple[int, ...], steps: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    """Return the flat indices of a regular lattice within an array of `shape`."""
    axes = [np.arange(count) * step for count, step in zip(counts, steps, strict=True)]
    return np.ravel(np.ravel_multi_index(np.ix_(*axes), shape))
