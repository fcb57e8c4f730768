"""The coordinator's dealings with the scheduler."""
