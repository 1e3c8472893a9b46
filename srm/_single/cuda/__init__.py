"""The first-spike engine on a CUDA device. Importing its modules needs a GPU."""
