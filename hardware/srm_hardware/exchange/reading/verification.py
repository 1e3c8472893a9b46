"""`verify_import`: compare an imported network's spikes with those of its source module."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import srm
from srm._model.coding import time_codings
from srm.errors import require
from srm.support import checks
from srm.support.checks import Array
from srm.support.text_tables import render

_READOUT_TOLERANCE = 1e-4  # of the largest potential, for a source in float32
_TIED_SHARE = 0.01  # of the samples, in which float32 may decide a threshold test otherwise


@dataclass(frozen=True, repr=False)
class ImportCheck:
    """How an imported network's output compares with its source's. It prints as a table."""

    samples: int
    different: int  # samples whose output differs in any step
    first_difference: tuple[int, int] | None  # the sample and step of the earliest one
    agreement: float  # share of the samples whose largest summed output is the source's

    @property
    def passed(self) -> bool:
        """Whether at most one sample in a hundred differs, as ties in float32 can cause."""
        return self.different <= _TIED_SHARE * self.samples

    def __repr__(self) -> str:
        first = self.first_difference
        rows = [
            ("Samples", f"{self.samples:,}"),
            ("With the same output at every step", f"{self.samples - self.different:,}"),
            ("First difference", f"sample {first[0]}, step {first[1]}" if first else "none"),
            ("Same prediction", f"{self.agreement:.2%}"),
            ("Result", "passed" if self.passed else "FAILED: check dt and reset"),
        ]
        return render(("Import against source", ""), rows)


def verify_import(
    network: srm.Network, source: Any, x: Any, threads: int | None = None
) -> ImportCheck:
    """Run an imported network and its source on the same input, and compare them step by step.

    Args:
        network: What `from_nir` returned, with one input and one output.
        source: A module of Sinabs; one of Norse that returns its output and its state; or one of
            snnTorch that takes a step per call. Anything else is called once with all of `x`.
        x: (steps, samples, ...) counts of spikes, or analogue values.
        threads: How many to use.

    Returns:
        The comparison, whose `passed` says whether the import holds.

    Example:
        >>> import srm_hardware as hw
        >>> wire = srm.Projection("in", "out", [[2.0]], response=srm.Delta())
        >>> net = srm.Network({"in": srm.Input(1), "out": srm.Stepped(1, dt=1)}, [wire])
        >>> hw.verify_import(net, lambda x: x, np.eye(3)[:, :, None]).passed
        True
    """
    encoders, decoders = time_codings(network)
    if not (len(encoders) == len(decoders) == 1 and network.names(srm.Stepped)):
        raise srm.InputError("verify_import needs a stepped network with one input and one output")
    x, name = checks.constant(x, "x"), decoders[0].population
    if x.ndim < 3 or not x.size or x[0, 0].size != encoders[0].shape[0]:
        raise srm.InputError(f"x must be (steps, samples, {encoders[0].shape[0]}), not {x.shape}")
    ours = _outputs(network, name, x, threads)
    theirs = checks.real_array(_runner(source)(x), "the source's output")
    if theirs.shape[:2] != x.shape[:2] or theirs.size != ours.size:
        raise srm.InputError(f"the source gives shape {theirs.shape}, but {name!r} {ours.shape}")
    theirs = theirs.reshape(ours.shape)
    differs = ~(np.abs(ours - theirs) <= _READOUT_TOLERANCE * np.abs(theirs).max()).all(axis=2)
    step, sample = np.unravel_index(differs.argmax(), differs.shape)
    return ImportCheck(
        samples=x.shape[1],
        different=int(differs.any(axis=0).sum()),
        first_difference=(int(sample), int(step)) if differs.any() else None,
        agreement=float(np.mean(ours.sum(axis=0).argmax(1) == theirs.sum(axis=0).argmax(1))),
    )


def _outputs(network: Any, name: str, x: Array, threads: int | None) -> Array:
    """Return a population's (steps, samples, neurons) spikes or potentials."""
    cells, (entry,), steps = network.populations[name], network.names(srm.Input), len(x)
    samples = x.reshape(steps, x.shape[1], -1).swapaxes(0, 1)
    if ((x >= 0) & (x == np.floor(x))).all():
        inputs: Any = [srm.Spikes.from_raster(sample, cells.dt) for sample in samples]
    else:
        inputs = [srm.Current(np.arange(steps) * cells.dt, sample) for sample in samples]
    variants = [{"inputs": {entry: own}} for own in inputs]
    runs = srm.simulate_many(network, variants, threads, duration=steps * cells.dt, record=[name])
    if cells.is_readout:
        return np.stack([run.readouts[name] for run in runs], axis=1)
    return np.stack([run.spikes[name].to_raster((steps, cells.n), cells.dt) for run in runs], 1)


def _runner(source: Any) -> Callable[[Array], Any]:
    """Return a function from (steps, samples, ...) inputs to such outputs, from a fresh state."""
    if not hasattr(source, "modules"):
        return source
    torch = require("torch", "torch")
    packages = {type(part).__module__.partition(".")[0] for part in source.modules()}
    run = next((_RUNNERS[name] for name in _RUNNERS if name in packages), lambda f, x: _first(f(x)))
    dtype = next(source.parameters(), torch.zeros(())).dtype

    def run_copy(x: Array) -> Any:
        with torch.no_grad():
            # A state that came from training is no leaf, which deepcopy would refuse.
            states = {id(own): own.detach().clone() for own in _tensors(source, torch)}
            return run(copy.deepcopy(source, states).eval(), torch.tensor(x, dtype=dtype))

    return run_copy


def _tensors(source: Any, torch: Any) -> list[Any]:
    held = [own for part in source.modules() for own in vars(part).values()]
    return [own for own in (*held, *source.buffers()) if torch.is_tensor(own)]


def _first(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def _run_snntorch(module: Any, x: Any) -> Any:
    for part in module.modules():
        if hasattr(part, "reset_mem"):
            part.reset_mem()
    return np.stack([_first(module(step)).numpy().copy() for step in x])


def _run_norse(module: Any, x: Any) -> Any:
    outputs, state = [], None
    for step in x:
        output, state = module(step, state)
        outputs.append(output.numpy())
    return np.stack(outputs)


def _run_sinabs(module: Any, x: Any) -> Any:
    """Its samples come first, and its Squeeze layers take them joined with the steps."""
    steps, samples = x.shape[:2]
    x = x.swapaxes(0, 1)
    squeezed = [part for part in module.modules() if hasattr(part, "squeeze_init")]
    for part in squeezed:
        part.squeeze_init(samples, steps)
    for part in module.modules():
        if hasattr(part, "reset_states"):
            part.reset_states()
    output = module(x.flatten(0, 1) if squeezed else x)
    return output.reshape(samples, steps, -1).swapaxes(0, 1)


_RUNNERS = {"snntorch": _run_snntorch, "norse": _run_norse, "sinabs": _run_sinabs}
