"""Ids for the calls to which their host gives none. Each is an empty file from a call's start until its end."""

import os
import time
from contextlib import suppress

from phigate.models import limits


def begin(key: str) -> str:
    """A new id for a call that `key` describes."""
    os.makedirs(folder := _folder(), mode=0o700, exist_ok=True)
    # A call that the user turns down never ends.
    for entry in os.scandir(folder):
        with suppress(FileNotFoundError):
            if entry.stat().st_mtime < time.time() - limits.LEASE_SECONDS:
                os.unlink(entry.path)
    call_id = f"{key}-{time.time_ns()}"
    open(os.path.join(folder, call_id), "x").close()
    return call_id


def end(key: str) -> str | None:
    """The id of the latest such call that has not ended. Of two hooks that race, only one gets it."""
    with suppress(FileNotFoundError):
        for call_id in sorted((name for name in os.listdir(_folder()) if name.startswith(key)), reverse=True):
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(_folder(), call_id))
                return call_id
    return None


def _folder() -> str:
    return os.path.join(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "phigate", "calls")
