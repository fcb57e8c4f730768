"""From a finished search to a checked paper."""
