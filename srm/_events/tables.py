"""What the scheduler and the groups of neurons share.

Each population that receives spikes is a *group*. Each *worker* owns one *part* of every group, a
range of its neurons. A part's *port* is where it takes its arrivals and leaves its spikes.
"""

from typing import NamedTuple

import numpy as np

from srm.support.jit import Array, record

Train = tuple[Array, Array]  # the times and the neurons of some spikes, in time order

# Why a port has stopped. Python enlarges a full buffer, and the window goes on.
RUNNING, TAPE_FULL, OUTBOX_FULL, RUNAWAY, CRASHED = range(5)
NONE = -1  # in place of a route or a group
HINTS = 1 << 16

# The terms of one projection that begin at the same time after an arrival.
ROUTE = record(
    source=int,  # a population
    target=int,
    first_row=int,  # in `Traffic.starts`, which has a row for each source neuron and worker
    weight=float,  # of all its synapses, unless it is `weighted`
    weighted=bool,
    weight_shift=int,  # synapse k has its weight at k plus this
    least_delay=float,  # of all its synapses, unless it is `staggered`
    longest_delay=float,
    staggered=bool,
    delay_shift=int,
    decimal=bool,  # whether delays are added as decimals
    onset=float,
    late=bool,  # whether it acts just after its time, to end a response
)

# One spike's arrival at some consecutive synapses: an entry of a tape.
ARRIVAL = record(time=float, begin=int, count=np.uint32, route=np.uint32)

# A time, and the neuron or group that it belongs to.
ENTRY = record(time=float, item=int)

# A population's log: its recent spikes, numbered from the start of the simulation.
LOG = record(
    first=int,  # the oldest spike that is kept
    count=int,
    limit=int,  # the count at which its room is full
    shift=int,  # spike k is at k plus this in `Traffic.log_times`
    first_route=int,  # in `Traffic.outgoing`
    stop_route=int,
)

GROUP = record(
    tables=int,  # the address of its own tables
    advance=int,  # the addresses of its functions; see `groups.driver`
    potential=int,
    review=int,
    next_review=float,
    first_peer=int,  # the groups with which it forms a loop without delay, itself included
    stop_peer=int,
)

PORT = record(
    align=128,  # so that no two workers write to one cache line
    group=int,
    worker=int,
    low=int,  # its neurons
    high=int,
    first_route=int,  # the routes onto it
    stop_route=int,
    status=int,
    work=int,  # since it was last called, in about the time of one arrival
    # The tape lists the next arrivals from all routes, in time order.
    tape_start=int,
    tape_room=int,
    tape_read=int,
    tape_written=int,
    tape_end=float,  # no arrival before this is missing from the tape
    tape_span=float,  # the time that the next tape should cover
    far_sighted=bool,  # whether its least delay is so rare that a tape should reach beyond it
    delivered=float,  # the time of the latest arrival that has acted
    # A route from outside that joins neuron k to neuron k needs no tape, and has this list instead.
    direct_route=int,
    direct_start=int,
    direct_read=int,
    direct_written=int,
    direct_end=float,
    direct_spike=int,  # the source's next spike to list
    # The outbox holds this window's spikes, by time and then by neuron.
    outbox_start=int,
    outbox_room=int,
    fired=int,
    published=int,
    # The group's own events.
    due=float,  # the next one
    next_pass=float,  # when all its neurons are next looked at together
    first_neuron=int,  # its place in `Traffic.disturbed`, and half its place in `Traffic.queues`
    disturbed=int,  # the number of neurons that need a new forecast
    disturbed_at=float,
    after_end=bool,  # whether the end of a response disturbed them
    furthest=float,  # the latest event of any kind that it has handled
    culprit=int,  # the neuron that ran away
)

WORKER = record(
    align=128,
    work=int,  # in this call
    stopped=bool,  # whether one of its ports is not `RUNNING`
    end=float,  # of its window, which a lone worker brings forward once it has fired
    next_event=float,
    furthest=float,
    fired=int,  # spikes in its outboxes
    fired_groups=int,  # its length of `Traffic.fired_groups`
    round_group=int,  # the group that fired with a zero delay ahead, or NONE
    round_end=float,  # the last time of that instant
)

CONTROL = record(
    now=float,  # every event before this is handled
    lookahead=float,  # the least delay from any group
    leash=float,  # how far a part may run ahead of the others: at most the lookahead
    next_review=float,
    next_sample=int,
    news=int,  # the length of `Traffic.news`
    everything_new=bool,  # whether Python may have changed any log or port
)


class Traffic(NamedTuple):
    """The synapses, and the spikes on their way through them."""

    control: Array  # one CONTROL
    groups: Array  # (populations,) GROUP, sources before targets
    ports: Array  # (workers, populations) PORT
    workers: Array  # WORKER
    agendas: Array  # (workers, nodes) a tournament of each worker's ports
    queues: Array  # for each port, a tournament of its neurons
    disturbed: Array  # for each port, the neurons that need a new forecast
    routes: Array  # ROUTE, ordered by target
    outgoing: Array  # the routes' indices, ordered by source
    starts: Array  # each row's first synapse
    targets: Array  # (synapses,)
    weights: Array
    delays: Array  # ascending within a row
    logs: Array  # (populations,) LOG
    log_times: Array
    log_neurons: Array
    news: Array  # the populations whose logs grew after the last window
    seen: Array  # (workers, routes) how many of the source's spikes the tape knows of
    hints: Array  # (workers, HINTS) hashed by spike and route: the synapse that is probably next
    tapes: Array  # ARRIVAL
    spare_tapes: Array  # (workers, room) this and the next are for sorting
    buckets: Array
    direct: Array  # ENTRY
    outboxes: Array  # ENTRY
    fired_groups: Array  # (workers, populations) the groups with spikes in their outboxes


class Probes(NamedTuple):
    """Potentials to sample."""

    times: Array  # ascending
    groups: Array
    neurons: Array
    values: Array  # (times, neurons)
