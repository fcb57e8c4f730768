"""The MCP servers. Each is a thin wrapper over `ari_hpc.public`."""
