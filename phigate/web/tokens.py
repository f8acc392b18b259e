"""Who is calling: the tokens file, and the caller that a secret stands for."""

import hashlib
import logging
import os
import re
import secrets
import time
from pathlib import Path
from typing import Annotated, Literal

import orjson
from pydantic import Field, ValidationError, field_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from phigate.models.errors import InputError
from phigate.models.events import EVERY_WORLD
from phigate.models.fields import LowerCased, Model, Name
from phigate.models.problems import first_problem

log = logging.getLogger(__name__)

Role = Literal["viewer", "agent", "monitor", "operator"]
RECHECK_SECONDS = 1.0


class Caller(Model):
    """What a token fixes. `name` is null on a gate that has no tokens."""

    name: Name | None
    role: Annotated[Role, LowerCased]
    worlds: Annotated[list[Name], Field(min_length=1)]

    def may_see(self, world: str) -> bool:
        return world in self.worlds or EVERY_WORLD in self.worlds


LOCAL_USER = Caller(name=None, role="operator", worlds=[EVERY_WORLD])


class Token(Caller):
    """An entry of the tokens file. It holds the secret's hash, so reading the file gives no access."""

    name: Name
    sha256: str

    @field_validator("sha256")
    @classmethod
    def _is_a_hash(cls, text: str) -> str:
        # Not a pattern, whose error would quote the value: that may be the secret itself.
        if not re.fullmatch(r"[0-9a-fA-F]{64}", text):
            raise ValueError("should be the SHA-256 of the secret, as 64 hexadecimal digits")
        return text.lower()

    @field_validator("name")
    @classmethod
    def _owns_one_prefix(cls, name: str) -> str:
        if "/" in name:
            raise ValueError("cannot hold a slash, which separates it from the names of its branches")
        return name


class TokenFile:
    """The file is read again when it changes, so a token is revoked without a restart."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp = self._stat()
        self._checked = time.monotonic()
        self._callers = read_tokens(path)

    def caller(self, secret: str) -> Caller | None:
        if (now := time.monotonic()) - self._checked > RECHECK_SECONDS:
            self._checked = now
            self._reload_if_changed()
        return self._callers.get(_hash(secret))

    def _stat(self) -> tuple[int, int, int] | None:
        try:
            found = self._path.stat()
        except OSError:
            return None
        return found.st_ino, found.st_mtime_ns, found.st_size

    def _reload_if_changed(self) -> None:
        if (stamp := self._stat()) == self._stamp:
            return
        self._stamp = stamp
        try:
            self._callers = read_tokens(self._path)
        except InputError as error:
            log.error("keeping the old tokens", extra={"error": str(error)})
        else:
            log.info("reloaded the tokens", extra={"tokens": len(self._callers)})


def read_tokens(path: Path) -> dict[str, Caller]:
    """The callers in a tokens file, by the hash of their secret. Raises InputError."""
    try:
        return _parse(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def add_token(path: Path, name: str, role: str, worlds: list[str]) -> str:
    """Appends a token to the file, which is created if it is missing, and returns its secret."""
    secret = f"phi_{secrets.token_urlsafe(32)}"
    entry = {"name": name, "role": role, "worlds": worlds, "sha256": _hash(secret)}
    _token(entry, "the new token")
    try:
        with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.seek(0)
            held = file.read()
            line = (b"\n" if held and not held.endswith(b"\n") else b"") + b"- %b\n" % orjson.dumps(entry)
            _parse(held + line, path)
            file.write(line)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return secret


def _parse(content: bytes, path: Path) -> dict[str, Caller]:
    try:
        # The base loader reads every value as text, so a world called 2026 or a hash of digits stays as typed.
        entries = YAML(typ="base", pure=True).load(content) or []
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}") from None
    except YAMLError as error:
        raise InputError(f"{path}: not readable as UTF-8 YAML: {str(error).splitlines()[0]}") from None
    if not isinstance(entries, list):
        raise InputError(f"{path}: a tokens file is a list of entries with name, role, worlds and sha256")
    callers: dict[str, Caller] = {}
    for number, entry in enumerate(entries, 1):
        token = _token(entry, f"{path}, token {number}")
        if token.sha256 in callers:
            raise InputError(f"{path}, token {number}: has the same secret as an earlier one")
        callers[token.sha256] = Caller(name=token.name, role=token.role, worlds=token.worlds)
    return callers


def _token(entry: object, place: str) -> Token:
    try:
        return Token.model_validate(entry)
    except ValidationError as error:
        raise InputError(f"{place}: {first_problem(error, entry, Token)}") from None


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
