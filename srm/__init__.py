"""Exact, event-driven simulation of Spike Response Model networks."""

import importlib
from types import ModuleType

from srm.convolution import Convolution
from srm.errors import InputError, LimitError, MissingExtraError, SRMError, WindowError
from srm.feedforward import first_spikes
from srm.files import load, save
from srm.model import Decoder, Encoder, Model, Window
from srm.network import Network, Projection
from srm.populations import Clock, Input, Neurons, Population
from srm.responses import Linear, PiecewiseLinear, Response, Step
from srm.spikes import Spikes

__all__ = [
    "Clock",
    "Convolution",
    "Decoder",
    "Encoder",
    "Input",
    "InputError",
    "LimitError",
    "Linear",
    "MissingExtraError",
    "Model",
    "Network",
    "Neurons",
    "PiecewiseLinear",
    "Population",
    "Projection",
    "Response",
    "SRMError",
    "Spikes",
    "Step",
    "Window",
    "WindowError",
    "first_spikes",
    "load",
    "save",
]


def __getattr__(name: str) -> ModuleType:
    """Load the modules with heavy dependencies on first use."""
    if name == "plots":
        return importlib.import_module(f"srm.{name}")
    raise AttributeError(f"module 'srm' has no attribute {name!r}")
