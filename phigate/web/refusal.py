"""The HTTP gate's one kind of failure."""

from http import HTTPStatus

from phigate.models.errors import PhigateError
from phigate.models.messages import Message


class Refusal(PhigateError):
    """A request that is not served, with its status."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class Error(Message):
    """The body of every reply with a status of 400 or more."""

    error: str
