"""One front end for each framework that a trained network can come from."""
