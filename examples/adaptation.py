"""An SRM neuron whose after-spike kernel has a slow part, so that it adapts to a step of drive."""

import numpy as np

import srm

eta = -2 * srm.Exponential(5) - 0.15 * srm.Exponential(150)
network = srm.Network({"cell": srm.Neurons(1, threshold=1, refractory=2, after_spike=eta)})
run = srm.simulate(
    network,
    duration=500,
    currents={"cell": srm.Current([50, 400], [1.8, 0])},
    potentials={"cell": [0]},
    sample_times=np.linspace(0, 500, 5000),
)
print("Intervals between spikes, ms:", np.diff(run.spikes["cell"].times).round(1))
srm.plots.traces(run).savefig("adaptation.png")
