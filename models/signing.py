"""Signatures on control events: HMAC-SHA256 with the operator key, over the content and the time of signing."""

import hmac
from datetime import UTC, datetime
from typing import TypeVar

import orjson

from phigate.models.errors import EventError
from phigate.models.events import Control, Share
from phigate.models.wire import event_data

VALID_SECONDS = 600

Signed = TypeVar("Signed", bound=Control)


def sign(event: Signed, key: bytes | str, at: datetime | None = None) -> Signed:
    """A copy that a gate with this key accepts once, within ten minutes of `at` (by default now)."""
    dated = event.model_copy(update={"signed_at": (at or datetime.now(UTC)).astimezone(UTC)})
    return dated.model_copy(update={"signature": _signature(dated, key)})  # type: ignore[return-value]


def verify(event: Control, key: bytes | str, now: float) -> None:
    """Raises EventError unless the event was signed with this key, as it stands, close to `now`."""
    if event.signature is None or event.signed_at is None:
        raise EventError(f"signature: a {event.type} event must be signed with the operator key")
    if not hmac.compare_digest(event.signature.encode(), _signature(event, key).encode()):
        raise EventError("signature: does not match; the event was altered, or signed with another key")
    if abs(now - event.signed_at.timestamp()) > VALID_SECONDS:
        raise EventError(
            f"signedAt: over {VALID_SECONDS} s from the log's time; the event is replayed, or a clock is off"
        )


def seal(share: Share, key: bytes | str) -> Share:
    """A share is signed with no time, since the outbox may hold it for long, and a copy of one changes nothing."""
    return share.model_copy(update={"signature": _signature(share, key)})


def verify_seal(share: Share, key: bytes | str) -> None:
    """Raises EventError unless the share was sealed with this key, as it stands."""
    if not hmac.compare_digest((share.signature or "").encode(), _signature(share, key).encode()):
        raise EventError("signature: only a worker with the operator key may send a share event")


def _signature(event: Control | Share, key: bytes | str) -> str:
    content = orjson.dumps(event_data(event, {"at", "signature"}), option=orjson.OPT_SORT_KEYS | orjson.OPT_UTC_Z)
    return hmac.new(key.encode() if isinstance(key, str) else key, content, "sha256").hexdigest()
