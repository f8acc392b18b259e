"""`phigate mcp`: a proxy that decides each tool call before an MCP server gets it. docs/mcp.md describes it.

`proxy` routes messages, `call` is the life of one tool call, and `asking` puts an `ask` to the client's user. The
client is on standard input and output, and the server behind an `Upstream`.
"""
