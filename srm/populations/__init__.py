"""Populations: neurons of one model. A parameter is one number, or one per neuron."""

from srm.populations.base import MAX_NEURONS, Population
from srm.populations.clock import Clock
from srm.populations.input import Input
from srm.populations.lif import LIF
from srm.populations.poisson import Poisson
from srm.populations.spike_response import Neurons
from srm.populations.stepped import Stepped

__all__ = ["LIF", "MAX_NEURONS", "Clock", "Input", "Neurons", "Poisson", "Population", "Stepped"]
