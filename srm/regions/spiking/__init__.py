"""The causal patterns of a single-spike network: its tables, and the walk over them."""
