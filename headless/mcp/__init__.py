"""The MCP server. Only `aimem mcp` imports it, and the SDK with it."""
