"""The one reader of tool results, so that a result gives the same outcome through `guard`, a hook, a proxy or replay.

`phigate hook` starts for every tool call and imports this package, so it loads only the standard library.
"""

from phigate.results.reader import ToolResult, read_result

__all__ = ["ToolResult", "read_result"]
