"""A run in words, tables and CSV, for the commands, the dashboard and the API alike."""
