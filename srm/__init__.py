"""Exact, event-driven simulation of Spike Response Model networks."""

import importlib
from typing import Any

from srm import connect
from srm._events.batches import simulate_batch
from srm._events.metrics import metrics
from srm._events.runs import Run
from srm._events.simulator import Simulator, simulate
from srm._events.sweeps import simulate_many
from srm._model.coding import Decoder, Encoder
from srm._model.files import load, save
from srm._model.model import Model, Window
from srm._network.cameras import read_events, stream_events
from srm._network.convolution import Convolution
from srm._network.network import Network
from srm._network.projection import Projection
from srm._network.spikes import Spikes
from srm._single.batches import first_spikes
from srm.errors import InputError, LimitError, MissingExtraError, SRMError, WindowError
from srm.populations import LIF, Clock, Input, Neurons, Poisson, Population, Stepped
from srm.responses import (
    Alpha,
    Delta,
    DoubleExponential,
    Exponential,
    Linear,
    PiecewiseLinear,
    Response,
    Step,
)
from srm.stimuli import Current

__all__ = [
    "LIF",
    "Alpha",
    "Clock",
    "Convolution",
    "Current",
    "Decoder",
    "Delta",
    "DoubleExponential",
    "Encoder",
    "Exponential",
    "Input",
    "InputError",
    "LimitError",
    "Linear",
    "MissingExtraError",
    "Model",
    "Network",
    "Neurons",
    "PiecewiseLinear",
    "Poisson",
    "Population",
    "Projection",
    "Response",
    "Run",
    "SRMError",
    "Simulator",
    "Spikes",
    "Step",
    "Stepped",
    "Window",
    "WindowError",
    "connect",
    "count_regions",
    "first_spikes",
    "load",
    "metrics",
    "read_events",
    "save",
    "simulate",
    "simulate_batch",
    "simulate_many",
    "stream_events",
]


def __getattr__(name: str) -> Any:
    """Load the larger parts, and those with heavy dependencies, on first use."""
    if name == "count_regions":
        return __getattr__("regions").count_regions
    if name in ("explain", "nn", "plots", "regions", "theorems"):
        return importlib.import_module(f"srm.{name}")
    raise AttributeError(f"module 'srm' has no attribute {name!r}")
