"""Groups: the neuron models of the event engine. docs/engine.md shows how to add one."""

from srm._events.groups import lif, spike_response  # noqa: F401  (a group registers itself)
from srm._events.groups.base import Group, group_for
from srm._events.groups.stepped import group  # noqa: F401

__all__ = ["Group", "group_for"]
