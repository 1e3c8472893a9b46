"""Splitting a domain into linear regions. docs/regions.md describes the algorithm.

All of this also runs uncompiled on arrays of `Fraction`, so constants must be whole numbers.
"""
