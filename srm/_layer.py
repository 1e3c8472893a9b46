"""One population of single-spike neurons: which kernel fires it, and when."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from srm import weights as ops
from srm._engine import crossing, few, skip, smooth, stencil, sweep
from srm._events.channels import Dynamics
from srm._wiring import build_wiring
from srm.checks import Array
from srm.convolution import Convolution
from srm.network import Projection
from srm.populations import Clock, Neurons, Population
from srm.responses import Linear, Step

_FEW_CLOCKS = 4  # a Clock up to this size is followed spike by spike after skipping ahead
_SWEEP_SHARE = 1 / 16  # with more unsafe neurons than this, the shared sweep is cheaper
_DENSE_SHARE = 1 / 16  # a sparse matrix fuller than this is swept as a dense one


class Layer:
    """Fires a population by the cheapest method that is exact for the spikes at hand."""

    def __init__(
        self, neurons: Neurons, incoming: Sequence[Projection], sources: Mapping[str, Population]
    ) -> None:
        self.incoming = incoming
        self.dynamics = Dynamics.of(p.response for p in incoming)
        self.decays = self.dynamics.channels["rate"].any()
        self.thresholds = neurons.each("threshold")
        self.deadline = neurons.deadline if np.isfinite(neurons.deadline).any() else None
        self.clocks = {
            p: source
            for p in incoming
            if isinstance(source := sources[p.source], Clock) and source.n <= _FEW_CLOCKS
        }
        self.drives = [p for p in incoming if p not in self.clocks]
        self.shares_ramps = bool(self.drives) and all(
            p.response == Linear() and not p.has_synapse_delays for p in incoming
        )
        fan_in = sum(ops.fan_in(p.weights) for p in incoming)
        self.has_few = 0 < fan_in <= few.MAX_FAN_IN and all(
            p.response == Linear() for p in incoming
        )
        self.first_arrival_fires = all(
            p.response == Step() and (ops.stored(p.weights) >= self.thresholds.max()).all()
            for p in incoming
        )

    def fire(self, times: Mapping[str, Array], out: Array) -> None:
        """Fill `out` (samples, neurons) from the spike times of earlier populations."""
        arrivals = {p: _delayed(p, times[p.source]) for p in self.incoming}
        if not self.incoming:
            out.fill(np.inf)
        elif self.first_arrival_fires:
            crossing.fill_earliest(self.wiring, self._cells(arrivals), out)
        elif self.decays:
            channels, cells = self.dynamics.channels, self._cells(arrivals)
            smooth.fill_crossings(self.wiring, channels, self.thresholds, cells, out)
        elif self.has_few:
            if few.fill_crossings(self._table, self.thresholds, self._cells(arrivals), out):
                self._fire_singly(arrivals, out)
        elif not self.shares_ramps:
            out.fill(np.nan)
            self._fire_singly(arrivals, out)
        elif self._fire_together(arrivals, out):
            self._fire_singly(arrivals, out)
        if self.deadline is not None:
            np.minimum(out, self.deadline, out=out)

    def _fire_together(self, arrivals: Mapping[Projection, Array], out: Array) -> int:
        """Skip ahead or sweep. Return the number of neurons left open, as NaN."""
        first = np.full((len(self.drives), len(out)), np.inf)
        now = np.full(len(out), -np.inf)
        silent = [skip.find_span(arrivals[p], first[k], now) for k, p in enumerate(self.drives)]
        enough = out.size * _SWEEP_SHARE
        unsafe = skip.mark_unsafe(self._ramps, first, now, out, enough)
        if unsafe > enough:
            if self._sweep is not None:
                cells = self._cells(arrivals)
                start, end = (first[0], now) if len(self.incoming) == 1 else _span(cells)
                return sweep.sweep(self._sweep, cells, start, end, out)
            unsafe = skip.mark_unsafe(self._ramps, first, now, out, np.inf)
        if unsafe == out.size:
            return unsafe
        for drive, product in zip(self.drives, self._products, strict=True):
            product.add(skip.elapsed_since(arrivals[drive], now), out)
        slopes = self._full_slopes
        if any(silent):
            slopes = np.zeros(out.shape)
            for drive, product in zip(self.drives, self._products, strict=True):
                product.add(np.isfinite(arrivals[drive]).astype(np.float64), slopes)
        return skip.finish(self._ramps, now, slopes, out)

    def _fire_singly(self, arrivals: Mapping[Projection, Array], out: Array) -> None:
        cells = self._cells(arrivals)
        crossing.fill_crossings(self.wiring, self.thresholds, cells, *_span(cells), out)

    def _cells(self, arrivals: Mapping[Projection, Array]) -> Array:
        """Put every projection's arrivals side by side, as its weights index them."""
        parts = [
            skip.gather(times, p.weights.layout.cells, np.inf)
            if isinstance(p.weights, Convolution)
            else times
            for p, times in arrivals.items()
        ]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    @cached_property
    def wiring(self) -> crossing.Wiring:
        """The synapses, as the kernels for one neuron at a time read them."""
        return build_wiring(self.incoming, self.dynamics)

    @cached_property
    def _table(self) -> tuple[Array, Array, Array]:
        return few.as_table(self.wiring)

    @cached_property
    def _products(self) -> list["_Product"]:
        return [_Product(drive.weights) for drive in self.drives]

    @cached_property
    def _full_slopes(self) -> Array:
        return np.sum([ops.row_sums(drive.weights) for drive in self.drives], axis=0)[None]

    @cached_property
    def _ramps(self) -> skip.Ramps:
        times = np.concatenate([[], *(c.times + p.delays for p, c in self.clocks.items())])
        order = np.argsort(times, kind="stable")
        columns = [ops.to_dense(p.weights).T for p in self.clocks]
        clock_weights = np.vstack([np.empty((0, len(self.thresholds))), *columns])[order]
        rising = [ops.row_sums(ops.positive_part(drive.weights)) for drive in self.drives]
        excitation = np.vstack([*rising, np.maximum(clock_weights, 0)])
        gains = excitation / self.thresholds
        flat = crossing.FLAT * excitation.sum(axis=0)
        return skip.Ramps(
            self.thresholds, gains, gains.max(axis=1), times[order], clock_weights, flat
        )

    @cached_property
    def _sweep(self) -> sweep.Sweep | None:
        """The shared sweep, if all the weights make one stencil that reaches every neuron."""
        parts = [p.weights for p in self.incoming]
        if isinstance(only := parts[0], Convolution) and len(parts) == 1:
            if only.groups > 1 or (only.layout.targets >= 0).sum() < only.shape[0]:
                return None
            return sweep.prepare(only.packed(), self.thresholds, crossing.FLAT)
        if any(isinstance(part, Convolution) for part in parts):
            return None
        filled = sum(ops.stored(part).size for part in parts)
        if filled < _DENSE_SHARE * sum(part.shape[0] * part.shape[1] for part in parts):
            return None
        packed = stencil.pack_dense(np.hstack([ops.to_dense(part) for part in parts]))
        return sweep.prepare(packed, self.thresholds, crossing.FLAT)


class _Product:
    """Weights of any kind, packed to be multiplied with many batches."""

    def __init__(self, weights: ops.Weights) -> None:
        self.cells = weights.layout.cells if isinstance(weights, Convolution) else None
        self.packed: stencil.Stencil | tuple[Array, Array, Array]
        if isinstance(weights, Convolution):
            self.packed = weights.packed()
        elif isinstance(weights, sparse.csr_array):
            starts, columns = weights.indptr.astype(np.uint64), weights.indices.astype(np.uint32)
            self.packed = starts, columns, weights.data
        else:
            self.packed = stencil.pack_dense(weights)

    def add(self, values: Array, out: Array) -> None:
        """Add the weighted sums of each row of `values` to `out`."""
        if self.cells is not None:
            values = skip.gather(values, self.cells, 0.0)
        if isinstance(self.packed, stencil.Stencil):
            stencil.add_product(self.packed, values, out)
        else:
            skip.add_sparse_product(*self.packed, values, out)


def _delayed(projection: Projection, times: Array) -> Array:
    """Add the delays that all of a source's synapses share."""
    delays = projection.delays
    if isinstance(delays, float):
        return times + delays if delays else times
    return times if projection.has_synapse_delays else times + delays


def _span(cells: Array) -> tuple[Array, Array]:
    first, last = np.full(len(cells), np.inf), np.full(len(cells), -np.inf)
    skip.find_span(cells, first, last)
    return first, last
