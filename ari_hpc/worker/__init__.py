"""A task: it claims nodes from the pool, runs their loops and leaves their reports."""
