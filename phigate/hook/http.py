"""Requests to the HTTP gate over a bare socket.

Importing `http.client` takes longer than starting Python, and `socket` and `urllib.parse` a quarter as long each.
"""

import _socket
import json
import re
import time
from typing import Any, NamedTuple

from phigate.hook.fitting import encoded
from phigate.models.errors import InputError, PhigateError

_URL = re.compile(r"(https?)://((\[[\da-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?)(/[\w.~%/-]*)?", re.ASCII | re.IGNORECASE)


class GateUrl(NamedTuple):
    """`authority` is the host and the port as they were written."""

    is_tls: bool
    authority: str
    host: str
    port: int
    path: str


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
        self._headers = [f"Host: {parts.authority}", "Content-Type: application/json"]
        self._headers += [f"Authorization: Bearer {token}"] if token else []

    def get(self, route: str, **query: object) -> dict[str, Any]:
        return self._request("GET", route, query, b"")

    def post(self, route: str, body: object, **query: object) -> dict[str, Any]:
        return self._request("POST", route, query, encoded(body))

    def _request(self, method: str, route: str, query: dict[str, object], body: bytes) -> dict[str, Any]:
        # HTTP/1.0, so that the reply is not sent in chunks and ends with the connection.
        pairs = "&".join(f"{name}=%{str(value).encode().hex('%')}" for name, value in query.items())
        start = f"{method} {self._parts.path}/v1/{route}?{pairs} HTTP/1.0"
        head = "\r\n".join([start, *self._headers, f"Content-Length: {len(body)}", "", ""])
        try:
            reply = self._exchange(head.encode() + body)
        except OSError as error:
            cause = error.strerror or error
            raise PhigateError(f"no answer from {self._url} ({cause}); is `phigate serve` running?") from None
        return self._read(reply)

    def _exchange(self, request: bytes) -> bytes:
        connection = self._connect()
        try:
            connection.sendall(request)
            received = []
            while chunk := connection.recv(1 << 16):
                received.append(chunk)
                connection.settimeout(self._seconds_left())
            return b"".join(received)
        finally:
            connection.close()

    def _connect(self) -> _socket.socket:
        host, port = self._parts.host, self._parts.port
        if self._parts.is_tls:
            import socket
            import ssl

            plain = socket.create_connection((host, port), self._seconds_left())
            return ssl.create_default_context().wrap_socket(plain, server_hostname=host)
        failure = OSError("the name has no address")
        # A name given as text would load the IDNA codec.
        for family, kind, protocol, _, address in _socket.getaddrinfo(host.encode(), port, 0, _socket.SOCK_STREAM):
            connection = _socket.socket(family, kind, protocol)
            try:
                connection.settimeout(self._seconds_left())
                connection.connect(address)
                return connection
            except OSError as error:
                connection.close()
                failure = error
        raise failure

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


def split_url(url: str) -> GateUrl:
    """Raises InputError."""
    if not (match := _URL.fullmatch(url.strip().rstrip("/"))) or not 0 < int(match[4] or 80) < 65536:
        raise InputError("the gate's address is a URL such as http://127.0.0.1:6066, with no query or password")
    is_tls = match[1].lower() == "https"
    return GateUrl(is_tls, match[2], match[3].strip("[]"), int(match[4] or (443 if is_tls else 80)), match[5] or "")
