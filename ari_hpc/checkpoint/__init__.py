"""A run's folder: its paths, its file formats and how they are written."""
