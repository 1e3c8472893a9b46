"""Plots of spikes and potentials. Each function returns a matplotlib figure.

`spikes` maps populations to `Spikes`, or to one sample's times from `first_spikes`.
"""

from srm.plots.explanations import relevance
from srm.plots.potentials import potential, traces
from srm.plots.spikes import raster, rates
from srm.regions.plot import partition

__all__ = ["partition", "potential", "raster", "rates", "relevance", "traces"]
