"""Lowering `Stepped` neurons: a step of theirs is one of Loihi's, a little later in each layer."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

import srm
from srm._model.coding import time_codings
from srm._network import weights as ops
from srm_hardware.errors import ExportError
from srm_hardware.lowering.direct import whole_delays
from srm_hardware.programs.fields import MAX_WIDE_WEIGHT, UNITY
from srm_hardware.programs.program import Layer, Port, Program, Timing
from srm_hardware.stepped_form import plain_form

_HIGHEST_THRESHOLD = 2048  # so that u can sink to 64 thresholds below 0
_LEAST_PERIOD = 1024


def lower(source: srm.Network, duration: float, top_weight: int) -> Program:
    """Return the program, with a period that covers `duration`."""
    network, dt, steady = plain_form(source, "Loihi")
    origins, onto = _origins(network, dt, steady), network.incoming()
    layers, projections = {}, []
    for name in network.names(srm.Stepped):
        if name == steady:
            layers[name] = Layer(1, threshold=1, current_decay=UNITY, bias=2)
            continue
        threshold = _threshold(name, onto[name], steady, top_weight)
        layers[name] = _layer(name, network.populations[name], threshold)
        for p in onto[name]:
            whole = ops.transform(p.weights, lambda values, t=threshold: np.rint(values * t))  # type: ignore[misc]
            wait = origins[name] - origins[p.source] - 1
            delays = whole_delays(p.delays, 1 / dt, wait)
            projections.append(srm.Projection(p.source, name, whole, delays))
    timing = {name: Timing(origin, 1 / dt) for name, origin in origins.items()}
    period = max(math.ceil(duration / dt), _LEAST_PERIOD) + max(origins.values())
    encoders, decoders = time_codings(source)
    encoders = [replace(own, origin=1, gain=1 / dt, low=0, high=period * dt) for own in encoders]
    return Program(
        ports=[Port(encoder, first=1, last=period) for encoder in encoders],
        layers=layers,
        projections=projections,
        decoders=[replace(own, origin=origins[own.population], gain=1 / dt) for own in decoders],
        period=period,
        timing=timing,
        resets=False,
        takes_times=True,
    )


def _origins(network: srm.Network, dt: float, steady: str | None) -> Mapping[str, int]:
    """Return the chip's step for each population's step 0. A spike takes a step to arrive."""
    origins = {
        name: 1 + (own.receives_spikes and name != steady)
        for name, own in network.populations.items()
    }
    lags = [(p, 1 - round(p.stored_delays().min() / dt)) for p in network.projections]
    for _ in range(len(origins) + 1):
        late = [(p, lag) for p, lag in lags if origins[p.target] < origins[p.source] + lag]
        if not late:
            return origins
        for p, lag in late:
            origins[p.target] = max(origins[p.target], origins[p.source] + lag)
    raise ExportError(
        f"on Loihi a spike takes a step for each layer, but the loop through {late[0][0].label} "
        "has fewer steps of delay than layers"
    )


def _threshold(name: str, incoming: list[srm.Projection], steady: str | None, top: int) -> int:
    """Return the highest at which all weights fit. A bias and a self-inhibition may be wide."""
    highest = float(_HIGHEST_THRESHOLD)
    for p in incoming:
        is_wide = p.source == steady or (p.source == name and ops.fan_in(p.weights) == 1)
        peak = ops.row_peaks(p.weights).max() or 1e-300
        highest = min(highest, (MAX_WIDE_WEIGHT // 2 if is_wide else top) / peak)
    if highest < 1:
        raise ExportError(f"the weights onto {name!r} are too many thresholds for Loihi's integers")
    return int(highest)


def _layer(name: str, cells: Any, threshold: int) -> Layer:
    if max(np.ptp(cells.decay), np.ptp(cells.synaptic_decay)) > 0.5 / UNITY:
        raise ExportError(f"all neurons of a Loihi layer share their decays, unlike {name!r}")
    if np.any(cells.drift) or np.any(cells.initial):
        raise ExportError(f"on Loihi, {name!r} would have to start from rest and reset to it")
    return Layer(
        cells.n,
        threshold,
        current_decay=max(round(UNITY * (1 - np.max(cells.synaptic_decay))), 1),
        voltage_decay=min(round(UNITY * (1 - np.max(cells.decay))), UNITY - 1),
    )
