"""Each host's tools under the names and arguments that the `coding` preset uses, which are Claude Code's."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from phigate.models.errors import InputError

FILE_TOOLS = ("Read", "Edit", "Write", "Delete")

_NAMES = {
    "Bash": ("Shell", "run_shell_command", "shell", "shell_command", "local_shell", "exec_command"),
    "Read": ("read_file", "view_image"),
    "Edit": ("MultiEdit", "NotebookEdit", "StrReplace", "replace"),
    "Write": ("write_file",),
    "Glob": ("glob", "list_directory"),
    "Grep": ("grep_search", "search_file_content"),
    "WebFetch": ("web_fetch",),
    "WebSearch": ("google_web_search",),
}
_PRESET_NAME = {name: preset for preset, names in _NAMES.items() for name in names}
_FILE_KEYS = ("file_path", "notebook_path", "absolute_path", "path")
_FOLDER_KEYS = ("path", "dir_path", "file_path", "target_directory")
_CWD_KEYS = ("dir_path", "working_directory", "workdir", "cwd")
_PATCH_HEADER = re.compile(r"^[^\S\n]*\*\*\* (Add File|Update File|Delete File|Move to): (.*)", re.MULTILINE)
_PATCH_TOOLS = {"Add File": "Write", "Update File": "Edit", "Delete File": "Delete", "Move to": "Write"}


class ToolUse(NamedTuple):
    """One action's worth of a tool call, and the folder in which it runs."""

    name: str
    args: dict[str, Any]
    cwd: str


def uses_of(tool: str, args: dict[str, Any], cwd: str) -> list[ToolUse]:
    """What a call does. One that names several files is one use for each, so that every rule sees a `file_path`."""
    name = _PRESET_NAME.get(tool, tool)
    if name == "Bash" or (name == "Monitor" and "command" in args):
        return _shell(args, cwd)
    if name == "apply_patch":
        if not (uses := list(_patched(_text(args, "command", "input", "patch"), cwd))):
            raise InputError("tool_input: the patch names no file")
        return uses
    if name == "read_many_files" and args.get("include"):
        return [ToolUse("Read", {"file_path": _absolute(path, cwd)}, cwd) for path in args["include"]]
    if name in FILE_TOOLS:
        args = args | {"file_path": _absolute(_text(args, *_FILE_KEYS), cwd)}
    elif name in ("Glob", "Grep"):
        # A model may fill an optional argument with null or "".
        folder = {"path": _absolute(_text(args, *_FOLDER_KEYS), cwd)} if any(map(args.get, _FOLDER_KEYS)) else {}
        args = {key: value for key, value in args.items() if key != "path"} | folder
    return [ToolUse(name, args, cwd)]


def _shell(args: dict[str, Any], cwd: str) -> list[ToolUse]:
    if isinstance(words := args.get("command"), list):
        import shlex

        args = args | {"command": shlex.join(words)}
    command = _text(args, "command", "cmd")
    if any(map(args.get, _CWD_KEYS)):
        cwd = _absolute(_text(args, *_CWD_KEYS), cwd)
    # Codex applies a patch that is handed to `apply_patch` in a shell command, too.
    patched = _patched(command, cwd) if "apply_patch" in command.partition("*** Begin Patch")[0] else ()
    return [ToolUse("Bash", args | {"command": command}, cwd), *patched]


def _patched(patch: str, cwd: str) -> Iterator[ToolUse]:
    headers = list(_PATCH_HEADER.finditer(patch))
    for header, following in zip(headers, [*headers[1:], None], strict=False):
        part = patch[header.start() : following.start() if following else None]
        yield ToolUse(_PATCH_TOOLS[header[1]], {"file_path": _absolute(header[2].strip(), cwd), "patch": part}, cwd)


def _text(args: dict[str, Any], *keys: str) -> str:
    """The first of these arguments that is given."""
    value = next(filter(None, map(args.get, keys)), None)
    if not isinstance(value, str):
        raise InputError(f"tool_input.{keys[0]}: should be text")
    return value


def _absolute(path: str, cwd: str) -> str:
    return os.path.normpath(os.path.join(cwd, os.path.expanduser(path)))
