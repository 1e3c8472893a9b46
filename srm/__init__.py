"""Exact, event-driven simulation of Spike Response Model networks."""

from srm.convolution import Convolution
from srm.errors import InputError, LimitError, MissingExtraError, SRMError, WindowError
from srm.feedforward import first_spikes
from srm.files import load, save
from srm.model import Decoder, Encoder, Model, Window
from srm.network import Network, Projection
from srm.populations import Clock, Input, Neurons, Population
from srm.responses import Linear, PiecewiseLinear, Response, Step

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
    "Step",
    "Window",
    "WindowError",
    "first_spikes",
    "load",
    "save",
]
