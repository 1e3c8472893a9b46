"""`Stepped` neurons. They are updated in blocks, and a block that cannot fire sleeps."""
