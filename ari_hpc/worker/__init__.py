"""A task: it claims nodes from the pool, runs their loops and leaves their reports."""

from ari_hpc.gc_tuning import collect_seldom

collect_seldom()
