"""The errors and warnings of quantising and exporting."""

import srm


class ExportError(srm.InputError):
    """Something that a target cannot express."""


class RoundingWarning(UserWarning):
    """A target rounds a value, so its result will differ."""


class OverflowWarning(UserWarning):
    """A value left its field, so Loihi would wrap or clip it."""


class FidelityError(ExportError):
    """No program keeps the model's answers."""


class FidelityWarning(UserWarning):
    """A program was built as asked, but it fails its check, or could not be checked well."""


class ResetWarning(UserWarning):
    """A NIR graph may not state how the neurons that it was written from reset."""
