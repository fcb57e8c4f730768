"""The commands: parse, call, print."""

from ari_hpc.gc_tuning import collect_seldom

collect_seldom()
