"""Opening a NIR file, and settling what it leaves open: the reading, the step and the reset."""

import json
import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import nir
import numpy as np

import srm
from srm.support import checks
from srm_hardware.errors import ResetWarning
from srm_hardware.exchange.nir_neurons import STEP
from srm_hardware.exchange.reading.continuous import continuous_network
from srm_hardware.exchange.reading.stepped import EXACT_RESETS, Options, stepped_network
from srm_hardware.exchange.reading.structure import Structure, structure_of
from srm_hardware.exchange.reading.tools import TOOLS, is_like_snntorch, writer_of

_TIMED = (nir.LIF, nir.CubaLIF, nir.LI, nir.CubaLI, nir.Delay)


def read_graph(source: Any) -> Any:
    """Return a graph as it is, or read it from a path."""
    if isinstance(source, nir.NIRGraph):
        return source
    if not isinstance(source, str | os.PathLike):
        raise srm.InputError(f"expected a path or a nir.NIRGraph, not {type(source).__name__}")
    try:
        graph = nir.read(source, type_check=False)  # exporters misstate the types
    except KeyError as error:
        raise srm.InputError(
            f"{source} is no whole NIR graph: it lacks the entry {error}"
        ) from error
    except (OSError, ValueError, TypeError, AssertionError, AttributeError) as error:
        cause = str(error) or "a node's kind is unknown, or its parameters do not fit"
        raise srm.InputError(f"cannot read {source} as a NIR graph: {cause}") from error
    return graph


def network_of(
    graph: Any, dt: float | None, continuous: bool | None, given: Mapping[str, Any]
) -> srm.Network:
    """Return the network. `given` holds the caller's choices among the fields of `Options`."""
    coding = json.loads(graph.metadata.get("coding", "{}"))
    if continuous is None:
        continuous = bool(coding) and not coding.get("stepped") and not given
    if continuous and given:
        raise srm.InputError(f"{next(iter(given))} is for steps, which continuous=True has not")
    structure = structure_of(graph, follows_notes=bool(continuous))
    tool = given.get("tool", "nir" if continuous or coding else writer_of(structure))
    if not isinstance(tool, str) or tool not in TOOLS:
        raise srm.InputError(f"tool is one of {list(TOOLS)}, not {tool!r}")
    if dt is None:
        timed = any(isinstance(node, _TIMED) for node in structure.nodes.values())
        dt = graph.metadata.get("dt", TOOLS[tool].step or (STEP if timed else 1.0))
    dt = checks.number(dt, "dt", "finite and > 0")
    if continuous:
        network = continuous_network(structure, dt)
    else:
        options = _options(structure, dt, {**given, "tool": tool}, is_ours=bool(coding))
        network = stepped_network(structure, options)
    return _renamed(network, {key: name for name, key in coding.get("nodes", {}).items()})


def _options(structure: Structure, dt: float, given: Mapping[str, Any], is_ours: bool) -> Options:
    tool = TOOLS[given["tool"]]
    options = Options(dt, "", tool.reset, -np.inf, tool.bursts)._replace(**given)
    if options.reset not in (resets := ("zero", "subtract", *EXACT_RESETS)):
        raise srm.InputError(f"reset is one of {resets}, not {options.reset!r}")
    if options.tool == "nir" and not ("reset" in given or is_ours) and is_like_snntorch(structure):
        message = (
            "this graph seems to come from snnTorch, which writes a reset to zero even for neurons "
            "that subtract their threshold, its default; pass reset='subtract' or reset='zero'"
        )
        warnings.warn(message, ResetWarning, stacklevel=4)
    return options


def _renamed(network: srm.Network, saved: Mapping[str, str]) -> srm.Network:
    """Give back the names that `to_nir` had to change, unless two would then be the same."""
    names = {key: saved.get(key, key) for key in network.populations}
    if not saved or len(set(names.values())) < len(names):
        return network
    return srm.Network(
        {names[key]: own for key, own in network.populations.items()},
        [replace(p, source=names[p.source], target=names[p.target]) for p in network.projections],
    )
