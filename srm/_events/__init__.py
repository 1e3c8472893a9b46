"""The Python side of the event loop: building its tables, feeding it and reading it."""
