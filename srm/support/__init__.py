"""Checks, threads and Numba helpers that our own packages share. They are not for users."""
