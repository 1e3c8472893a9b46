"""Names for the populations that an import or an export adds."""

from collections.abc import Iterable


def free_name(taken: Iterable[str], role: str) -> str:
    """Return a name that is longer than all those taken, and so differs from each."""
    return f"{max(taken, key=len)} {role}"
