"""A network made ready for the scheduler, and the Python half of the scheduler's loop."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from srm._events import buffers, scheduler, tables
from srm._events.groups import Group, group_for
from srm._events.groups.driver import BURST
from srm._events.logs import SpikeLogs
from srm._events.routes import Incoming, build_synapses
from srm._events.tables import NONE, Probes, Traffic, Train
from srm._events.tapes import skip_direct
from srm._events.team import Team
from srm._network.network import Network
from srm._network.ordering import in_firing_order
from srm._network.projection import Projection
from srm.errors import LimitError, SRMError
from srm.populations import Population
from srm.support import checks
from srm.support.checks import Array
from srm.support.parallel import idle_cores, thread_count
from srm.support.pinned import pin

_BYTES_PER_NEURON = 250
_NEURONS_PER_THREAD = 4096  # by default; fewer do not pay for the meetings
_MANY_SYNAPSES = 1 << 22  # with more, a second share costs little while its core is busy
_LEAST_WINDOW = 2.0**-10  # of the shortest time scale, for threads to pay
_LEASH = 4  # shortest time scales


class Engine:
    """A network's state, and the means to advance it. Populations are numbered in firing order."""

    def __init__(self, network: Network, threads: int | None, start: float) -> None:
        network.check_magnitudes()
        threads = threads if threads is None else checks.integer(threads, "threads")
        populations, projections = network.populations, network.all_projections()
        simulated = {name: own.n for name, own in populations.items() if own.receives_spikes}
        checks.memory(_BYTES_PER_NEURON * sum(simulated.values()), "simulating these neurons")
        loops = in_firing_order(list(populations), projections)
        self.names = [name for loop in loops for name in loop]
        self.index_of = {name: index for index, name in enumerate(self.names)}
        onto: dict[str, list[Projection]] = {name: [] for name in self.names if name in simulated}
        for projection in projections:
            onto[projection.target].append(projection)
        built = {name: _new_group(name, populations[name], onto[name], start) for name in onto}
        self.groups: dict[str, Group] = {name: built[name][0] for name in simulated}
        incoming = [own for _, routed in built.values() for own in routed]
        lookahead = _least_lag(own for own in incoming if own.projection.source in simulated)
        time_scale = min((group.time_scale for group in self.groups.values()), default=np.inf)
        workers = 1
        splits = all(group.splits for group in self.groups.values())
        if splits and time_scale < np.inf and lookahead >= _LEAST_WINDOW * time_scale:
            synapse_count = sum(len(own.columns.neurons) for own in incoming)
            workers = _worker_count(threads, sum(simulated.values()), synapse_count)
        sizes = np.array([simulated.get(name, 0) for name in self.names])
        bounds = np.arange(workers + 1)[:, None] * sizes // workers
        synapses = build_synapses(incoming, self.index_of, bounds)
        self.logs = SpikeLogs(sizes, synapses.routes)
        ports = buffers.new_ports(bounds, synapses.routes, incoming, start)
        self.traffic = pin(buffers.new_traffic(ports, synapses, self.logs))
        self.team = Team(workers)
        control = self.traffic.control
        control["now"] = control["next_review"] = start
        control["lookahead"] = lookahead
        control["leash"] = min(lookahead, _LEASH * time_scale)
        for field in ("end", "furthest"):
            self.traffic.workers[field] = -np.inf
        self._note_loops(loops)
        for group in self.groups.values():
            group.split(workers)
        self._linked = False

    def _note_loops(self, loops: Sequence[Sequence[str]]) -> None:
        lengths = np.array([len(loop) for loop in loops])
        groups = self.traffic.groups
        groups["stop_peer"] = np.repeat(np.cumsum(lengths), lengths)
        groups["first_peer"] = groups["stop_peer"] - np.repeat(lengths, lengths)
        groups["next_review"] = np.inf
        for name, group in self.groups.items():
            groups["next_review"][self.index_of[name]] = group.first_review

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _linked=False)  # a copy's tables have other addresses

    def prepare(self, probes: Probes) -> None:
        """Compile all that a run will call. That takes a while, and may be interrupted."""
        entries = self.traffic.groups
        for name, group in () if self._linked else self.groups.items():
            for field, address in group.addresses(self.traffic).items():
                entries[field][self.index_of[name]] = address
        for index in np.unique(probes.groups) if len(probes.groups) else ():
            entries["potential"][index] = self.groups[self.names[index]].potential_address()
        if not self._linked:
            closed = np.full((2, 1), scheduler.CLOSED)
            scheduler.advance(self.traffic, probes, 0.0, closed, 1)
        if len(probes.times):
            self.traffic.control["next_sample"] = len(probes.times)
            scheduler.take_last_samples(self.traffic, probes)
        self.traffic.control["next_sample"] = 0
        self._linked = True

    @property
    def now(self) -> float:
        """The time before which every event is handled."""
        return float(self.traffic.control["now"][0])

    def first_clean_stop(self) -> float:
        """Return the first time at which a run could end, or inf in the middle of a window."""
        workers = self.traffic.workers
        if workers["stopped"].any() or workers["fired"].any():
            return np.inf
        return float(np.nextafter(max(self.now, workers["furthest"].max()), np.inf))

    def ports(self, name: str) -> Array:
        """Return a view of a population's ports, one for each worker."""
        return self.traffic.ports[:, self.index_of[name]]

    def inject(self, name: str, currents: Array) -> None:
        """Give each neuron of a group a new constant current, from now on."""
        self.groups[name].inject(self.now, currents)
        self.ports(name)["due"] = self.ports(name)["next_pass"] = self.now

    def advance(self, stop: float, given: Mapping[str, Train], probes: Probes) -> dict[str, Train]:
        """Log more spikes of sources, work towards `stop` for a moment, and return new spikes."""
        self._log(given)
        counts = self.logs.table["count"].copy()
        self.traffic.workers["work"] = 0
        self.traffic.control["everything_new"] = True
        self.team.run(partial(scheduler.advance, self.traffic, probes, stop))
        if self.traffic.workers["stopped"].any():
            for worker, index in np.argwhere(self.traffic.ports["status"]):
                self._unblock(self.traffic.ports[worker, index])
        fired = np.flatnonzero(self.logs.table["count"] > counts)
        return {self.names[index]: self.logs.since(index, counts[index]) for index in fired}

    def _log(self, given: Mapping[str, Train]) -> None:
        trains = {self.index_of[name]: train for name, train in given.items()}
        if self.logs.extend(trains, self.traffic.ports["fired"].sum(axis=0), self.now):
            logs = self.logs
            self.traffic = pin(
                self.traffic._replace(log_times=logs.times, log_neurons=logs.neurons)
            )

    def _unblock(self, port: Array) -> None:
        name = self.names[port["group"]]
        if port["status"] == tables.RUNAWAY:
            raise LimitError(
                f"runaway activity at time {port['furthest']:g}: in {name!r}, neuron "
                f"{port['culprit']} fired {BURST} times in next to no time; give it a refractory "
                "period, a stronger after_spike kernel or less drive"
            )
        if port["status"] == tables.CRASHED:
            raise SRMError(f"the code that simulates {name!r} failed with the error printed above")
        tape_full = port["status"] == tables.TAPE_FULL
        enlarge = buffers.with_longer_tape if tape_full else buffers.with_larger_outbox
        self.traffic = pin(enlarge(self.traffic, port))
        port["status"] = tables.RUNNING

    def spikes_under_way(self) -> dict[str, Train]:
        """Return the spikes that may not have arrived everywhere yet."""
        return {self.names[index]: own for index, own in self.logs.under_way(self.now).items()}

    def resume(self, under_way: Mapping[str, Train]) -> None:
        """Give a new engine spikes that have made all their arrivals before `now`."""
        self._log(under_way)
        sources = self.traffic.routes["source"]
        self.traffic.seen[:, : len(sources)] = self.logs.table["count"][sources]
        self._list_afresh()

    def withdraw(self, time: float) -> dict[str, Train]:
        """Take the sources' logged spikes from `time` on, which is after `now`, out again."""
        sources = (name for name in self.names if name not in self.groups)
        trains = {name: self.logs.withdraw(self.index_of[name], time) for name in sources}
        self._list_afresh()
        return trains

    def _list_afresh(self) -> None:
        """Drop the tapes and direct lists, so that they are written again from the logs."""
        traffic: Traffic = self.traffic
        ports, sources = traffic.ports, traffic.routes["source"]
        seen = traffic.seen[:, : len(sources)]
        np.minimum(seen, self.logs.table["count"][sources], out=seen)
        for field in ("tape_read", "tape_written", "direct_read", "direct_written"):
            ports[field] = 0
        ports["tape_end"] = np.where(ports["stop_route"] > ports["first_route"], self.now, np.inf)
        if (ports["direct_route"] != NONE).any():
            skip_direct(traffic)


def _new_group(
    name: str, population: Population, projections: Sequence[Projection], start: float
) -> tuple[Group, list[Incoming]]:
    """Return a population's group, and the synapses onto it."""
    kind = group_for(name, population)
    incoming = [
        Incoming.relayed(projection) if whole else Incoming.of(projection)
        for projection, whole in zip(projections, kind.applies_itself(projections), strict=True)
    ]
    group = kind(name, population, [shape for own in incoming for shape in own.shapes], start)
    group.projections = [own.projection for own in incoming for _ in own.shapes]
    return group, incoming


def _least_lag(incoming: Iterable[Incoming]) -> float:
    """Return the least time from a spike to its first effect."""
    lags = (own.least_delay + shape[0].onset for own in incoming for shape in own.shapes)
    return min(lags, default=np.inf)


def _worker_count(threads: int | None, neurons: int, synapses: int) -> int:
    """By default, leave out the cores that are busy: one thread is slow at doing several shares."""
    if threads is not None:
        return min(threads, neurons)
    most = min(thread_count(None), neurons // _NEURONS_PER_THREAD)
    if most < 2:
        return 1
    return min(most, max(idle_cores(), 2 if synapses > _MANY_SYNAPSES else 1))
