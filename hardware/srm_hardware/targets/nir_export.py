"""Export to NIR. As in its simulators, a spike is a pulse of height 1 that lasts one step."""

import graphlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import nir
import numpy as np

import srm
from srm._model.coding import time_codings
from srm._network import weights as ops
from srm_hardware.errors import ExportError
from srm_hardware.programs.coding import coding_of
from srm_hardware.programs.emulator import by_delay
from srm_hardware.programs.program import UNITY, Program
from srm_hardware.targets.netx_chain import MAX_DENSE_WEIGHTS

STEP = 1e-4  # seconds: the step that snnTorch assumes
ENDLESS = 1e10  # steps: the time constant of something that does not decay
_SILENCED = -1e30  # a reset from which a neuron does not return


class _Graph:
    """Nodes and edges. All lines enter through one flat Input, which is all that nirtorch takes."""

    def __init__(self, lines: Mapping[str, int], cells: Mapping[str, Any], dt: float) -> None:
        if not lines:
            raise ExportError("a NIR graph needs an Input or a Clock")
        self.nodes: dict[str, Any] = {}
        self.edges: list[tuple[str, str]] = []
        self.dt, self.width = dt, sum(lines.values())
        self.offsets = dict(zip(lines, np.cumsum([0, *lines.values()]).tolist(), strict=False))
        self.entry = self._add("input", nir.Input(np.array([self.width])))
        self.names = {name: self._add(name, node) for name, node in cells.items()}

    def _add(self, name: str, node: Any, after: str | None = None) -> str:
        """NIR's files and nirtorch read "/" and "." as nesting, and torch reserves some names."""
        key = "".join(c if c.isascii() and c.isalnum() else "_" for c in name)
        key = f"n{len(self.nodes)}_{key}"
        self.nodes[key] = node
        self.edges += [(after, key)] if after else []
        return key

    def connect(self, projection: srm.Projection) -> None:
        """Add a branch for each delay, since NIR delays channels and not synapses."""
        source, target = projection.source, self.names[projection.target]
        for delay, matrix in by_delay(projection).items():
            rows, columns = matrix.shape
            tail = self.names.get(source, self.entry)
            width, offset = (
                (columns, 0) if source in self.names else (self.width, self.offsets[source])
            )
            if rows * width > MAX_DENSE_WEIGHTS:
                raise ExportError(f"{projection.label} is too large as NIR's dense matrix")
            if delay:
                tail = self._add("delay", nir.Delay(np.full(width, delay)), tail)
            same = matrix.nnz == rows == width and (matrix.diagonal() == 1).all()
            if not same or (tail, target) in self.edges or tail == target:
                matrix = matrix.astype(np.float64 if np.any(matrix.data % 1) else np.float32)
                weights = np.pad(matrix.toarray(), ((0, 0), (offset, width - offset - columns)))
                tail = self._add("weights", nir.Linear(weights), tail)
            self.edges.append((tail, target))

    def drive(self, target: str, bias: Any) -> None:
        """Add a constant input."""
        node = nir.Affine(np.zeros((len(bias), self.width)), bias)
        self.edges.append((self._add("bias", node, self.entry), self.names[target]))

    def finish(self, outputs: Sequence[str], coding: dict[str, Any]) -> Any:
        for name in dict.fromkeys(outputs):
            shape = self.nodes[self.names[name]].output_type["output"]
            self._add("output", nir.Output(shape), self.names[name])
        coding = coding | {"nodes": self.names, "first_lines": self.offsets}
        metadata = {"dt": self.dt, "coding": json.dumps(coding)}
        return nir.NIRGraph(self.nodes, self.edges, metadata=metadata)


def _cuba(n: int, dt: float, tau_syn: Any, tau_mem: Any, **voltages: Any) -> Any:
    """With these gains, a step is u ← α·u + input and v ← β·v + u."""
    fields = {"tau_syn": tau_syn, "tau_mem": tau_mem, "r": tau_mem / dt, "w_in": tau_syn / dt}
    fields |= {"v_leak": 0.0, "v_reset": 0.0} | voltages
    return nir.CubaLIF(**{key: np.full(n, value, np.float64) for key, value in fields.items()})


def program_to_nir(program: Program) -> Any:
    """NIR's synapses take no step, so each layer runs ahead of Lava's by its depth."""
    cells = {}
    for name, layer in program.layers.items():
        if np.any(layer.initial):
            raise ExportError(f"NIR has no initial voltage, which {name!r} needs")
        decays = np.maximum([layer.current_decay, layer.voltage_decay], UNITY / ENDLESS)
        cells[name] = _cuba(layer.size, STEP, *STEP * UNITY / decays, v_threshold=layer.threshold)
    depths, coding = _depths(program), coding_of(program)
    pulses = {name: _shifted_pulses(program, name, depths) for name in program.layers}
    clock = sorted({step for own in pulses.values() for step in own})
    start = 1 - min([1, *clock])  # steps that are put in front
    lines = {p.encoder.population: program.lines[p.encoder.population] for p in program.ports}
    graph = _Graph(lines | ({program.clock_name: len(clock)} if clock else {}), cells, STEP)
    for name, layer in program.layers.items():
        for p in program.feeds(name):
            lead = (
                0 if program.zero_steps or p.source == name else depths[name] - depths[p.source] - 1
            )
            graph.connect(_delayed(p, lead))
        if pulses[name]:
            columns = [pulses[name].get(step, np.zeros(layer.size)) for step in clock]
            graph.connect(srm.Projection(program.clock_name, name, np.column_stack(columns)))
        if np.any(layer.bias):
            graph.drive(name, np.full(layer.size, layer.bias * 2.0 ** (layer.bias_exponent - 6)))
    coding |= {"clock": [step + start for step in clock], "period": program.period + start}
    for port in coding["inputs"]:
        port |= {key: np.add(port[key], start).tolist() for key in ("origin", "first", "last")}
    coding["lead"] = {name: depths[name] - start for name in program.layers}
    for output in coding["outputs"]:
        output["origin"] = np.subtract(output["origin"], coding["lead"][output["name"]]).tolist()
    return graph.finish([decoder.population for decoder in program.decoders], coding)


def _depths(program: Program) -> dict[str, int]:
    """Count the layers on the longest path to each; on the shortest if Delay nodes can wait."""
    sources = {n: {p.source for p in program.feeds(n)} - {n} for n in program.layers}
    depths, choose = dict.fromkeys(program.lines, 0), max if program.zero_steps else min
    try:
        for name in graphlib.TopologicalSorter(sources).static_order():
            depths.setdefault(
                name, choose((depths[s] + 1 for s in sources.get(name, ())), default=1)
            )
    except graphlib.CycleError as error:
        raise ExportError(
            f"NIR does not say which edge of the cycle {error.args[1]} takes a step; export the "
            "Network itself"
        ) from None
    return depths


def _shifted_pulses(program: Program, name: str, depths: Mapping[str, int]) -> dict[int, Any]:
    """A skip connection comes late. Its sources each spike once, so the clock can make up."""
    pulses = list(program.pulses(name).items())
    for p in (p for p in program.feeds(name) if p.source in program.zero_steps):
        zero, sums = program.zero_steps[p.source], ops.row_sums(p.weights)
        pulses += [(zero, sums), (zero + depths[name] - depths[p.source] - 1, -sums)]
    shifted: dict[int, Any] = {}
    for step, weights in pulses:
        shifted[step + 1 - depths[name]] = shifted.get(step + 1 - depths[name], 0) + weights
    return {step: weights for step, weights in shifted.items() if weights.any()}


def _delayed(projection: srm.Projection, lead: int) -> srm.Projection:
    delays = projection.delays
    delays = (
        ops.transform(delays, lambda d: (d - lead) * STEP)
        if np.ndim(delays)
        else (delays - lead) * STEP
    )
    return replace(projection, delays=delays)


def network_to_nir(network: srm.Network, dt: float, unit: float) -> Any:
    """`dt` is the step in the network's unit of time, of which NIR's times are `unit` times."""
    if noise := network.names(srm.Poisson):
        raise ExportError(f"NIR has no Poisson node; make {noise} an Input")
    incoming, cells, gains = network.incoming(), {}, {}
    for name in network.names(srm.LIF, srm.Neurons):
        cells[name], gains[name] = _cell(name, network.populations[name], incoming[name], dt, unit)
    lines = {name: network.populations[name].n for name in network.names(srm.Input, srm.Clock)}
    graph = _Graph(lines, cells, dt * unit)
    for p in network.projections:
        for delay, matrix in by_delay(p).items():
            weights = ops.scale_rows(matrix, gains[p.target])
            graph.connect(srm.Projection(p.source, p.target, weights, delay * unit))
    clocks = {n: (network.populations[n].times * unit).tolist() for n in network.names(srm.Clock)}  # type: ignore[attr-defined]
    return graph.finish([end.population for end in time_codings(network)[1]], {"clocks": clocks})


def _cell(
    name: str, cells: Any, incoming: Sequence[srm.Projection], dt: float, unit: float
) -> tuple[Any, Any]:
    """Return a population's node, and the factor on each neuron's weights."""
    leaky, step, pause = isinstance(cells, srm.LIF), dt * unit, cells.each("refractory")
    responses = {p.response for p in incoming} or {srm.Delta() if leaky else srm.Step()}
    response = next(iter(responses)) if len(responses) == 1 else None
    allowed = (
        isinstance(response, srm.Delta | srm.Exponential)
        if leaky
        else response in (srm.Linear(), srm.Step())
    )
    if not allowed:
        raise ExportError(
            f"a NIR neuron has one response: Delta or Exponential for LIF, Linear() or Step for "
            f"Neurons; {name!r} has {sorted(map(str, responses))}"
        )
    if ((pause < np.inf) & ((pause > 0) | (not leaky))).any():
        raise ExportError(f"NIR has no refractory period, which {name!r} needs")
    if not leaky:
        if np.any(cells.deadline < np.inf):
            raise ExportError(
                f"NIR has no deadline, which {name!r} needs; quantize the model first"
            )
        ramp = response == srm.Linear()
        taus = step * (ENDLESS if ramp else 1), step * ENDLESS
        node = _cuba(cells.n, step, *taus, v_threshold=1.0, v_reset=_SILENCED)
        return node, (dt if ramp else 1) / cells.each("threshold")
    tau, start = cells.each("tau") * unit, cells.each("initial")  # NIR's voltages start at 0
    voltages = {"v_leak": cells.rest - start, "v_threshold": cells.threshold - start}
    voltages["v_reset"] = np.where(pause > 0, _SILENCED, cells.reset - start)
    if isinstance(response, srm.Exponential):
        return _cuba(cells.n, step, response.tau * unit, tau, **voltages), step / tau
    return nir.LIF(tau=tau, r=tau / step, **voltages), step / tau / -np.expm1(-step / tau)
