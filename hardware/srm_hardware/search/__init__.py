"""Judging a program by its answers and its energy, and finding the cheapest that passes."""
