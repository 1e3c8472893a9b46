"""The event loop with its buffers: spike logs, outboxes and spikes in flight."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from srm import checks
from srm._engine.events import loop, tables
from srm._engine.events.barrier import new_barrier
from srm._engine.events.neurons import BURST
from srm._engine.events.tournament import ENTRY, empty_tree
from srm._engine.simd import aligned_zeros
from srm._events.channels import Dynamics
from srm._events.neurons import build_neurons, rates_of, receives
from srm._events.synapses import Incoming, build_synapses
from srm.checks import Array
from srm.errors import LimitError
from srm.network import Network
from srm.parallel import thread_count

Train = tuple[Array, Array]  # times and neurons, in time order

_LOG_ROOM = 1 << 15
_TAPE_ROOM = 1 << 13
_NEURONS_PER_THREAD = 4096  # by default; fewer do not pay for the meetings
_LEAST_WINDOW = 2.0**-10  # of the shortest time constant, for threads to pay


class Machine:
    """A network's state, and the means to advance it."""

    def __init__(self, network: Network, threads: int | None, start: float) -> None:
        self.names, populations = list(network.populations), list(network.populations.values())
        checks.memory(
            200 * sum(group.n for group in populations if receives(group)),
            "simulating these neurons",
        )
        place = {name: index for index, name in enumerate(self.names)}
        projections = sorted(network.all_projections(), key=lambda p: place[p.target])
        matrices = [Incoming.of(projection) for projection in projections]
        responses: dict[str, list] = {name: [] for name in self.names}
        lookahead = np.inf
        for projection, matrix in zip(projections, matrices, strict=True):
            responses[projection.target].append(projection.response)
            if receives(network.populations[projection.source]):
                lookahead = min(lookahead, matrix.least_delay)
        dynamics = list(map(Dynamics.of, responses.values()))
        fastest = max(rates.max(initial=0) for rates in map(rates_of, populations, dynamics))
        self.sizes = np.array([group.n * receives(group) for group in populations])
        count = _worker_count(threads, self.sizes.sum(), fastest and fastest * lookahead)
        self.neurons = build_neurons(populations, dynamics, count, start)
        self.synapses = build_synapses(projections, matrices, self.names, dynamics, self.neurons)
        self.workers = [self._new_worker(number) for number in range(count)]
        room = max(len(worker.dirty) for worker in self.workers) + loop.OUTBOX_ROOM
        self.mail = tables.Mail(
            np.zeros(1, tables.CONTROL),
            np.zeros(count, tables.DESK),
            new_barrier(),
            np.empty((count, room), ENTRY),
            np.empty(0),
            np.empty(0, np.uint32),
        )
        self._spare_logs = self.mail.log_times, self.mail.log_neurons
        self.control = self.mail.control[0]
        self.control["now"] = start
        self.control["lookahead"] = lookahead if count == 1 else min(lookahead, 4 / fastest)
        self.mail.desks["reached"] = self.mail.desks["furthest"] = -np.inf
        self._pool = ThreadPoolExecutor(max(count - 1, 1))

    def _new_worker(self, number: int) -> tables.Worker:
        parts, routes = self.neurons.parts[number], self.synapses.routes
        owned, width = int((parts["high"] - parts["low"]).sum()), self.neurons.groups["width"].max()
        staggered = np.isin(np.arange(len(parts)), routes["target"][routes["staggered"] > 0])
        parts["room"] = _TAPE_ROOM * (self.sizes > 0) * np.where(staggered, 16, 1)
        return tables.Worker(
            number,
            empty_tree(owned),
            empty_tree(len(parts)),
            np.zeros(len(routes), np.int64),
            np.zeros(tables.HINTS * staggered.any(), np.int64),
            *_new_tapes(parts),
            np.empty(owned, np.int64),
            aligned_zeros(width + 1, width),
        )

    @property
    def now(self) -> float:
        """The time before which every event is handled."""
        return float(self.control["now"])

    @property
    def between_windows(self) -> bool:
        """Whether no worker is ahead of `now`."""
        desks = self.mail.desks
        return not (desks["status"] | desks["fired"] | (desks["furthest"] > self.now)).any()

    def advance(
        self, stop: float, given: Mapping[int, Train], probes: tables.Probes
    ) -> dict[int, Train]:
        """Log more spikes of sources, work towards `stop` for a moment, and return new spikes."""
        self.extend_logs(given)
        counts = self.neurons.groups["log_count"].copy()
        self.mail.desks["work"] = 0
        shared = self.neurons, self.synapses, self.mail
        others = [
            self._pool.submit(loop.advance, *shared, worker, probes, stop)
            for worker in self.workers[1:]
        ]
        loop.advance(*shared, self.workers[0], probes, stop)
        for other in others:
            other.result()
        for number in np.flatnonzero(self.mail.desks["status"]):
            self._unblock(number)
        fired = np.flatnonzero(self.neurons.groups["log_count"] > counts)
        return {index: self._log(index, counts[index]) for index in fired}

    def _log(self, index: int, first: int) -> Train:
        group = self.neurons.groups[index]
        span = slice(first + group["log_shift"], group["log_count"] + group["log_shift"])
        return self.mail.log_times[span], self.mail.log_neurons[span]

    def withdraw(self, time: float) -> dict[str, Train]:
        """Take the logged spikes from `time` on, which is after `now`, out again."""
        trains, groups = {}, self.neurons.groups
        for index, name in enumerate(self.names):
            times, neurons = self._log(index, self.neurons.groups["log_first"][index])
            first = np.searchsorted(times, time)
            trains[name] = times[first:].copy(), neurons[first:].copy()
            groups["log_count"][index] -= len(times) - first
        for worker, parts in zip(self.workers, self.neurons.parts, strict=True):
            logged = groups["log_count"][self.synapses.routes["source"]]
            np.minimum(worker.seen, logged, out=worker.seen)
            parts["read"] = parts["written"] = 0
            parts["beyond"][self.sizes > 0] = self.now
        return trains

    def under_way(self) -> list[Train]:
        """Return each population's spikes that may not have arrived everywhere yet."""
        routes = self.synapses.routes
        lags = np.zeros(len(self.names))
        np.maximum.at(lags, routes["source"], routes["longest_delay"] + routes["onset"])
        trains = []
        for index, lag in enumerate(lags):
            times, neurons = self._log(index, self.neurons.groups["log_first"][index])
            oldest = self.now - lag - 2.0**-40 * (abs(self.now) + lag)
            first = np.searchsorted(times, oldest)
            trains.append((times[first:], neurons[first:]))
        return trains

    def extend_logs(self, given: Mapping[int, Train]) -> None:
        """Add the sources' spikes, forget those that have arrived, and leave room for more."""
        groups, fired = self.neurons.groups, self.mail.desks["fired"].sum()
        simulated = self.sizes > 0
        room = 2 * fired + _LOG_ROOM
        if not given and (groups["log_limit"] - groups["log_count"] >= room // 2).all():
            return
        kept = self.under_way()
        groups["log_first"] = groups["log_count"] - [len(times) for times, _ in kept]
        for index, (times, _) in given.items():
            groups["log_count"][index] += len(times)
        lengths = groups["log_count"] - groups["log_first"] + room * simulated
        groups["log_limit"] = np.where(simulated, groups["log_count"] + room, 2**62)
        places = np.cumsum(lengths) - lengths
        groups["log_shift"] = places - groups["log_first"]
        logs, self._spare_logs = self._spare_logs, (self.mail.log_times, self.mail.log_neurons)
        if len(logs[0]) < lengths.sum():  # fresh memory costs more than the copying
            logs = np.empty(2 * lengths.sum()), np.empty(2 * lengths.sum(), np.uint32)
        for index, place in enumerate(places):
            for times, neurons in filter(None, (kept[index], given.get(index))):
                logs[0][place:][: len(times)], logs[1][place:][: len(times)] = times, neurons
                place += len(times)
        self.mail = self.mail._replace(log_times=logs[0], log_neurons=logs[1])

    def _unblock(self, number: int) -> None:
        desk = self.mail.desks[number]
        if desk["status"] == tables.RUNAWAY:
            raise self._runaway(desk["culprit"] >> 32)
        if desk["culprit"] == loop.NO_PART:
            outboxes = self.mail.outboxes
            self.mail = self.mail._replace(outboxes=np.hstack([outboxes, outboxes]))
        else:
            parts, old = self.neurons.parts[number], self.workers[number]
            firsts = parts["first_entry"].copy()
            parts["room"][desk["culprit"]] *= 4
            tapes, spare, buckets = _new_tapes(parts)
            for was, (first, count) in zip(firsts, parts[["first_entry", "written"]], strict=True):
                tapes[first:][:count] = old.tapes[was:][:count]
            self.workers[number] = old._replace(tapes=tapes, spare_tape=spare, buckets=buckets)
        desk["status"] = tables.RESUMED

    def cells(self, index: int) -> Array:
        """Return a view of a population's records."""
        return self.neurons.cells[self.neurons.groups["first_cell"][index] :][: self.sizes[index]]

    def _runaway(self, index: int) -> LimitError:
        latest = self.cells(index)["burst_start"]
        culprits = np.flatnonzero(latest == latest.max()).tolist()
        listed = ", ".join(map(str, culprits[:5])) + (" and more" if len(culprits) > 5 else "")
        return LimitError(
            f"runaway activity at time {latest.max():g}: in {self.names[index]!r}, neuron {listed} "
            f"fired {BURST} times in next to no time; give it a refractory period, a stronger "
            "after_spike kernel or less drive"
        )


def _worker_count(threads: int | None, neurons: int, window: float) -> int:
    """`window` is the least delay, in units of the shortest time constant."""
    most = neurons // _NEURONS_PER_THREAD if threads is None else neurons
    count = thread_count(threads)
    return int(max(min(count, most), 1)) if window >= _LEAST_WINDOW else 1


def _new_tapes(parts: Array) -> tuple[Array, Array, Array]:
    """Give each part its place. Return the tapes, and the space to sort one."""
    parts["first_entry"] = np.cumsum(parts["room"]) - parts["room"]
    tapes, spare = (np.empty(n, tables.ARRIVAL) for n in (parts["room"].sum(), parts["room"].max()))
    return tapes, spare, np.empty(2 * len(spare) + 1, np.uint32)
