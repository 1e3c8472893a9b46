"""Checks of the arguments that several plots take."""

from collections.abc import Mapping
from typing import Any

from srm._events.runs import Run
from srm.errors import InputError


def as_run(given: Any) -> Run:
    if not isinstance(given, Run):
        raise InputError(f"this plot takes a Run from simulate, not {type(given).__name__}")
    return given


def by_name(given: Any, name: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{name} must be a dict by name, not {type(given).__name__}")
    return given
