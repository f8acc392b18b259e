"""Requests to the HTTP gate over a bare socket, since importing `http.client` takes longer than starting Python."""

import json
import socket
import time
from typing import Any
from urllib.parse import SplitResult, urlencode, urlsplit

from phigate.hook.fitting import encoded
from phigate.models.errors import InputError, PhigateError


class Refused(PhigateError):
    """The gate answered with an error."""


class Endpoint:
    """An HTTP gate. Every request must end before `deadline`, a time on the monotonic clock."""

    def __init__(self, url: str, token: str | None, deadline: float) -> None:
        self.deadline = deadline
        self._url = url.strip().rstrip("/")
        self._parts = parts = split_url(url)
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("a token is one line of ASCII")
        self._address = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
        self._headers = [f"Host: {parts.netloc}", "Content-Type: application/json"]
        self._headers += [f"Authorization: Bearer {token}"] if token else []

    def get(self, route: str, **query: object) -> dict[str, Any]:
        return self._request("GET", route, query, b"")

    def post(self, route: str, body: object, **query: object) -> dict[str, Any]:
        return self._request("POST", route, query, encoded(body))

    def _request(self, method: str, route: str, query: dict[str, object], body: bytes) -> dict[str, Any]:
        # HTTP/1.0, so that the reply is not sent in chunks and ends with the connection.
        start = f"{method} {self._parts.path}/v1/{route}?{urlencode(query)} HTTP/1.0"
        head = "\r\n".join([start, *self._headers, f"Content-Length: {len(body)}", "", ""])
        try:
            reply = self._exchange(head.encode() + body)
        except OSError as error:
            cause = error.strerror or error
            raise PhigateError(f"no answer from {self._url} ({cause}); is `phigate serve` running?") from None
        return self._read(reply)

    def _exchange(self, request: bytes) -> bytes:
        with self._connect() as connection:
            connection.sendall(request)
            received = []
            while chunk := connection.recv(1 << 16):
                received.append(chunk)
                connection.settimeout(self._seconds_left())
        return b"".join(received)

    def _connect(self) -> socket.socket:
        connection = socket.create_connection(self._address, self._seconds_left())
        if self._parts.scheme == "http":
            return connection
        import ssl

        return ssl.create_default_context().wrap_socket(connection, server_hostname=self._parts.hostname)

    def _seconds_left(self) -> float:
        if (seconds := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        return seconds

    def _read(self, reply: bytes) -> dict[str, Any]:
        head, _, body = reply.partition(b"\r\n\r\n")
        try:
            status, data = int(head.split()[1]), dict(json.loads(body))
        except (IndexError, TypeError, ValueError):
            raise PhigateError(f"{self._url} did not answer as a gate does: {reply[:60]!r}") from None
        if status >= 300:
            failure = Refused if status < 500 else PhigateError
            raise failure(f"{self._url} answered {status}: {data.get('error')}")
        return data


def split_url(url: str) -> SplitResult:
    """The parts of a gate's address. Raises InputError."""
    try:
        parts = urlsplit(url.strip().rstrip("/"))
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or parts.query or parts.fragment or parts.username:
        raise InputError("the gate's address is a URL such as http://127.0.0.1:6066, with no query or password")
    return parts
