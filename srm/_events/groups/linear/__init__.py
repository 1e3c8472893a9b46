"""What neurons that are linear below their threshold share. `LIF` and `Neurons` build on it."""
