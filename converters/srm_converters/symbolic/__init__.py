"""Symbolic tensors: running a network on them reveals its graph of ReLUs and maxima."""
