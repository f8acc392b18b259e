"""Counts the work that rules do, so that no event can stall a worker.

Work is counted in units, from syntax trees and the sizes of values. No clock is read and no cache makes anything
cheaper, so a replay refuses exactly what the worker refused. The prices are set so that a unit takes at most about a
nanosecond, and at most half a byte of memory.
"""

from collections.abc import Callable, Hashable
from contextvars import ContextVar, Token
from functools import wraps
from typing import Any, ParamSpec, Self, TypeVar

from phigate.models import limits

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


class TooCostly(ValueError):
    """Work that is past a limit, and was not done."""


class Meter:
    """An allowance of work. Every expression that is evaluated inside `with Meter():` draws on that one allowance."""

    __slots__ = ("_results", "_spare", "_tokens", "left", "limit")

    def __init__(self, limit: int = limits.EVENT_WORK) -> None:
        self.limit = self.left = limit
        self._spare = limit // 4
        self._results: dict[Hashable, Any] = {}
        self._tokens: list[Token[Meter | None]] = []

    def charge(self, work: int) -> None:
        """Pays for work that is about to be done. Raises TooCostly, and takes nothing, if too little is left."""
        if work > self.left:
            cause = (
                "its input is too large for it" if work > self.limit // 2 else "the event's rules do too much in all"
            )
            raise TooCostly(f"it is past the limit on a rule's work: {cause}")
        self.left -= work

    def charge_spent(self, work: int) -> None:
        """Pays for work that had to be done to learn a price, even if that overdraws the allowance."""
        self.left -= work

    def refund(self, work: int) -> None:
        """Gives back work that was paid for and turned out not to be needed."""
        self.left += work

    def once(self, function: Callable[..., Result], *args: Hashable, work: int = 0) -> Result:
        """Calls a function unless this meter has paid for that call already, as when ten rules parse one command."""
        if (key := (function, args)) not in self._results:
            self.charge(work)
            try:
                self._results[key] = function(*args)
            except ValueError as error:
                self._results[key] = error
        if isinstance(result := self._results[key], ValueError):
            raise result.with_traceback(None)
        return result  # type: ignore[no-any-return]

    def covers(self, rough_work: int) -> bool:
        """Pays a rough overestimate out of a reserve, if that is enough, which saves making a close estimate."""
        if rough_work > self._spare:
            return False
        self._spare -= rough_work
        return True

    def __enter__(self) -> Self:
        self._tokens.append(_running.set(self))
        return self

    def __exit__(self, *_: object) -> None:
        _running.reset(self._tokens.pop())


_running: ContextVar[Meter | None] = ContextVar("meter", default=None)


def current_meter() -> Meter:
    """The meter in force. Where there is none, each piece of work has a whole allowance to itself."""
    return _running.get() or Meter()


def metered(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Gives each call of a function one event's allowance, for all the expressions that it evaluates."""

    @wraps(function)
    def run(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        token = _running.set(Meter())
        try:
            return function(*args, **options)
        finally:
            _running.reset(token)

    return run
