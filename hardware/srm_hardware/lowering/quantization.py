"""`quantize`: from a model or a network to an integer program."""

from dataclasses import replace
from typing import Any

import numpy as np

import srm
from srm._model.coding import as_batches, time_codings
from srm.relu.units import is_converted
from srm.support import checks
from srm.support.checks import batch_size
from srm_hardware.lowering import direct, windowed
from srm_hardware.lowering.graded import GradedCode
from srm_hardware.lowering.neuron_models import models_of
from srm_hardware.lowering.rate import RateCode
from srm_hardware.lowering.staircase import Settings
from srm_hardware.programs.bundles import check_size
from srm_hardware.programs.program import Program

STEPS = 64
MAX_STEPS = 4096
_CALIBRATION_VALUES = 1 << 25
_STAIRCASES = {"rate": RateCode, "graded": GradedCode}


def quantize(
    model: srm.Model | srm.Network,
    calibration: Any = None,
    steps: int | None = None,
    *,
    code: str = "latency",
    weight_bits: int = 8,
    output_steps: int | None = None,
    dt: float | None = None,
) -> Program:
    """Return an integer program within Loihi's fields. `steps` is 64 by default.

    For a converted model, `calibration` is a batch of samples, and `steps` is the longest that a
    layer's window may be; an output's is `output_steps`, by default four times that. For a
    single-spike network, `calibration` is input spike times, whose spikes all together get `steps`
    steps. With `LIF`, at most `steps` span the shortest membrane time constant, and a sample lasts
    at least as long as the `calibration` times. For either, `dt` in place of `steps` sets the step.

    Args:
        model: A `Model` or a `Network`.
        calibration: Typical inputs, which show the ranges that the program must cover.
        steps: The resolution in time, as above.
        code: How a converted model's values travel: "latency", "rate" or "graded".
        weight_bits: The bits of a weight, from 2 to 8.
        output_steps: The steps of a converted model's output window.
        dt: The length of a step, in the network's unit of time.

    Returns:
        A `Program`, which is called like a model.

    Example:
        >>> import srm_hardware as hw
        >>> wire = srm.Projection("in", "out", [[1.0]])
        >>> net = srm.Network({"in": srm.Input(1), "out": srm.Neurons(1, 1.0)}, [wire])
        >>> program = hw.quantize(net, [[0.0], [1.0]])
        >>> program([[0.0]]).round().tolist()
        [[1.0]]
    """
    if not isinstance(model, srm.Model | srm.Network):
        raise srm.InputError(
            f"quantize takes a Model or Network, not {type(model).__name__}; call convert first"
        )
    if steps is not None and dt is not None:
        raise srm.InputError("steps and dt both set the length of a step; give only one")
    steps = STEPS if steps is None else checks.integer(steps, "steps", 2)
    if output_steps is not None:
        output_steps = checks.integer(output_steps, "output_steps", 2)
    weight_bits = checks.integer(weight_bits, "weight_bits", 2)
    if max(steps, output_steps or 0) > MAX_STEPS or weight_bits > 8:
        raise srm.InputError(f"a window has at most {MAX_STEPS} steps, and a weight 8 bits")
    if code not in ("latency", *_STAIRCASES):
        raise srm.InputError(f"code is 'latency', 'rate' or 'graded', not {code!r}")
    network = model.network if isinstance(model, srm.Model) else model
    models_of(network)  # refuses an unknown model before any work is done
    top_weight = 2 ** (weight_bits - 1) - 1
    if isinstance(model, srm.Model) and is_converted(model):
        if calibration is None or dt is not None:
            raise srm.InputError("a converted model needs calibration samples, and takes no dt")
        check_size(network.projections)
        times = _spike_times(model, network, calibration)
        if code in _STAIRCASES:
            if output_steps is not None:
                raise srm.InputError("output_steps is for the latency code")
            return _STAIRCASES[code](model, times, Settings(steps, steps, top_weight)).program()
        return windowed.lower(
            model, times, steps=steps, output_steps=output_steps, top_weight=top_weight
        )
    if code != "latency":
        raise srm.InputError(f"the {code} code is for a converted model; others keep their spikes")
    if output_steps is not None:
        raise srm.InputError("output_steps is for a converted model; others have only steps or dt")
    if dt is not None:
        dt = checks.number(dt, "dt", "finite and > 0")
    network = network.canonical()
    check_size(network.projections)
    model = replace(model, network=network) if isinstance(model, srm.Model) else network
    given = None if calibration is None else _spike_times(model, network, calibration)
    return direct.lower(model, given, steps=steps, dt=dt, top_weight=top_weight)


def _spike_times(model: Any, network: srm.Network, calibration: Any) -> dict[str, Any]:
    """Encode evenly spaced calibration samples, as many as are affordable."""
    if not network.names(srm.Input):
        raise srm.InputError("this network has no Input, so it takes no calibration")
    batches = as_batches(calibration, getattr(model, "encoders", time_codings(network)[0]))
    count = batch_size(batches)
    if not count:
        raise srm.InputError("the calibration batch is empty")
    most = np.clip(_CALIBRATION_VALUES // network.neuron_count, 64, 4096)
    rows = np.linspace(0, count - 1, min(count, most)).astype(int)
    batches = {name: batch[rows] for name, batch in batches.items()}
    if isinstance(model, srm.Model):
        return model.encode(batches)
    return {name: checks.times(batch, "calibration") for name, batch in batches.items()}
