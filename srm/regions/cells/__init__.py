"""Convex cells, and cutting them in two. Both kinds of network are walked with these parts.

docs/regions.md describes the algorithm. The kernels here and in the two walks also run uncompiled
on arrays of `Fraction`, so a constant that enters a form must be a whole number.
"""
