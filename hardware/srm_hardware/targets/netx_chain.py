"""A program as a plain chain with 8-bit weights, which is all that netx can load.

Only the first layer hears the host. So each layer gets relays, which pass on the clock's spikes
that the layers after it need.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

import srm
from srm._network import weights as ops
from srm.support.checks import Array
from srm_hardware.errors import ExportError
from srm_hardware.programs.fields import MAX_WEIGHT
from srm_hardware.programs.program import Program
from srm_hardware.programs.synapses import MAX_DENSE_WEIGHTS
from srm_hardware.targets.netx_images import as_convolution, kernel_for, spread, taps_inside
from srm_hardware.targets.netx_relays import Relay, driving_pulses, split_pulse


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


def as_chain(program: Program) -> tuple[list[Link], tuple[int, ...], list[Relay]]:
    """Return the links, an input channel's shape, and the extra input channels' spikes."""
    feeds = _feeds(program)
    links = []
    relays: list[Relay] = []  # that the next layer needs
    for name, feed in reversed(feeds.items()):
        feed = _with_relays(program, name, feed, relays)
        parts = [
            part
            for step, weights in sorted(feed.pulses.items())
            for part in split_pulse(program.code, step, weights)
        ]
        relays = [relay for relay, _ in parts]
        columns = [weights[:, None].astype(np.int16) for _, weights in parts]
        links.append(_link(name, feed, np.hstack([feed.weights, *columns])))
    first = next(iter(feeds.values())).image
    return links[::-1], first.input_shape[1:] if first else (), relays


def _link(name: str, feed: _Feed, weights: Array) -> Link:
    if np.abs(weights).max() > MAX_WEIGHT:
        raise _too_wide(name)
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


def _too_wide(name: str) -> ExportError:
    return ExportError(f"netx has only 8-bit weights, too few for {name!r}; use to_lava")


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
            raise _too_wide(name)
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
            f"netx has no sparse layers, and {projection.label} is too large as a "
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
        step: spread(totals, unpadded) for step, totals in program.pulses(projection.target).items()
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
    looped = len(program.feeds(projection.target)) > 1
    if looped or projection.stored_delays().any():
        return None
    image = as_convolution(projection.weights, shape)
    if image is None and shape is None and len(program.ports[0].encoder.shape) == 3:
        image = as_convolution(projection.weights, program.ports[0].encoder.shape)
    if image is None:
        return None
    inside = taps_inside(image)
    unpadded = np.asarray(inside.all(axis=0))
    if not unpadded.any():
        return None
    weights = image.kernel.reshape(*image.kernel.shape[:2], -1).astype(np.int16)
    pulses = {}
    for step, totals in program.pulses(projection.target).items():
        kernel = kernel_for(totals.reshape(len(weights), -1), inside)
        if kernel is None:
            return None
        pulses[step] = kernel
    return _Feed(weights=weights, image=image, delays=None, pulses=pulses, unpadded=unpadded)


def _with_relays(program: Program, name: str, feed: _Feed, relays: list[Relay]) -> _Feed:
    """Add a neuron, or a channel, for each relay."""
    size, count = len(feed.weights), len(relays)
    totals: dict[int, Array] = defaultdict(lambda: np.zeros(count, np.int32))
    for relay in set(relays):
        copies = np.array([own == relay for own in relays])
        for step, weight in driving_pulses(program, name, relay):
            totals[step][copies] += weight
    silent = np.zeros((size, len(feed.unpadded)), np.int32)
    pulses = {
        step: np.vstack([feed.pulses.get(step, silent), spread(totals[step], feed.unpadded)])
        for step in {*feed.pulses, *totals}
    }
    return feed._replace(weights=np.pad(feed.weights, ((0, count), (0, 0), (0, 0))), pulses=pulses)
