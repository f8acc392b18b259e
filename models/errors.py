"""The errors that phigate raises on purpose."""


class PhigateError(Exception):
    """The root of phigate's errors. The message is one line that is fit to show to a user."""


class InputError(PhigateError, ValueError):
    """The caller's fault: the same input will fail again."""


class PolicyError(InputError):
    """A policy that cannot be used. The message names the line or the key."""


class EventError(InputError):
    """An event that the gate refuses. The message names the field."""


class StateError(PhigateError):
    """Stored state that this release cannot use safely."""
