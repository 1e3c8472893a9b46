"""The Python half of a linear group: its tables, and its state for a checkpoint."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from srm._events.groups import driver
from srm._events.groups.base import Group, Shape, State
from srm._events.groups.linear import arrivals, epochs  # noqa: F401  (they implement the driver)
from srm._events.groups.linear.tables import LEVELS, NO_EPOCHS, PART, LinearTables
from srm._linear.layout import StateLayout
from srm._linear.state import MEMBRANE, SLACK, has_steady_ramp, propagate_each
from srm.errors import InputError
from srm.support.checks import Array
from srm.support.simd import aligned_zeros

_LEAST_IN_EPOCHS = 32  # neurons
_STIFF = 1e4  # with rates further apart than this, epochs would be too short to pay
_COUNTS = ("passes", "forecasts", "arrivals")


class LinearGroup(Group):
    """Neurons with a closed form between events. A model adds its leak, rest and reset."""

    tables_class: ClassVar[type[LinearTables]]

    def __init__(self, name: str, population: Any, shapes: Sequence[Shape], start: float) -> None:
        super().__init__(name, population, shapes, start)
        self.layout = StateLayout.of(term for shape in shapes for term in shape)
        self.states = aligned_zeros(population.n, self.layout.width)
        self.thresholds = np.zeros(population.n)
        self.cells["threshold"] = population.threshold
        self.cells["anchor"] = start
        rates = np.append(self.layout.channels["rate"], self.leaks())
        rates = rates[rates > 0]
        self.time_scale = 1 / rates.max() if len(rates) else self._refractory_scale()
        self.longest_epoch = 0.0
        if len(rates) and rates.max() <= _STIFF * rates.min() and self.can_use_epochs():
            self.longest_epoch = 2.0 ** math.floor(math.log2(self.time_scale))
            self.first_review = start + self.longest_epoch / 8

    def _refractory_scale(self) -> float:
        periods = np.ravel(self.population.refractory)
        return 16 * float(periods[periods > 0].min(initial=np.inf))

    def leaks(self) -> Array:
        """Return the membranes' rates: one for all or one each, and 0 for no membrane."""
        return np.zeros(1)

    def can_use_epochs(self) -> bool:
        """Whether enough neurons move alike. Ramps must end exactly, which epochs would blur."""
        alike = np.ptp(self.leaks()) == 0 and not has_steady_ramp(self.layout.channels)
        return self.population.n >= _LEAST_IN_EPOCHS and alike

    def build_tables(self, workers: int) -> LinearTables:
        layout, longest = self.layout, self.longest_epoch
        kicks = np.array([layout.kick(shape) for shape in self.shapes]).reshape(-1, layout.width)
        bounds = gains = series = np.zeros((0, 0, 0))
        if longest:
            leak = float(self.leaks()[0])
            bounds = np.ascontiguousarray(epochs.slot_bounds(layout, leak, longest))
            gains = np.ascontiguousarray(epochs.kick_gains(kicks, bounds))
            series = epochs.kick_series(kicks, layout, leak, longest)
        parts = np.zeros(workers, PART)
        parts["level"], parts["origin"] = NO_EPOCHS, self.start
        self.reset_thresholds()
        return self.tables_class(
            cells=self.cells,
            states=self.states.reshape(-1),
            width=layout.width,
            channels=layout.channels,
            thresholds=self.thresholds,
            kicks=kicks,
            onsets=np.array([shape[0].onset for shape in self.shapes], np.float64),
            parts=parts,
            scratch=aligned_zeros(workers, layout.width + 8, layout.width),  # a cache line apart
            next_level=np.array([LEVELS // 2 if longest else NO_EPOCHS]),
            longest_epoch=longest,
            bounds=bounds,
            gains=gains,
            kick_series=series,
        )

    def reset_thresholds(self) -> None:
        """Count each threshold from where the potential rests, or make it inf if refractory."""
        raise NotImplementedError

    def states_at(self, time: float) -> Array:
        """Return a copy of the (neurons, width) states, as of `time`."""
        part = self.tables.parts[0]
        since = self.cells["anchor"] if part["level"] == NO_EPOCHS else part["origin"]
        states, size = self.states.copy(), len(self.states)
        elapsed = np.full(size, time - since)
        propagate_each(self.layout.channels, np.full(size, self.leaks()), states, elapsed)
        return states

    def state(self, time: float) -> State:
        synaptic = self.layout.by_channel(self.states_at(time))
        return super().state(time) | synaptic | {"current": self.cells["current"].copy()}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        rates = np.ravel(state["rates"]).tolist()
        levels = self.stored(state, "levels", len(rates))
        slopes = self.stored(state, "slopes", len(rates))
        for rate, slot, ramp in self.layout.channels.tolist():
            if rate not in rates:
                raise InputError(f"the state of {self.name!r} lacks the time constant {1 / rate:g}")
            self.states[:, slot] = levels[:, rates.index(rate)]
            if ramp:
                self.states[:, slot + 1] = slopes[:, rates.index(rate)]
        self.cells["current"] = self.stored(state, "current")
        self.states[:, SLACK] = np.where(self.cells["task"] == driver.RELEASE, np.inf, 0.0)
        self.reset_thresholds()

    def working_state(self) -> State:
        # All parts are at one level and origin, and only the sums of their counts matter.
        parts = self.tables.parts
        for name in _COUNTS:
            parts[name] = [parts[name].sum()] + [0] * (len(parts) - 1)
        return super().working_state() | {
            "states": self.states,
            "anchor": self.cells["anchor"],
            "steepest": self.cells["steepest"],
            "next_level": self.tables.next_level,
            **{name: parts[name][:1] for name in ("level", "origin", *_COUNTS)},
        }

    def check_working_state(self) -> bool:
        parts = self.tables.parts
        parts["level"], parts["origin"] = parts["level"][0], parts["origin"][0]
        self.reset_thresholds()
        levels = np.append(parts["level"], self.tables.next_level)
        top = LEVELS - 1 if self.longest_epoch else NO_EPOCHS
        usable = levels.min() >= NO_EPOCHS and levels.max() <= top
        finite = np.isfinite(self.states[:, MEMBRANE:]).all()
        return bool(super().check_working_state() and usable and finite)
