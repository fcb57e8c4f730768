"""What the cluster allows a run, and how jobs are asked of it."""
