"""The errors and warnings of quantising and exporting."""

import srm


class ExportError(srm.InputError):
    """Something that a target cannot express."""


class RoundingWarning(UserWarning):
    """A target rounds a value, so its result will differ."""


class OverflowWarning(UserWarning):
    """A value left its field, so Loihi would wrap or clip it."""
