"""Stored policies. Worlds under the same policy share one object, and so its compiled rules."""

from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import orjson

from phigate.models.policy.model import Policy
from phigate.models.wire import digest_of
from phigate.scoring.state.specs import TableSpec

_in_use: WeakValueDictionary[str, Policy] = WeakValueDictionary()


def dumped(policy: Policy) -> dict[str, Any]:
    """A policy as it is stored."""
    return policy.model_dump(exclude_defaults=True)


def shared(policy: Policy) -> Policy:
    """The equal policy that is already in use, or else this one."""
    return _in_use.setdefault(digest_of(orjson.dumps(dumped(policy))), policy)


def loaded(stored: dict[str, Any]) -> Policy:
    """The policy that was stored, compiled only if no world has it."""
    text = orjson.dumps(stored)
    return _in_use.get(digest_of(text)) or _compiled(text)


@lru_cache(maxsize=8)
def _compiled(text: bytes) -> Policy:
    """The cache keeps a policy alive while its idle worlds come and go."""
    return shared(Policy.model_validate(orjson.loads(text)))


class PastDefault(NamedTuple):
    """A default policy that was replaced at the time `until`, and that some idle world is still under."""

    until: float
    policy: Policy


PAST_DEFAULTS = TableSpec[PastDefault](
    "default",
    encode=lambda past: (past.until, dumped(past.policy)),
    decode=lambda until, stored: PastDefault(until, loaded(stored)),
)
"""In the world `*`, by generation."""
