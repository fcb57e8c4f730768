"""The commands: parse, call, print."""

from ari_hpc.collector import collect_seldom

collect_seldom()
