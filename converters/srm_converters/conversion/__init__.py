"""The conversion itself: from a source and its input range to a checked spiking model."""
