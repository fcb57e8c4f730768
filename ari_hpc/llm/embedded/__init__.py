"""A small open model on this machine, for trying the product without a key."""
