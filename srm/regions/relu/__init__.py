"""The activation regions of a converted model: its tables, and the walk over them."""
