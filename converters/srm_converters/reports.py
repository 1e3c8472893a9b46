"""What each population of a model costs: its size, spikes, work and timing."""

import math
import threading
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

import srm
from srm._network.weights import fan_out, synapse_count
from srm.support.checks import Array
from srm.support.parallel import Progress
from srm.support.text_tables import render

_LEVELS = 256  # values that the stated timing resolution tells apart


@dataclass(frozen=True)
class LayerReport:
    """One population. Figures from samples are means per sample, and None without samples.

    Example:
        >>> import torch
        >>> from srm_converters import convert, report
        >>> source = torch.nn.Linear(3, 2)
        >>> model = convert(source, input_range=(0, 1))
        >>> report(model).layers[-1].neurons
        2
    """

    name: str
    neurons: int
    synapses: int
    window: str  # "proven", "calibrated", or "" if it has none
    early_spikes: float | None = None  # before the deadline, if there is one
    deadline_spikes: float | None = None
    operations: float | None = None  # spikes that arrive at its synapses
    latency: float | None = None  # its latest spike in any sample
    resolution: float | None = None  # 1/256 of the time that its spikes spread over


@dataclass(frozen=True, repr=False)
class Report:
    """A row for each population. It prints as a table.

    Example:
        >>> import torch
        >>> from srm_converters import convert, report
        >>> source = torch.nn.Linear(3, 2)
        >>> model = convert(source, input_range=(0, 1))
        >>> report(model).total("synapses")
        8
    """

    layers: tuple[LayerReport, ...]
    notes: tuple[str, ...]

    def total(self, figure: str) -> float:
        """Sum one field of `LayerReport` over the populations."""
        return sum(getattr(layer, figure) or 0 for layer in self.layers)

    def as_dict(self) -> dict[str, Any]:
        """Return plain data, for JSON."""
        return asdict(self)

    def __repr__(self) -> str:
        columns = {"Neurons": "neurons", "Synapses": "synapses", "Window": "window"}
        if self.layers[0].latency is not None:
            columns |= {
                "Spikes before\ndeadline": "early_spikes",
                "Spikes at\ndeadline": "deadline_spikes",
            }
            columns |= {
                "Synaptic\noperations": "operations",
                "Latency": "latency",
                "Resolution": "resolution",
            }
        summed = [
            f if f not in ("window", "latency", "resolution") else None for f in columns.values()
        ]
        rows = [
            [layer.name, *(_cell(getattr(layer, f)) for f in columns.values())]
            for layer in self.layers
        ]
        total = ["Total", *(_cell(self.total(f)) if f else "" for f in summed)]
        return "\n".join([render(("Population", *columns), rows, total), *self.notes])


def _cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class _Tally:
    """Running totals of one population's spikes."""

    def __init__(self, population: srm.Population) -> None:
        self.deadline = getattr(population, "deadline", math.inf)
        self.counts = np.zeros(population.n)
        self.at_deadline = 0
        self.first, self.last = math.inf, -math.inf

    def add(self, times: Array) -> None:
        fired = np.isfinite(times)
        self.counts += fired.sum(axis=0)
        self.at_deadline += int((fired & (times == self.deadline)).sum())
        self.first = min(self.first, float(times.min()))
        self.last = max(self.last, float(times.max(where=fired, initial=-math.inf)))


def report(
    model: srm.Model, x: Any = None, threads: int | None = None, *, progress: Progress | None = None
) -> Report:
    """Describe a model by population. With a batch `x`, simulate it and count the spikes too.

    Args:
        model: Any `srm.Model`.
        x: A batch of inputs. Without one, the report has only sizes and windows.
        threads: How many threads simulate.
        progress: A function that is told of the samples done.

    Returns:
        A row for each population. It prints as a table.

    Example:
        >>> import torch
        >>> from srm_converters import convert, report
        >>> model = convert(torch.nn.Linear(3, 2), input_range=(0, 1))
        >>> report(model).total("neurons")  # three inputs, two outputs and a clock
        6
    """
    if not isinstance(model, srm.Model):
        raise srm.InputError(f"report takes a Model, not {type(model).__name__}")
    network = model.network
    tallies = {name: _Tally(population) for name, population in network.populations.items()}
    lock = threading.Lock()

    def count(_: slice, times: Mapping[str, Array]) -> None:
        with lock:
            for name, tally in tallies.items():
                tally.add(times[name])

    samples = 0
    if x is not None:
        batches = model.batches(x)
        samples = len(next(iter(batches.values())))
        if not samples:
            raise srm.InputError("x holds no samples; leave it out for a report of the sizes")
        model.stream(batches, count, threads, progress)
    layers = []
    for name, incoming in network.incoming().items():
        tally = tallies[name]
        window = model.windows.get(name)
        row = LayerReport(
            name=name,
            neurons=len(tally.counts),
            synapses=sum(synapse_count(p.weights) for p in incoming),
            window="" if window is None else "proven" if window.proven else "calibrated",
        )
        if samples:
            operations = sum(fan_out(p.weights) @ tallies[p.source].counts for p in incoming)
            row = replace(
                row,
                early_spikes=float((tally.counts.sum() - tally.at_deadline) / samples),
                deadline_spikes=tally.at_deadline / samples,
                operations=float(operations / samples),
                latency=max(tally.last, 0),
                resolution=max(tally.last - tally.first, 0) / _LEVELS or None,
            )
        layers.append(row)
    notes = [
        f"The decoder applies {d.head} to {d.population!r}; the spikes carry the values before it."
        for d in model.decoders
        if d.head
    ]
    return Report(tuple(layers), tuple(notes))
