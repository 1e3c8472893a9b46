"""NIR graphs, in and out, and snnTorch modules."""
