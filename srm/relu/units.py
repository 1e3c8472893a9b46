"""Reading a converted model back as the nodes of a ReLU graph."""

from collections.abc import Mapping
from typing import NamedTuple

from srm._model.model import Model
from srm.populations import Input, Neurons
from srm.relu.constructions import construction_with
from srm.relu.constructions.base import Reading
from srm.relu.graph import Maximum, Unit, sources_of
from srm.support.checks import Array


class Units(NamedTuple):
    """What a model computes, and how its spikes stand for values: x fires at origin + gain·x."""

    nodes: dict[str, Unit | Maximum]  # by population; each comes after its sources
    codes: dict[str, tuple[float, float]]  # each population's origin and gain, the inputs' too

    def values(self, times: Mapping[str, Array]) -> dict[str, Array]:
        """Return the values that spike times stand for."""
        values = {}
        for name, spikes in times.items():
            origin, gain = self.codes[name]
            values[name] = (spikes - origin) / gain
        return values


def is_converted(model: Model) -> bool:
    """Whether every neuron has a window, as `convert` gives them."""
    return set(model.network.names(Neurons)) <= set(model.windows)


def read_units(model: Model) -> Units:
    """Return the function of a converted model, with one unit for each "sfk" ReLU."""
    network = model.network
    incoming = network.incoming()
    codes = {name: (window.origin, window.gain) for name, window in model.windows.items()}
    reading = Reading(model, nodes={}, codes=codes)
    for name in network.order():
        if isinstance(network.populations[name], Neurons):
            construction = construction_with(model.windows[name].gain)
            reading.nodes[name] = construction.read_node(reading, name, incoming[name])
    for name in network.names(Input):  # one that nothing reads has no code yet
        codes.setdefault(name, (0.0, reading.input_sign(name)))
    needed = {decoder.population for decoder in model.decoders}
    for name, node in reversed(reading.nodes.items()):
        if name in needed:
            needed.update(sources_of(node))
    return Units({name: node for name, node in reading.nodes.items() if name in needed}, codes)
