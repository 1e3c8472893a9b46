"""Networks as data: populations joined by projections, their signals, and their files."""
