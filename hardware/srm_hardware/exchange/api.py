"""The public functions for NIR and snnTorch. Each imports its library on first use."""

from typing import Any

import srm
from srm.errors import require
from srm.support import checks
from srm.support.writing import PathLike
from srm_hardware.programs.program import Program, as_program


def to_nir(
    thing: Program | srm.Network,
    path: PathLike | None = None,
    *,
    dt: float | None = None,
    unit: float = 1.0,
) -> Any:
    """Return a `nir.NIRGraph`, and write it if there is a `path`.

    A `Network` is not quantised. Its times are multiplied by `unit` (1e-3 turns ms into seconds),
    and `dt` is the simulator's step in its own unit: by default, what becomes 1e-4. A `Program`
    takes neither, since `quantize` has set its step. snnTorch and Norse both run the graph at a
    step of 1e-4 seconds. It has one Input and one Output, which `metadata["coding"]` describes.

    Args:
        thing: A `Program` in the latency or the rate code, or a `Network`.
        path: The file to write.
        dt: The step of the simulator that will read a network.
        unit: The network's unit of time, in seconds.

    Returns:
        The graph.

    Example:
        >>> import srm_hardware as hw
        >>> wire = srm.Projection("in", "out", [[1.0]])
        >>> net = srm.Network({"in": srm.Input(1), "out": srm.Neurons(1, 1.0)}, [wire])
        >>> program = hw.quantize(net, [[0.0], [1.0]], steps=64)
        >>> type(hw.to_nir(program)).__name__
        'NIRGraph'
    """
    nir = require("nir", "hardware")
    from srm_hardware.exchange.nir_networks import network_to_nir
    from srm_hardware.exchange.nir_neurons import STEP
    from srm_hardware.exchange.nir_programs import program_to_nir
    from srm_hardware.targets.hdf5 import write_hdf5

    unit = checks.number(unit, "unit", "finite and > 0")
    if isinstance(thing, srm.Network):
        own = (cells.dt for cells in thing.populations.values() if isinstance(cells, srm.Stepped))
        dt = next(own, STEP / unit) if dt is None else dt
        dt = checks.number(dt, "dt", "finite and > 0")
        graph = network_to_nir(thing.canonical(), dt, unit)
    else:
        program = as_program(thing)
        if dt is not None or unit != 1:
            raise srm.InputError("dt and unit are for a Network; quantize sets a Program's step")
        graph = program_to_nir(program)
    if path is not None:
        write_hdf5(path, lambda stream: nir.write(stream, graph))
    return graph


def to_snntorch(program: Program) -> Any:
    """Return a `torch.nn.Module` of snnTorch neurons, which gives what the program gives.

    Args:
        program: What `quantize` returned.

    Returns:
        The module.

    Example:
        >>> import srm_hardware as hw
        >>> wire = srm.Projection("in", "out", [[1.0]])
        >>> net = srm.Network({"in": srm.Input(1), "out": srm.Neurons(1, 1.0)}, [wire])
        >>> program = hw.quantize(net, [[0.0], [1.0]], steps=64)
        >>> hw.to_snntorch(program)([[0.0]]).round().tolist()
        [[1.0]]
    """
    require("snntorch", "snntorch")
    from srm_hardware.exchange.snntorch_export import SnnTorchProgram

    return SnnTorchProgram(as_program(program))
