"""Models: a network with the coding of its values, and the files that hold either."""
