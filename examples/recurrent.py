"""Simulate the CUBA and Brunel networks, and draw their spikes and rates."""

import networks

import srm


def show(name, network, duration):
    """Simulate and draw a network. Return the firing rate of each population, in Hz."""
    cells = network.names(srm.LIF)
    run = srm.simulate(network, duration=duration, record=cells)
    srm.plots.raster(run.spikes).savefig(f"{name}_spikes.png")
    srm.plots.rates(run).savefig(f"{name}_rates.png")
    rates = {population: 1000 * run.rate(population) for population in cells}
    for population, rate in rates.items():
        print(f"{name}, {population}: {rate:.1f} Hz")
    return rates


cuba = show("cuba", networks.cuba(), duration=1000)
brunel = show("brunel", networks.brunel(poisson=True), duration=100)

# Both networks are chaotic, so their rates are fixed only within a range.
assert 5 < cuba["cells"] < 6.2
assert 35 < brunel["excitatory"] < 42
assert 35 < brunel["inhibitory"] < 42
