"""Programs of integer neurons, and their emulator."""
