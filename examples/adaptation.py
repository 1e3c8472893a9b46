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
times = run.spikes["cell"].times
intervals = np.diff(times)
print("Intervals between spikes, ms:", intervals.round(1))
srm.plots.traces(run).savefig("adaptation.png")

assert times[0] >= 50 and times[-1] < 400, "the neuron fires only while it is driven"
assert intervals[-1] > 4 * intervals[0], "it slows down"
# Once the interval is steady, the drive and all earlier spikes' kernels add up to the threshold.
steady = intervals[-1]
assert abs(1.8 - 2 / np.expm1(steady / 5) - 0.15 / np.expm1(steady / 150) - 1) < 1e-4
