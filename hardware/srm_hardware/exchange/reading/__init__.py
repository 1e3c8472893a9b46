"""From a NIR graph to a network: its structure, its linear paths, and then its neurons."""
