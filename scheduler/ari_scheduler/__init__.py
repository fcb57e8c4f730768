"""Slurm and its local twin, behind one contract."""
