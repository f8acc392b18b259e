"""Who gets in. With tokens, whoever holds one. Without, programs on this machine, but not the pages in its browser."""

import ipaddress
from http import HTTPStatus

from aiohttp import web

from phigate.web.refusal import Refusal
from phigate.web.tokens import LOCAL_USER, Caller, TokenFile


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def identify(request: web.Request, tokens: TokenFile | None) -> Caller:
    if tokens is None:
        _refuse_other_sites(request)
        return LOCAL_USER
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Refusal(HTTPStatus.UNAUTHORIZED, "send a token in the header Authorization: Bearer TOKEN")
    if (caller := tokens.caller(secret.strip())) is None:
        raise Refusal(HTTPStatus.UNAUTHORIZED, "this token is not known")
    return caller


def refuse_other_hosts(request: web.Request) -> None:
    """A site can point its own name at 127.0.0.1, and its pages then count as this gate's. The Host header tells."""
    name, colon, port = request.host.rpartition(":")
    if not is_loopback(name if colon and port.isdigit() else request.host):
        message = "without --tokens, the gate answers only to localhost or a loopback address"
        raise Refusal(HTTPStatus.FORBIDDEN, message)


def _refuse_other_sites(request: web.Request) -> None:
    ours = f"http://{request.host}"
    site = request.headers.get("Sec-Fetch-Site", "none")
    if request.headers.get("Origin", ours) != ours or site not in ("none", "same-origin"):
        raise Refusal(HTTPStatus.FORBIDDEN, "without --tokens, the gate refuses requests from other sites' pages")
