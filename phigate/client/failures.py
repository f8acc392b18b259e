"""What an exception says of a tool's work: that nothing changed, or that nobody knows.

A tool that was cancelled, timed out or lost its connection may have done its work all the same. Libraries share no
base class for these, and few of them are installed, so they are known by the names in a class's ancestry.
"""

import errno
from collections.abc import Iterator

from phigate.models.errors import PhigateError
from phigate.results import ToolResult

_ERROR_LENGTH = 1000
_TIMEOUTS = ("Timeout", "TimeoutError", "TimeoutException", "TimeoutExpired", "TimedOut", "DeadlineExceeded")
_BROKEN = ("ConnectionError", "NetworkError", "ConnectionClosed", "ChunkedEncodingError", "ClientPayloadError")
_CUT_SHORT = ("IncompleteRead", "IncompleteReadError", "SSLEOFError", "BrokenResourceError", "RemoteProtocolError")
_ENDINGS = (*_TIMEOUTS, *_BROKEN, *_CUT_SHORT)
# Whole names, since a shop's OrderCancelledError is an ordinary failure.
_NAMES = ("CancelledError", "MCPToolCancellationError", "ProtocolError", "EndOfStream")
_ERRNOS = (errno.ENETDOWN, errno.ENETUNREACH, errno.ENETRESET, errno.EHOSTDOWN, errno.EHOSTUNREACH)
# A gateway's word that the server behind it broke off, or took too long.
GATEWAY_STATUSES = (502, 504)
# The codes that MCP's SDKs give to a closed connection and to a timeout.
MCP_CODES = (-32000, -32001)


def failure(error: BaseException, earlier: BaseException | None = None) -> ToolResult:
    """How a tool ended that raised `error`. `earlier` is what the caller was handling before the tool began."""
    unknown = any(_leaves_doubt(cause) for cause in _causes(error, earlier))
    message = f"{type(error).__name__}: {error}"[:_ERROR_LENGTH].encode(errors="replace").decode()
    return ToolResult(None if unknown else False, {"error": message})


def _causes(error: BaseException, earlier: BaseException | None) -> Iterator[BaseException]:
    """The error and all that it wraps. The gate's own errors say that a tool did not run, whatever caused them."""
    seen, waiting = {id(earlier)}, [error]
    while waiting:
        cause = waiting.pop()
        if isinstance(cause, PhigateError):
            continue
        yield cause
        members = cause.exceptions if isinstance(cause, BaseExceptionGroup) else cause.args
        for inner in (cause.__cause__, cause.__context__, *members):
            if isinstance(inner, BaseException) and id(inner) not in seen:
                seen.add(id(inner))
                waiting.append(inner)


def _leaves_doubt(error: BaseException) -> bool:
    names = [ancestor.__name__ for ancestor in type(error).__mro__]
    return (
        not isinstance(error, Exception)
        or any(name.endswith(_ENDINGS) or name in _NAMES for name in names)
        or (isinstance(error, OSError) and error.errno in _ERRNOS)
        or (("MCPError" in names or "McpError" in names) and _field(error, "error", "code") in MCP_CODES)
        or _field(error, "response", "status_code") in GATEWAY_STATUSES
        or _field(error, "status") in GATEWAY_STATUSES
    )


def _field(value: object, *path: str) -> object:
    for name in path:
        value = getattr(value, name, None)
    return value
