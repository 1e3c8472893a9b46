"""The errors of conversion."""

from srm import InputError


class ConversionError(InputError):
    """A source that has no exact spiking form. The message names each cause.

    Example:
        >>> import torch
        >>> from srm_converters import ConversionError, convert
        >>> try:
        ...     convert(torch.nn.LayerNorm(3), input_shape=(3,), input_range=(0, 1))
        ... except ConversionError as error:
        ...     print(str(error).split(";")[0])
        cannot convert 1 operation(s)
    """
