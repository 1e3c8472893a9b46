"""The event loop of `simulate`. docs/simulating.md describes the algorithm."""
