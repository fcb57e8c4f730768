"""The container in which all that a model writes is run."""
