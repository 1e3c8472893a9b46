"""What the scheduler calls. A step is done once its instant is over, if any block is awake."""

import numpy as np

from srm._events.groups.stepped.neuron import (
    after_silence,
    catch_up,
    first_step_from,
    parameters_of,
    update,
)
from srm._events.groups.stepped.tables import BLOCK, Tables
from srm._events.ports import first_effect, is_listed, just_before, next_arrival, tape_is_next
from srm._events.tables import OUTBOX_FULL, RUNAWAY, RUNNING, Traffic
from srm.support.jit import Row, helper, signed, subroutine, unsigned
from srm.support.rounding import latest
from srm.support.simd import RUN, add_run

_BLOCK = np.uint64(BLOCK)
_PATIENCE = 1 << 20  # work, after which the group goes back to the scheduler
_LONGEST_BURST = 1 << 16  # of one neuron in one step
_MOST_SPIKES = 1 << 27  # of a group in one step


@helper
def _add_stencil(group: Tables, stencil: Row, source: int) -> int:
    """Add one source's weights to the inbox. Return the work."""
    channel, position = divmod(np.uint32(source), np.uint32(stencil.positions))
    width, size = unsigned(stencil.width), stencil.size
    first_cell = unsigned(channel // np.uint32(stencil.group_channels)) * width
    first_weight = unsigned(stencil.first_weight + signed(channel) * stencil.channel_weights)
    row = stencil.first_position + signed(position)
    begin, stop = group.tap_starts[unsigned(row)], group.tap_starts[unsigned(row + 1)]
    inbox, weights, in_runs = group.inbox, group.weights, width - width % unsigned(RUN)
    for index in range(unsigned(begin), unsigned(stop)):
        cell = first_cell + unsigned(group.taps[index].cell)
        weight = first_weight + unsigned(group.taps[index].weight)
        for k in range(unsigned(0), in_runs, unsigned(RUN)):
            add_run(inbox, cell + k, weights, weight + k, size)
        for k in range(in_runs, width):
            inbox[cell + k] += size * weights[weight + k]
        for block in range(cell // _BLOCK, (cell + width + _BLOCK - unsigned(1)) // _BLOCK):
            group.awake[block] = True
    return (stop - begin) * stencil.width // 4


@helper
def _add(group: Tables, neuron: int, jump: float) -> None:
    cell = unsigned(group.cell_of[unsigned(neuron)])
    group.inbox[cell] += jump
    group.awake[cell // _BLOCK] = True


@subroutine
def _deliver(group: Tables, traffic: Traffic, port: Row, limit: float) -> None:
    """Put the next listed arrival into the inbox, and those on the tape after it up to `limit`."""
    if not tape_is_next(traffic, port):
        spike = traffic.direct[port.direct_start + port.direct_read]
        size = group.stencils[port.direct_route - port.first_route].size
        _add(group, spike.item, size * traffic.routes[port.direct_route].weight)
        port.direct_read += 1
        port.delivered = max(port.delivered, spike.time)
        port.work += 1
        return
    while port.tape_read < port.tape_written and tape_is_next(traffic, port):
        entry = traffic.tapes[port.tape_start + port.tape_read]
        if entry.time > limit:
            break
        route, stencil = traffic.routes[entry.route], group.stencils[entry.route - port.first_route]
        if stencil.whole:
            port.work += _add_stencil(group, stencil, entry.begin - traffic.starts[route.first_row])
        else:
            for k in range(entry.begin, entry.begin + entry.count):
                weight = traffic.weights[k + route.weight_shift] if route.weighted else route.weight
                _add(group, signed(traffic.targets[k]), stencil.size * weight)
        port.tape_read += 1
        port.delivered = max(port.delivered, entry.time)
        port.work += entry.count


@subroutine
def _do_step(group: Tables, port: Row) -> None:
    """Update the blocks that are awake, and list those that fire."""
    progress = group.progress[0]
    progress.busy = False
    spikes = 0.0
    for block in range(len(group.awake)):
        if not group.awake[unsigned(block)]:
            continue
        catch_up(group, block, progress.step)
        fired, restless = update(group, block)
        group.awake[unsigned(block)] = restless | progress.driven
        progress.busy |= restless | progress.driven
        port.work += BLOCK
        if fired:
            group.firing[progress.firing] = block
            progress.firing += 1
            for k in range(BLOCK):
                count = group.blocks[unsigned(block)].spikes[k]
                spikes += count
                if (count > _LONGEST_BURST) | (spikes > _MOST_SPIKES):
                    port.status, port.culprit = RUNAWAY, group.neuron_of[block * BLOCK + k]
                    return
    port.work += len(group.awake) // BLOCK
    progress.unsent = int(spikes)
    progress.step += 1


@subroutine
def _send(group: Tables, traffic: Traffic, port: Row) -> None:
    """Put the last step's spikes into the outbox, or ask for a larger one."""
    progress = group.progress[0]
    if port.fired + progress.unsent > port.outbox_room:
        port.status = OUTBOX_FULL
        return
    time = (progress.step - 1) * group.dt
    for block in group.firing[: progress.firing]:
        for k in range(BLOCK):
            for _ in range(int(group.blocks[block].spikes[k])):
                spike = traffic.outboxes[port.outbox_start + port.fired]
                spike.time = time
                spike.item = group.neuron_of[block * BLOCK + k]
                port.fired += 1
    progress.firing = progress.unsent = 0


@helper
def _own_event(group: Tables) -> float:
    """Return when spikes are to be sent, or else when the next step is due."""
    progress = group.progress[0]
    if progress.unsent:
        return latest((progress.step - 1) * group.dt)
    return latest(progress.step * group.dt) if progress.busy else np.inf


def advance(group: Tables, traffic: Traffic, worker: int, index: int, limit: float) -> float:
    """Handle the group's events up to and at `limit`, and return the work done: at least 1."""
    port, progress = traffic.ports[worker, index], group.progress[0]
    port.work = 1
    while True:
        arrival, due = next_arrival(traffic, port), _own_event(group)
        time = due if progress.unsent else min(arrival, due)
        if time > limit or port.status != RUNNING or port.work > _PATIENCE:
            break
        if progress.unsent or due < arrival:
            if not progress.unsent:
                _do_step(group, port)
            if progress.unsent:
                _send(group, traffic, port)
            if port.fired:
                first_spike = traffic.outboxes[port.outbox_start].time
                lookahead = traffic.control[0].lookahead
                limit = min(limit, just_before(first_effect(first_spike, lookahead)))
        elif is_listed(traffic, port):
            if not progress.busy:
                progress.step = max(progress.step, first_step_from(arrival, group.dt))
                progress.busy = True
            _deliver(group, traffic, port, min(limit, _own_event(group)))
        else:
            break
        port.furthest = max(port.furthest, time, port.delivered)
    port.due = port.next_pass = _own_event(group)
    return port.work


def potential(group: Tables, neuron: int, time: float) -> float:
    """Return a neuron's v after the last step that was done up to `time`."""
    block, k = divmod(signed(group.cell_of[neuron]), BLOCK)
    state, progress = group.blocks[block], group.progress[0]
    steps = first_step_from(latest(latest(time)) + 5e-324, group.dt)
    if progress.busy:
        steps = min(steps, progress.step)
    if steps <= state.step:
        return state.v[k]
    return after_silence(parameters_of(group, block), state, k, steps - state.step)[0]
