"""Finding each population's neuron model in the table of an export."""

from collections.abc import Mapping
from typing import TypeVar

import srm
from srm_hardware.errors import ExportError

Entry = TypeVar("Entry")


def look_up(table: Mapping[type, Entry], network: srm.Network, target: str) -> dict[str, Entry]:
    """Return the table's entry for each population, and refuse a model that it lacks.

    The class must match exactly, because a subclass may follow other equations than its base.
    """
    entries = {}
    for name, population in network.populations.items():
        model = type(population)
        if model not in table:
            known = ", ".join(kind.__name__ for kind in table)
            remedy = "use one of these" if population.receives_spikes else "make it an Input"
            raise ExportError(
                f"{target} has no model for {name!r}, which is {model.__name__}; "
                f"it takes {known}, so {remedy}"
            )
        entries[name] = table[model]
    return entries


def only_response(responses: set[srm.Response]) -> srm.Response | None:
    """Return the response that all projections onto a population share, or None if they differ."""
    return next(iter(responses)) if len(responses) == 1 else None
