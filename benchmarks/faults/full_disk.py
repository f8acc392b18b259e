"""A full disk for one process alone. It needs Linux."""

import resource
from contextlib import contextmanager, suppress


@contextmanager
def full_disk(pid):
    """Every write of the process to a file fails meanwhile, since its files may hold no bytes."""
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
