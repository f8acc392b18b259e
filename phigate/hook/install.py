"""Adds the hook to a host's settings, and takes it out again. Everything else in the file stays."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from phigate.hook.call import BLOCK, HookFlags
from phigate.hook.hosts import Host, Payload
from phigate.hook.relay import DECISION_SECONDS
from phigate.models.errors import InputError


def settings_path(host: Host, *, user: bool) -> Path:
    """The host's settings for the project in the current folder, or for all of the user's projects."""
    if user and (folder := os.environ.get(host.home_variable or "")):
        return Path(folder, Path(host.settings_file).name)
    return (Path.home() if user else Path.cwd()) / host.settings_file


def with_hook(settings: Payload, host: Host, options: HookFlags) -> Payload:
    """The settings with one entry of ours for each event, in place of any that were there."""
    hooks = dict(without_hook(settings, host).get("hooks") or {})
    # An app that was started from the desktop has another PATH. -P keeps the project's own modules out.
    command = shlex.join([sys.executable, "-P", "-m", "phigate", "hook", host.name, *options.words()])
    # The hook gives up first, because some hosts run the tool when a hook times out.
    seconds = 3 * DECISION_SECONDS + options.wait
    for event, moment in host.events.items():
        # They also run it after any status but 2, such as that of a Python which is gone.
        entry = host.entry(f"{command} || exit {BLOCK}" if moment == "before" else command, seconds, moment)
        hooks[event] = [*hooks.get(event, ()), entry]
    return host.required_settings() | settings | {"hooks": hooks}


def without_hook(settings: Payload, host: Host) -> Payload:
    """The settings less our entries, and less the lists that held nothing else."""
    hooks = settings.get("hooks") or {}
    ours = re.compile(rf"""\bphigate['"]? hook {host.name}(\s|$)""")
    kept = dict(hooks)
    for event in hooks.keys() & host.events.keys():
        kept[event] = _without(hooks[event], ours)
        if hooks[event] and not kept[event]:
            del kept[event]
    if kept == hooks:
        return settings
    return settings | {"hooks": kept} if kept else {key: value for key, value in settings.items() if key != "hooks"}


def read_settings(path: Path, host: Host) -> Payload:
    """Raises InputError for a file that could not be written back whole."""
    try:
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        settings = json.loads(text.rstrip() or "{}", object_pairs_hook=unique_keys)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        advice = "remove any comments, or add what `hook install --print` shows by hand"
        raise InputError(f"{path} is not plain JSON, so it is left as it is: {error}; {advice}") from None
    hooks = settings.get("hooks") or {} if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(isinstance(hooks.get(event, []), list) for event in host.events):
        raise InputError(f'{path} is left as it is: it should be an object whose "hooks" has a list for each event')
    return dict(settings)


def write_settings(path: Path, settings: Payload) -> None:
    """Replaces the file in one step. A link to it and its permissions stay."""
    path = path.resolve()
    draft = path.with_name(f"{path.name}.{os.getpid()}.new")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        if path.exists():
            shutil.copymode(path, draft)
        text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        draft.replace(path)
    except OSError as error:
        if draft.exists():
            draft.unlink()
        raise InputError(f"{path}: {error.strerror}") from None


def _without(entries: list[Any], ours: re.Pattern[str]) -> list[Any]:
    """An entry is a command, or a group of them in which others' may stand beside ours."""
    kept = []
    for entry in entries:
        if not isinstance(entry, dict):
            kept.append(entry)
        elif isinstance(group := entry.get("hooks"), list) and group:
            kept += [entry | {"hooks": others}] if (others := _without(group, ours)) else []
        elif not ours.search(str(entry.get("command"))):
            kept.append(entry)
    return kept


def unique_keys(pairs: list[tuple[str, Any]]) -> Payload:
    """For `json.loads`, which would keep only the last of a repeated key."""
    data: Payload = {}
    for key, value in pairs:
        if key in data:
            raise ValueError(f"the key {key!r} is there twice")
        data[key] = value
    return data
