"""From a model or a network to a program."""
