"""The first-spike engine: feed-forward networks whose neurons fire once, for whole batches."""
