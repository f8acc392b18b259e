"""One receiver, and one attempt to deliver to it, signed as the Standard Webhooks specification says."""

import base64
import hashlib
import hmac
import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import aiohttp
from yarl import URL

from phigate.alerts.slack import webhook_body
from phigate.models.errors import InputError
from phigate.models.messages import Alert
from phigate.proxies import proxy_for

TIMEOUT_SECONDS = 30
_KEY_BYTES = 16


class Failure(NamedTuple):
    cause: str
    retry_after: float = 0.0


def signing_key(secret: str) -> bytes:
    """The key in a secret, which is base64 with or without `whsec_` before it."""
    try:
        key = base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < _KEY_BYTES:
        raise InputError(
            f"a webhook secret is {_KEY_BYTES} or more random bytes in base64: make one with `openssl rand -base64 32`"
        )
    return key


@dataclass(frozen=True)
class Webhook:
    """A URL such as Slack's is itself a secret, so no message or log line holds more than its host."""

    url: str = field(repr=False)
    key: bytes | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        try:
            usable = URL(self.url).scheme in ("http", "https") and bool(self.host)
        except ValueError:
            usable = False
        if not usable:
            raise InputError("a webhook is a URL that starts with https:// or http://, and names a host")

    @property
    def host(self) -> str:
        return URL(self.url).host or ""

    @property
    def fingerprint(self) -> str:
        """Tells webhooks apart without giving their URLs away."""
        return hashlib.sha256(self.url.encode()).hexdigest()[:12]

    @classmethod
    def each_of(cls, urls: Sequence[str], secrets: Sequence[str]) -> list[Self]:
        """A webhook for each distinct URL. The secrets are none, one for all, or one for each URL in order."""
        keys: list[bytes | None] = [signing_key(secret) for secret in secrets]
        if len(secrets) not in (0, 1, len(urls)):
            raise InputError(
                f"there are {len(secrets)} webhook secrets for {len(urls)} webhooks: give one secret for each, in order"
            )
        key_by_url = dict(zip(map(str.strip, urls), itertools.cycle(keys or [None])))
        return [cls(url, key) for url, key in key_by_url.items()]

    async def post(self, session: aiohttp.ClientSession, alert: Alert, desk: str | None = None) -> Failure | None:
        """Only a 2xx answer is a delivery. A redirect is not followed, as it could lead anywhere."""
        body, timeout = webhook_body(alert, desk), aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)
        headers = self._headers(alert, body)
        try:
            async with session.post(
                self.url, data=body, headers=headers, timeout=timeout, allow_redirects=False, proxy=proxy_for(self.url)
            ) as response:
                if 200 <= response.status < 300:
                    return None
                wait = response.headers.get("Retry-After", "")
                return Failure(f"HTTP {response.status}", float(wait) if wait.isdecimal() else 0.0)
        except (aiohttp.ClientError, TimeoutError) as error:
            # The error's own text may quote the URL.
            return Failure(type(error).__name__)

    def _headers(self, alert: Alert, body: bytes) -> dict[str, str]:
        # An alert's id holds its world's name, which may not be fit for a header.
        message, now = f"msg_{hashlib.sha256(alert.id.encode()).hexdigest()[:32]}", str(int(time.time()))
        headers = {"Content-Type": "application/json", "webhook-id": message, "webhook-timestamp": now}
        if self.key is not None:
            signature = hmac.digest(self.key, f"{message}.{now}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        return headers
