"""Neurons as CubaLIF nodes, the one kind that snnTorch and Norse both run as NIR defines it.

Both take only a reset to 0, a rest of 0 and one threshold for a whole node. So the voltage counts
from the reset, and further nodes supply what is missing.
"""

from typing import Any, NamedTuple

import nir
import numpy as np
from scipy import sparse

from srm_hardware.exchange.nir_chain import Chain, Shape, as_aid, convolution, linear

STEP = 1e-4  # seconds: the step that snnTorch assumes
ENDLESS = 1e10  # steps: the time constant of something that does not decay
_SILENCING = -1e15  # a weight after which a voltage without a leak does not return


class Cells(NamedTuple):
    """A layer whose step is u ← (1 − 1/tau_syn)·u + input, then v ← (1 − 1/tau_mem)·v + u + drive.

    A neuron fires when v is above the threshold, and v becomes 0.
    """

    size: int
    tau_syn: Any  # in steps
    tau_mem: Any  # in steps
    threshold: float
    drive: Any = 0.0
    initial: Any = 0.0  # v before the first step
    fires_once: bool = False
    jumps: bool = False  # whether the input stands for a jump of v, and not a brief current
    slack: float = 0.0  # added to the threshold, so that a reader's rounding decides no tie

    @property
    def needs_onset(self) -> bool:
        """Whether it takes input from the neurons that mark the first two steps."""
        return bool(np.any(self.drive) or np.any(self.initial))


def cuba_node(cells: Cells, shape: Shape, step: float) -> Any:
    """Return the node. Its metadata has what `from_nir` would else have to find in other nodes."""

    def each(values: Any) -> Any:
        return np.full(cells.size, values, np.float64).reshape(shape)

    notes = {
        "rest": each(cells.drive * cells.tau_mem),
        "initial": each(cells.initial),
        "fires_once": int(cells.fires_once),
        "jumps": int(cells.jumps),
        "slack": min(cells.slack, 0.0),  # a raised threshold is right for `from_nir` too
    }
    return nir.CubaLIF(
        tau_syn=each(cells.tau_syn * step),
        tau_mem=each(cells.tau_mem * step),
        w_in=each(cells.tau_syn),
        r=each(cells.tau_mem),
        v_leak=each(0),
        v_reset=each(0),
        v_threshold=each(cells.threshold + cells.slack),
        metadata={key: value for key, value in notes.items() if np.any(value)},
    )


def add_silencer(chain: Chain, key: str) -> None:
    """Make each neuron of a node inhibit itself for good, as the readers ignore `v_reset`."""
    shape = chain.shape(key)
    weights = _SILENCING * sparse.eye_array(shape[0], format="csr")
    if len(shape) == 1:
        node = linear(weights, "a layer that fires once")
    else:
        node = convolution(weights.toarray()[:, :, None, None], shape)
    chain.feed_back(chain.add("once", as_aid(node), [key]), key)


def add_onset(chain: Chain, source: str, step: float) -> str:
    """Add two neurons that fire once, in the first and the second step, after any flat node."""
    rise = nir.Affine(np.zeros((2, *chain.shape(source))), np.array([2.0, 0.75]))
    neurons = cuba_node(Cells(2, tau_syn=1, tau_mem=ENDLESS, threshold=1.0), (2,), step)
    key = chain.extend("onset", [as_aid(rise), as_aid(neurons)], source)
    add_silencer(chain, key)
    return key


def drive_node(cells: Cells) -> Any:
    """Return the weights from the onset that give a layer its drive and its initial voltage.

    All input passes through u. The first step fills u with the drive and a kick, the second takes
    the kick back, and the bias replaces what u loses of the drive.
    """
    drive = np.full(cells.size, cells.drive, np.float64)
    keep_u = 1 - 1 / cells.tau_syn
    kick = np.full(cells.size, cells.initial * (1 - 1 / cells.tau_mem), np.float64)
    weights = np.column_stack([keep_u * drive + kick, -keep_u * kick])
    return as_aid(nir.Affine(weights, drive / cells.tau_syn))


def add_register(chain: Chain, source: str, stages: int, step: float) -> str:
    """Add a shift register: its stage k repeats the spikes of the vector `source` k steps later."""
    (width,) = chain.shape(source)
    size = stages * width
    relays = cuba_node(Cells(size, tau_syn=1, tau_mem=1, threshold=0.5), (size,), step)
    first_stage = linear(sparse.eye_array(size, width, format="csr"), "a delay")
    key = chain.extend("register", [as_aid(first_stage), as_aid(relays)], source)
    shift = linear(sparse.eye_array(size, k=-width, format="csr"), "a delay")
    chain.feed_back(chain.add("shift", as_aid(shift), [key]), key)
    return key
