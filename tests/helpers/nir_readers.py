"""snnTorch and Norse, reading a NIR file through their own importers."""

import json

import nir
import numpy as np
import pytest
import torch
from snntorch.import_nir import import_from_nir

from srm_hardware.targets import standalone

norse = pytest.importorskip("norse.torch")

READERS = {
    "snntorch": import_from_nir,
    "norse": lambda graph: norse.from_nir(graph, dt=1e-4),
}


def coding_in(path):
    return json.loads(nir.read(path).metadata["coding"])


def run(reader, path, spikes):
    """Return the (samples, steps, channels) output for (samples, steps, ...) input spikes."""
    module, state, outputs = READERS[reader](nir.read(path)), None, []
    with torch.no_grad():
        for step in torch.tensor(spikes).unbind(1):
            output, state = module(step.float(), state)
            outputs.append(output)
    return torch.stack(outputs, 1).numpy()


def outputs(reader, path, x):
    """Return the outputs of a program's file for a batch."""
    coding = coding_in(path)
    given = run(reader, path, standalone.encode(coding, {coding["inputs"][0]["name"]: x}))
    return [
        standalone.decode(output, given.sum(1, np.float64) if output.get("readout") else given)
        for output in coding["outputs"]
    ]
