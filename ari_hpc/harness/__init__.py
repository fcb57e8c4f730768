"""A node's files, the tools that change them, and their measurement."""
