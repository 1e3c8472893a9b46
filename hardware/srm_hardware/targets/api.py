"""The public functions of the targets. Each imports its target on first use."""

from typing import TYPE_CHECKING

from srm.support.writing import PathLike
from srm_hardware.programs.program import Program, as_program

if TYPE_CHECKING:
    from srm_hardware.targets.lava_export import LavaExport
    from srm_hardware.targets.netx_export import NetxExport


def to_lava(program: Program, path: PathLike | None = None) -> "LavaExport":
    """Return the program as stock Lava processes, with `run`, `spikes`, `build` and `save`.

    Args:
        program: What `quantize` returned.
        path: The file to write.

    Returns:
        The export. Only its `run`, `spikes`, `payloads` and `build` need Lava.

    Example:
        >>> import srm_hardware as hw
        >>> wire = srm.Projection("in", "out", [[1.0]])
        >>> net = srm.Network({"in": srm.Input(1), "out": srm.Neurons(1, 1.0)}, [wire])
        >>> program = hw.quantize(net, [[0.0], [1.0]], steps=64)
        >>> list(hw.to_lava(program).description["layers"])
        ['out']
    """
    from srm_hardware.targets.lava_export import LavaExport

    exported = LavaExport(as_program(program))
    if path is not None:
        exported.save(path)
    return exported


def to_netx(program: Program, path: PathLike) -> "NetxExport":
    """Write a chain of layers as a netx file. The result has `run(x)` and `spikes(x)`.

    Args:
        program: What `quantize` returned.
        path: The file to write.

    Returns:
        The export, which runs the file through netx's loader.

    Example:
        >>> import srm_hardware as hw
        >>> import torch
        >>> from srm_converters import convert
        >>> model = convert(torch.nn.Linear(2, 2), input_range=(0, 1))
        >>> x = np.random.default_rng(0).random((50, 2))
        >>> import tempfile
        >>> folder = tempfile.TemporaryDirectory()
        >>> export = hw.to_netx(hw.quantize(model, x, 16), f"{folder.name}/network.net")
        >>> folder.cleanup()
    """
    from srm_hardware.targets.netx_export import NetxExport

    exported = NetxExport(as_program(program))
    exported.save(path)
    return exported
