"""Files and modules that carry a program to Lava and netx."""
