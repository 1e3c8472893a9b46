"""A program as a plain chain with 8-bit weights, which is all that netx can load.

Only the first layer hears the host. So each layer gets *relays*: extra neurons that pass the
clock's pulses on, a step per layer. A wide weight is spread over several copies of a relay.
"""

from typing import Any, NamedTuple

import numpy as np

import srm
from srm._network import weights as ops
from srm.support.checks import Array
from srm_hardware.errors import ExportError
from srm_hardware.lowering.ramps import lifting_pulses
from srm_hardware.programs.fields import MAX_WEIGHT, UNITY
from srm_hardware.programs.program import Program
from srm_hardware.programs.synapses import MAX_DENSE_WEIGHTS, is_plain_image


class Link(NamedTuple):
    """A layer with its relays last. `shape` is (neurons,), or (channels, height, width)."""

    name: str
    shape: tuple[int, ...]
    weights: Array
    image: Any  # the convolution whose geometry applies, or None if dense
    delays: Array | None


class _Feed(NamedTuple):
    """A layer's weights as (outputs, inputs, places): a kernel's taps, or a flattened image."""

    weights: Array
    image: Any  # as in `Link`
    delays: Array | None
    pulses: dict[int, Array]  # the clock's weights by step, as (outputs, places)
    unpadded: Array  # (places,) those that fall on padding for no neuron


def as_chain(program: Program) -> tuple[list[Link], tuple[int, ...], list[int]]:
    """Return the links, an input channel's shape, and the steps of the extra input channels."""
    feeds = _feeds(program)
    links = []
    relays: list[int] = []  # the steps at which the next layer needs a relay's spike
    for name, feed in reversed(feeds.items()):
        feed = _with_relays(program, name, feed, relays)
        columns = [feed.weights]
        relays = []
        for step, weights in sorted(feed.pulses.items()):
            copies = int(np.ceil(np.abs(weights).max() / MAX_WEIGHT))
            columns.append((weights[:, None] + np.arange(copies)[:, None]) // max(copies, 1))
            relays += [step] * copies
        links.append(_link(name, feed, np.hstack(columns)))
    first = next(iter(feeds.values())).image
    return links[::-1], first.input_shape[1:] if first else (), relays


def _link(name: str, feed: _Feed, weights: Array) -> Link:
    if feed.image:
        kernel = weights.reshape(*weights.shape[:2], *feed.image.kernel.shape[2:])
        return Link(
            name=name,
            shape=(len(weights), *feed.image.output_shape[1:]),
            weights=kernel,
            image=feed.image,
            delays=None,
        )
    weights = weights.reshape(len(weights), -1)
    delays = feed.delays
    if delays is not None:
        delays = np.pad(
            delays, [(0, n - m) for n, m in zip(weights.shape, delays.shape, strict=True)]
        )
    return Link(name=name, shape=(len(weights),), weights=weights, image=None, delays=delays)


def _feeds(program: Program) -> dict[str, _Feed]:
    """Keep the leading convolutions, and write the rest as dense matrices."""
    feeds: dict[str, _Feed] = {}
    previous = program.ports[0].encoder.population
    shape = None  # of the previous layer, if that is a convolution
    for name in program.layers:
        incoming = [p for p in program.feeds(name) if p.source != name]
        if [p.source for p in incoming] != [previous]:
            raise ExportError(
                f"netx loads only a chain of layers, but {name!r} has {len(incoming)} projections, "
                f"from {sorted({p.source for p in incoming})}; use to_lava"
            )
        if np.abs(ops.stored(incoming[0].weights)).max(initial=0) > MAX_WEIGHT:
            raise ExportError(f"netx has only 8-bit weights, too few for {name!r}; use to_lava")
        feed = _image_feed(program, incoming[0], shape) if shape or not feeds else None
        feeds[name] = feed or _dense_feed(
            program, incoming[0], int(np.prod(shape[1:])) if shape else 1
        )
        previous = name
        shape = feed.image.output_shape if feed else None
    return feeds


def _dense_feed(program: Program, projection: srm.Projection, places: int) -> _Feed:
    rows, columns = projection.weights.shape
    if rows * columns > MAX_DENSE_WEIGHTS:
        raise ExportError(
            f"netx has no pooling or sparse layers, and {projection.label} is too large as a "
            f"dense one ({rows:,} by {columns:,}); use to_lava"
        )
    weights = np.zeros((rows, columns), np.int16)
    delays = None
    targets, sources, values, lags = projection.synapses()
    np.add.at(weights, (targets, sources), values.astype(np.int16))
    if lags.any():
        delays = np.zeros_like(weights)
        delays[targets, sources] = lags
    unpadded = np.ones(places, bool)
    pulses = {
        step: _spread(totals, unpadded)
        for step, totals in program.pulses(projection.target).items()
    }
    return _Feed(
        weights=weights.reshape(rows, -1, places),
        image=None,
        delays=delays,
        pulses=pulses,
        unpadded=unpadded,
    )


def _image_feed(program: Program, projection: srm.Projection, shape: Any) -> _Feed | None:
    """Return None unless a convolution from the relays can give each neuron its pulses."""
    image: Any = projection.weights
    if shape and not isinstance(image, srm.Convolution | np.ndarray) and _is_identity(image):
        image = srm.Convolution(np.eye(shape[0])[..., None, None], shape)
    usable = is_plain_image(image) and image.groups == 1 and shape in (None, image.input_shape)
    looped = len(program.feeds(projection.target)) > 1
    if not usable or looped or projection.stored_delays().any():
        return None
    sources, sites, taps, *_ = image.layout
    unpadded = (sources[sites[:, None] + taps[:: image.kernel.shape[1]]] >= 0).all(axis=0)
    weights = image.kernel.reshape(*image.kernel.shape[:2], -1).astype(np.int16)
    sums = ops.row_sums(image).reshape(len(weights), -1)
    pulses = {}
    for step, totals in program.pulses(projection.target).items():
        totals = totals.reshape(sums.shape)
        # A channel's neurons share a kernel, so they must all need the same pulse. The exception
        # is the pulse that cancels the inputs: at a padded border it loses the taps that they do.
        cancels_inputs = bool(np.ptp(totals, axis=1).any())
        if cancels_inputs:
            totals = totals + sums
        if np.ptp(totals, axis=1).any() or not unpadded.any():
            return None
        pulses[step] = _spread(totals[:, 0], unpadded) - int(cancels_inputs) * weights.sum(axis=1)
    return _Feed(weights=weights, image=image, delays=None, pulses=pulses, unpadded=unpadded)


def _is_identity(matrix: Any) -> bool:
    return matrix.nnz == matrix.shape[0] == matrix.shape[1] and (matrix.diagonal() == 1).all()


def _spread(totals: Array, unpadded: Array) -> Array:
    """Divide each total into whole shares, as evenly as possible, among the unpadded places."""
    shares = np.zeros((len(totals), len(unpadded)), np.int16)
    shares[:, unpadded] = (totals[:, None] + np.arange(unpadded.sum())) // unpadded.sum()
    return shares


def _with_relays(program: Program, name: str, feed: _Feed, relays: list[int]) -> _Feed:
    """Add a neuron, or a channel, that fires at each of the steps."""
    layer = program.layers[name]
    count = len(relays)
    if count and (not program.zero_steps or layer.threshold < program.period * bool(layer.first)):
        raise ExportError(f"netx cannot bring the clock's spikes through {name!r}; use to_lava")
    kick = layer.threshold + 1 if layer.current_decay == UNITY else 1
    added = [(step - 1, kick * (np.array(relays) == step)) for step in set(relays)]
    if count and layer.first:  # a ramp's relay waits right at the threshold
        lead = layer.first - 1 - min(feed.pulses)
        added += lifting_pulses(np.full(count, layer.threshold), layer.first - 1, lead)
    pulses = {step: np.pad(shares, ((0, count), (0, 0))) for step, shares in feed.pulses.items()}
    shape = len(feed.weights) + count, len(feed.unpadded)
    for step, weights in added:
        pulses.setdefault(step, np.zeros(shape, np.int16))[-count:] += _spread(
            weights, feed.unpadded
        )
    return feed._replace(weights=np.pad(feed.weights, ((0, count), (0, 0), (0, 0))), pulses=pulses)
