"""`url(u)`: an address as a browser reads it (the WHATWG standard), unless other clients would read it differently."""

from typing import Any

import ada_url

from phigate.models.policy.cel.meter import current_meter

LONGEST = 8192
_LONGEST_AUTHORITY = 1024
_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}


def url(text: Any) -> dict[str, Any]:
    """The parts of an absolute URL."""
    if type(text) is not str or len(text) > LONGEST:
        raise ValueError(f"url() takes text of at most {LONGEST} characters, not {text!r:.60}")
    scheme, slashes, rest = text.strip(" ").partition("://")
    authority = rest.partition("/")[0].partition("?")[0].partition("#")[0]
    # In `http://good.example\@evil.example` a browser sees one host, and curl the other.
    if slashes and ("\\" in authority or " " in authority or not (scheme + authority).isprintable()):
        raise ValueError(f"{text!r:.60} has a backslash, space or control character in its host, so clients disagree")
    if len(authority) > _LONGEST_AUTHORITY:
        raise ValueError(f"the host of a URL is at most {_LONGEST_AUTHORITY} characters")
    current_meter().charge(20_000 + len(text) * (50 if text.isascii() else 5000))
    try:
        parsed = ada_url.URL(text)
    except ValueError:
        raise ValueError(f"{text!r:.60} is not a URL such as https://example.com/") from None
    if parsed.hostname and (not authority or f"{scheme.lower()}:" != parsed.protocol):
        raise ValueError(f"{text!r:.60} does not have exactly two slashes before its host, so clients disagree")
    scheme = scheme.lower() if parsed.hostname else parsed.protocol.removesuffix(":")
    port = int(parsed.port) if parsed.port else _PORTS.get(scheme)
    host = parsed.hostname.lower().removesuffix(".")
    return {"scheme": scheme, "host": host, "port": port, "path": parsed.pathname}


def host_within(address: Any, domain: Any) -> bool:
    """Whether the host is the domain, or one of its subdomains."""
    if type(address) is not dict or type(host := address.get("host")) is not str:
        raise ValueError("hostWithin() is a method of url(u)")
    if type(domain) is not str or "*" in domain or "/" in domain or domain.startswith("."):
        raise ValueError(f"hostWithin() takes a domain such as example.com, not {domain!r:.60}")
    wanted = current_meter().once(url, f"http://{domain}")["host"]
    return host == wanted or host.endswith(f".{wanted}")
