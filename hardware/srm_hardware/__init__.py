"""Export of networks to other simulators and to neuromorphic hardware."""
