"""Autonomous research on a Slurm cluster."""
