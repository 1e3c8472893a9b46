"""`from_nir`. It imports the `nir` library on first use."""

from typing import Any

import srm
from srm.errors import require


def from_nir(
    source: Any,
    dt: float | None = None,
    *,
    reset: str | None = None,
    tool: str | None = None,
    floor: float | None = None,
    bursts: bool | None = None,
    continuous: bool | None = None,
) -> srm.Network:
    """Return a NIR graph as a network that fires as in the tool that wrote it.

    Each Input and each node of neurons becomes a population of that name. A node without a
    threshold, or a linear one before an Output, becomes a readout: see `Run.readouts`.

    Args:
        source: A path, or a `nir.NIRGraph`.
        dt: The length of a step. By default it is what the file says, or 1e-3 for Norse, or 1e-4,
            or 1 in a graph without time constants.
        reset: "zero" or "subtract", at the moment at which the tool does so. To name the moment,
            use "zero now", "zero next", "subtract now" or "subtract next"; there is also "none".
            By default it is "zero", as NIR says, or "subtract" for Sinabs.
        tool: "snntorch", "norse", "sinabs", or "nir" for Euler steps of NIR's own equations. By
            default it is told from the graph.
        floor: The least potential, as Sinabs' `min_v_mem`. By default there is none.
        bursts: Whether a neuron can fire several times in a step. By default, only for Sinabs.
        continuous: Whether to make `LIF` neurons, which have no steps. By default, only for the
            graphs that `to_nir` made from such neurons or from a program.

    Returns:
        A network of `Input` and `Stepped` populations, or of `Input` and `LIF`.

    Example:
        >>> import nir
        >>> import srm_hardware as hw
        >>> cells = nir.IF(r=np.ones(1), v_threshold=np.ones(1))
        >>> net = hw.from_nir(nir.NIRGraph.from_list(nir.Linear(np.array([[0.6]])), cells))
        >>> inputs = {"input": srm.Spikes.from_raster(np.ones((4, 1)), dt=1)}
        >>> srm.simulate(net, inputs, duration=4).spikes["if"].times
        array([1., 3.])
    """
    require("nir", "hardware")
    from srm_hardware.exchange.reading.graphs import network_of, read_graph

    choices = {"reset": reset, "tool": tool, "floor": floor, "bursts": bursts}
    given = {name: value for name, value in choices.items() if value is not None}
    return network_of(read_graph(source), dt, continuous, given)
