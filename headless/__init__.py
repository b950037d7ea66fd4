"""The command line, the MCP server, hooks and the installer."""
