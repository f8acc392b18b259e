"""What a review reports."""

from typing import NamedTuple

from phigate.models.problems import Path


class Finding(NamedTuple):
    """A mistake at a key of the policy. One that is no error is a warning: the policy may be meant that way."""

    path: Path
    message: str
    is_error: bool
