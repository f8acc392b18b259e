"""What a long-running command logs: one line an event, as JSON or as text, with the facts in named fields."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

REPEAT_SECONDS = 30.0
# Logged as errors by libraries, in the normal course of a first start or a rebalance.
_ROUTINE = ("CoordinatorNotAvailable", "OffsetCommit failed", "Thread keepalive")
_STANDARD = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}


def configure_logging(level: str, as_json: bool) -> None:
    """Libraries report only errors, unless the level is `debug`."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if as_json else _Text())
    if level != "debug":
        handler.addFilter(_Repeats())
    logging.basicConfig(level=logging.INFO if level == "debug" else logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("phigate").setLevel(level.upper())


class _Repeats(logging.Filter):
    """An outage makes every connection complain several times a second. Once in a while is enough."""

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith("phigate"):
            return True
        if any(routine in record.getMessage() for routine in _ROUTINE):
            return False
        origin = (record.pathname, record.lineno)
        if record.created - self._last.get(origin, 0) < REPEAT_SECONDS:
            return False
        self._last[origin] = record.created
        return True


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if name not in _STANDARD}


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"at": _time(record), "level": record.levelname.lower(), "message": record.getMessage()}
        trace = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps({**line, "logger": record.name, **_fields(record), **trace}, default=str)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Values are quoted as JSON, so that a world's name cannot forge a line or move the terminal's cursor.
        fields = [f"{name}={json.dumps(value, default=str)}" for name, value in _fields(record).items()]
        line = " ".join([_time(record), f"{record.levelname.lower():7}", record.getMessage(), *fields])
        return f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line
