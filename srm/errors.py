"""The errors that this project raises."""

import importlib
from types import ModuleType


class SRMError(Exception):
    """Any refusal. The message names the cause and says what to do."""


class InputError(SRMError, ValueError):
    """An argument, sample or file that cannot be used."""


class WindowError(InputError):
    """Samples that a model cannot compute exactly. `samples` holds their indices."""

    def __init__(self, message: str, samples: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.samples = samples


class LimitError(SRMError):
    """Work that exceeds a stated limit or budget."""


class MissingExtraError(SRMError, ImportError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module} ({error}); install srm-sim with the '{extra}' extra: "
            f'pip install ".[{extra}]"'
        ) from error
