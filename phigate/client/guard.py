"""The decorator that turns each call of a function into an attempt."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, cast

from phigate.client.attempt import Attempt, F
from phigate.client.client import Client, Details
from phigate.client.lazy import followed
from phigate.models.errors import InputError
from phigate.models.kinds import suggest

_OPTIONS = Details.__optional_keys__ | {"name", "args"}


def guarded(gate: Client, function: F, details: Mapping[str, Any]) -> F:
    """`function`, run only when `gate` allows. A detail that is callable is called with the same arguments."""
    _check(function, details)
    from_generator = _is_generator(inspect.unwrap(function))
    signature = inspect.signature(function)
    own_name = getattr(function, "__name__", None)

    def attempt(*args: Any, **kwargs: Any) -> Attempt:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        given = {key: value(*call.args, **call.kwargs) if callable(value) else value for key, value in details.items()}
        arguments = given.pop("args") if "args" in given else _by_name(call)
        return Attempt(gate, given.pop("name", own_name), arguments, cast(Details, given))

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        with attempt(*args, **kwargs) as running:
            return followed(running, function(*args, **kwargs), from_generator)

    @functools.wraps(function)
    async def run_async(*args: Any, **kwargs: Any) -> Any:
        async with attempt(*args, **kwargs) as running:
            return followed(running, await function(*args, **kwargs), from_generator)

    return cast(F, run_async if inspect.iscoroutinefunction(function) else run)


def _check(function: Callable[..., Any], details: Mapping[str, Any]) -> None:
    if not callable(function):
        raise InputError(f"guard takes a function, not {function!r:.60}; to rename a tool, write guard(name=...)")
    if _is_generator(function):
        raise InputError("a generator does its work after it returns, so it cannot be guarded; use attempt() inside it")
    for key in details.keys() - _OPTIONS:
        raise InputError(f"guard has no option {key}{suggest(key, _OPTIONS)}")


def _is_generator(function: Callable[..., Any]) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def _by_name(call: inspect.BoundArguments) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    extra: dict[str, Any] = {}
    for place, (name, value) in enumerate(call.arguments.items()):
        if call.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            extra = value
        elif place > 0 or name not in ("self", "cls"):
            arguments[name] = value
    return extra | arguments
