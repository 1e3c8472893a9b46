"""Files and modules that carry a program to Lava, netx, NIR and snnTorch."""
