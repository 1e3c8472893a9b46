"""Ways to wire a ReLU graph as spiking neurons, each with the code that reads it back.

docs/constructions.md derives the formulas.
"""

from srm.relu.constructions.base import Construction
from srm.relu.constructions.compact import Compact
from srm.relu.constructions.sfk import Sfk

CONSTRUCTIONS: dict[str, type[Construction]] = {"compact": Compact, "sfk": Sfk}


def construction_with(gain: float) -> type[Construction]:
    """Return the construction whose gains have this sign."""
    return Compact if gain * Compact.sign > 0 else Sfk
