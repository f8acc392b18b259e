"""The decorator that turns each call of a function into an attempt."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

from phigate.client.attempt import Attempt
from phigate.models.errors import InputError
from phigate.models.kinds import suggest

if TYPE_CHECKING:
    from phigate.client.scope import Scope

F = TypeVar("F", bound=Callable[..., Any])


def guarded(gate: "Scope", function: F, details: Mapping[str, Any], known: frozenset[str]) -> F:
    """`function`, run only when `gate` allows. A detail that is callable is called with the same arguments."""
    _check(function, details, known)
    signature = inspect.signature(function)
    own_name = getattr(function, "__name__", None)

    def attempt(*args: Any, **kwargs: Any) -> Attempt:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        given = {key: value(*call.args, **call.kwargs) if callable(value) else value for key, value in details.items()}
        arguments = given.pop("args") if "args" in given else _by_name(call)
        return gate.attempt(given.pop("name", own_name), arguments, **given)

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        with attempt(*args, **kwargs) as running:
            running.result = _finished(function(*args, **kwargs))
        return running.result

    @functools.wraps(function)
    async def run_async(*args: Any, **kwargs: Any) -> Any:
        async with attempt(*args, **kwargs) as running:
            running.result = await function(*args, **kwargs)
        return running.result

    return cast(F, run_async if inspect.iscoroutinefunction(function) else run)


def _check(function: Callable[..., Any], details: Mapping[str, Any], known: frozenset[str]) -> None:
    if not callable(function):
        raise InputError(f"guard takes a function, not {function!r:.60}; to rename a tool, write guard(name=...)")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InputError("a generator does its work after it returns, so it cannot be guarded; use attempt() inside it")
    for key in details.keys() - known:
        raise InputError(f"guard has no option {key}{suggest(key, known)}")


def _by_name(call: inspect.BoundArguments) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    extra: dict[str, Any] = {}
    for place, (name, value) in enumerate(call.arguments.items()):
        if call.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            extra = value
        elif place > 0 or name not in ("self", "cls"):
            arguments[name] = value
    return extra | arguments


def _finished(result: Any) -> Any:
    """Work that has not started would be reported as done, and then run with no lease."""
    if inspect.iscoroutine(result):
        result.close()
        raise InputError("the guarded function returned a coroutine; declare it with `async def`")
    return result
