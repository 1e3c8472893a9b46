"""Simulate the CUBA and Brunel networks, and draw their spikes and rates."""

import networks

import srm

for name, network, duration in (
    ("cuba", networks.cuba(), 1000),
    ("brunel", networks.brunel(poisson=True), 100),
):
    cells = network.names(srm.LIF)
    run = srm.simulate(network, duration=duration, record=cells)
    print(name, {population: f"{1000 * run.rate(population):.1f} Hz" for population in cells})
    srm.plots.raster(run.spikes).savefig(f"{name}_spikes.png")
    srm.plots.rates(run).savefig(f"{name}_rates.png")
