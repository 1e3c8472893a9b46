"""The pieces into which a walk is split, each named by its path in the tree of choices."""

from enum import Enum
from typing import NamedTuple

FIRST_BUDGET = 1 << 12  # cells per task; it doubles with each pause
LAST_BUDGET = 1 << 17
_FIRST, _SECOND = b"\0", b"\1"  # branches


class Method(Enum):
    """How cells are held. Where one method fails, that branch moves on to a later one."""

    VERTICES, SIMPLEX, FRACTIONS = range(3)


class Task(NamedTuple):
    """The cells from `path` on, among those that share its first `floor` choices."""

    method: Method
    path: bytes = b""  # a byte per choice: 0 for the first branch, 1 for the second
    floor: int = 0
    forced: bytes | None = None  # if given, only patterns that begin like this are walked
    slots: int = 128  # on the stack of cells
    budget: int = FIRST_BUDGET  # cells before a pause

    @property
    def share(self) -> float:
        """The share of the whole tree that is left, if every choice halved it."""
        done = sum(0.5 ** (k + 1) for k in range(self.floor, len(self.path)) if self.path[k])
        return 0.0 if self.forced else 0.5**self.floor - done

    def halves(self) -> list["Task"]:
        """Split off the largest branch that is still to come."""
        choice = self.path.find(_FIRST, self.floor)
        if choice < 0:
            return [self]
        branch = self._replace(path=self.path[:choice] + _SECOND, floor=choice + 1)
        return [branch, self._replace(floor=choice + 1)]

    def after_branch(self) -> list["Task"]:
        """Return what is left, if anything, once all the cells below `path` are done."""
        choice = self.path.rfind(_FIRST, self.floor)
        return [] if choice < 0 else [self._replace(path=self.path[:choice] + _SECOND)]
