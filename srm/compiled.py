"""The engine's Numba decorators, for kernels in the packages that build on `srm`."""

from srm.support.jit import helper, kernel, unsigned

__all__ = ["helper", "kernel", "unsigned"]
