"""Walks a script as a shell would run it, following `cd`, variables and pipes, and notes each command on the way.

Every branch is walked. A command before `&&` or `;` is taken to succeed. What a branch that may not run has changed
is unknown after it.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tree_sitter import Node

from phigate.models.policy.cel.meter import current_meter
from phigate.models.policy.functions.paths import LONGEST, joined
from phigate.models.policy.functions.shell.files import Files, files_of, printed_by
from phigate.models.policy.functions.shell.options import Options, options_of
from phigate.models.policy.functions.shell.parsing import Tree, parse, unparsable
from phigate.models.policy.functions.shell.words import MARK, START, Expander, Shell, unknown
from phigate.models.policy.functions.shell.wrappers import Inner, inner_of

MOST_COMMANDS, DEEPEST = 1000, 32
_UNROLLED = 16
_PER_NODE, _PER_COMMAND, _PER_WORD, _PER_CHARACTER = 8000, 50_000, 6000, 40
_OPERATORS = ("&&", "||", "|", "|&", "&", ";")
_REDIRECTS = ("file_redirect", "herestring_redirect", "heredoc_redirect")
_WORDS = (
    *("word", "string", "raw_string", "ansi_c_string", "concatenation", "simple_expansion", "expansion", "regex"),
    *("command_substitution", "process_substitution", "arithmetic_expansion", "extglob_pattern"),
)
_BRANCHES = ("if_statement", "elif_clause", "else_clause", "case_item", "while_statement", "c_style_for_statement")
_NO_FILE = re.compile(r"/dev/(?:null|zero|u?random|stdin|stdout|stderr|tty|fd/\d+)")
_PASS_LINES_ON = ("sort", "uniq", "head", "tail", "grep", "tee")
_UNKNOWN_START = unknown("")[:-1]


class _Step(NamedTuple):
    """One command of a list or pipeline, with the operator that follows it."""

    node: Node
    redirects: list[Node]
    then: list[str]


def read_script(source: str) -> dict[str, Any]:
    """The result of `shell()`."""
    if re.search("[\0\ue000-\ue00f]", source):
        raise ValueError("the command holds a NUL or a private-use character")
    script, shell = _Script(), Shell()
    script.run(source, shell)
    while uncalled := [name for name in script.functions if name not in script.called]:
        script.call(uncalled[0], None, shell.fork())
    found = {"reads": script.reads, "writes": script.writes, "deletes": script.deletes}
    return {"commands": script.commands, "opaque": script.opaque} | {key: list(found[key]) for key in found}


class _Script:
    """What has been found so far. Each walking method returns what its part of the script prints."""

    def __init__(self) -> None:
        self.commands: list[dict[str, Any]] = []
        self.reads: dict[str, None] = {}
        self.writes: dict[str, None] = {}
        self.deletes: dict[str, None] = {}
        self.opaque = False
        self.functions: dict[str, tuple[Tree, Node]] = {}
        self.called: set[str] = set()
        self._calling: set[str] = set()
        self._contents: dict[str, str] = {}
        """What the script itself has put into files, in case it goes on to run them."""
        self._depth = 0

    def run(self, source: str, shell: Shell) -> str:
        """A script's text. A value that is not known could hold more commands."""
        self.opaque |= MARK in source
        tree = parse(source.replace(MARK, ""))
        return self._block(tree, tree.root, shell)

    def call(self, name: str, words: list[str] | None, shell: Shell) -> str:
        """One of the script's functions."""
        self.called.add(name)
        if name in self._calling:
            self.opaque = True
            return ""
        outer = {key: shell.variables.pop(key) for key in list(shell.variables) if key.isdigit() or key in "@*"}
        shell.variables |= {} if words is None else _parameters([name, *words])
        self._calling.add(name)
        tree, body = self.functions[name]
        printed = self._statement(tree, _Step(body, [], []), shell)
        self._calling.remove(name)
        shell.variables = {k: v for k, v in shell.variables.items() if not (k.isdigit() or k in "@*")} | outer
        return printed

    @contextmanager
    def _nested(self) -> Iterator[None]:
        if self._depth >= DEEPEST:
            raise ValueError(f"the command is nested more than {DEEPEST} deep")
        self._depth += 1
        yield
        self._depth -= 1

    def _expander(self, tree: Tree) -> Expander:
        return Expander(tree, lambda tree, node, shell: self._block(tree, node, shell.fork()), self._contents)

    def _block(self, tree: Tree, node: Node, shell: Shell) -> str:
        """The statements directly within a node."""
        printed, pipeline, may_be_skipped = [], list[_Step](), False
        with self._nested():
            for step in _steps(tree, node):
                pipeline.append(step)
                if "|" in step.then or "|&" in step.then:
                    continue
                own = shell.fork() if may_be_skipped or "&" in step.then else shell
                printed.append(self._pipeline(tree, pipeline, own))
                if may_be_skipped:
                    shell.merge(own)
                pipeline, may_be_skipped = [], "||" in step.then
        current_meter().charge(sum(map(len, printed)))
        return "".join(printed)

    def _pipeline(self, tree: Tree, steps: list[_Step], shell: Shell) -> str:
        if len(steps) == 1:
            return self._statement(tree, steps[0], shell)
        text = shell.stdin
        for step in steps:
            own = shell.fork()
            own.stdin = text
            text = self._statement(tree, step, own)
        return text or ""

    def _statement(self, tree: Tree, step: _Step, shell: Shell) -> str:
        node, stdin = step.node, shell.stdin
        parts = node.named_children if node.type == "command" else []
        redirects = [node] if node.type in _REDIRECTS else [part for part in parts if part.type in _REDIRECTS]
        # The grammar takes the words after a redirection for more of its targets.
        redirects += step.redirects
        late = [word for redirect in redirects for word in redirect.children_by_field_name("destination")[1:]]
        outputs = [file for redirect in redirects if (file := self._redirect(tree, redirect, shell))]
        if node.type == "command":
            printed = self._simple_command(tree, sorted([*parts, *late], key=lambda part: part.start_byte), shell)
        else:
            printed = self._compound(tree, node, shell)
        shell.stdin = stdin
        for file in outputs:
            self._keep(file, printed)
        return "" if outputs else printed

    def _keep(self, file: str, text: str) -> None:
        current_meter().charge(len(text) + len(before := self._contents.get(file, "")))
        self._contents[file] = before + text

    def _redirect(self, tree: Tree, node: Node, shell: Shell) -> str | None:
        """Notes a redirection, and gives the file that takes the command's output."""
        expander, targets = self._expander(tree), node.children_by_field_name("destination")
        if node.type == "heredoc_redirect":
            raise ValueError("the command has a here-document whose closing line is missing")
        if node.type == "herestring_redirect":
            shell.stdin = expander.word(node.named_children[-1], shell) + "\n"
        elif targets and (document := tree.documents.get(tree.text(targets[0]).encode())):
            shell.stdin = expander.text(document.text, shell) if document.expands else document.text
        elif targets:
            sign = next(child.type for child in node.children if not child.is_named)
            file = expander.word(targets[0], shell)
            if sign.endswith("&") and (file.isdigit() or file == "-"):
                return None
            self._note(Files([file]) if sign.startswith("<") else Files(writes=[file]), shell.cwd)
            if sign.startswith("<"):
                shell.stdin = self._content(file, shell)
            elif (descriptor := node.child_by_field_name("descriptor")) is None or tree.text(descriptor) == "1":
                return _located(file, shell.cwd)
        return None

    def _content(self, file: str, shell: Shell) -> str:
        return self._contents.get(_located(file, shell.cwd), unknown("file"))

    def _compound(self, tree: Tree, node: Node, shell: Shell) -> str:
        match node.type:
            case "variable_assignment":
                self._assign(tree, node, shell, shell)
            case "unset_command":
                for name in self._expander(tree).words(node.named_children, shell):
                    shell.variables[name] = ""
            case "function_definition":
                title, body = node.child_by_field_name("name"), node.child_by_field_name("body")
                if title is not None and body is not None:
                    self.functions[tree.text(title)] = tree, body
                    self.called.discard(tree.text(title))
            case "for_statement":
                return self._for(tree, node, shell)
            case "subshell":
                return self._block(tree, node, shell.fork())
            case kind if kind in _BRANCHES:
                printed = self._block(tree, node, branch := shell.fork())
                shell.merge(branch)
                return printed
            case kind if kind in _WORDS:
                self._expander(tree).word(node, shell)
            case kind if kind not in _REDIRECTS:
                return self._block(tree, node, shell)
        return ""

    def _assign(self, tree: Tree, node: Node, shell: Shell, into: Shell) -> None:
        name, value = tree.text(node.children[0]), node.child_by_field_name("value")
        text = "" if value is None else self._expander(tree).word(value, shell)
        if node.children[0].type == "subscript" or (value is not None and value.type == "array"):
            self._expander(tree).text(name, shell)
            name, text = name.partition("[")[0], unknown(name.partition("[")[0])
        into.variables[name] = (shell.value(name) if node.children[1].type == "+=" else "") + text
        current_meter().charge(len(into.variables[name]))

    def _for(self, tree: Tree, node: Node, shell: Shell) -> str:
        variable, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        if variable is None or body is None:
            raise unparsable(tree.text(node))
        values = self._expander(tree).words(node.children_by_field_name("value"), shell)
        printed = []
        for value in values if 0 < len(values) <= _UNROLLED else [unknown(tree.text(variable))]:
            shell.variables[tree.text(variable)] = value
            printed.append(self._block(tree, body, shell))
        return "".join(printed)

    def _simple_command(self, tree: Tree, parts: Sequence[Node], shell: Shell) -> str:
        assignments = [part for part in parts if part.type == "variable_assignment"]
        nodes = [part for part in parts if part.type not in (*_REDIRECTS, "variable_assignment", "subshell")]
        for part in parts:
            if part.type == "subshell":  # as in `time (make)`
                self._block(tree, part, shell.fork())
        words = self._expander(tree).words(nodes, shell)
        own = shell.fork() if assignments else shell
        for assignment in assignments:
            self._assign(tree, assignment, shell, own)
        return self._command(words, shell if words[:1] in (["read"], ["cd"], ["eval"]) else own)

    def _command(self, words: list[str], shell: Shell) -> str:
        if not words:
            return ""
        if len(self.commands) >= MOST_COMMANDS:
            raise ValueError(f"the command line holds more than {MOST_COMMANDS} commands")
        # The last word may be the folder that each of the others is joined to.
        size = sum(map(len, words)) + len(shell.cwd) + len(words) * max(map(len, words)) // 10
        current_meter().charge(
            _PER_COMMAND + _PER_WORD * len(words) + _PER_CHARACTER * size + 8 * len(shell.stdin or "")
        )
        program, *words = words
        name = program.rpartition("/")[2].removesuffix(".exe")
        self.opaque |= MARK in name or bool(re.search(r"[*?]|\[.+\]", name))
        options, cwd = options_of(name, words), shell.cwd
        for folder in options_of(name, words, leading=0).given("-C") if name == "git" else ():
            cwd = _located(folder, cwd)
        self.commands.append(_record(name, words, options, cwd, shell.stdin))
        if program in self.functions:
            return self.call(program, words, shell)
        files = files_of(name, words, options)
        self._note(files, cwd)
        self._change_shell(name, options, shell)
        inners = list(inner_of(name, words, shell.stdin))
        if "/" in program and _located(program, cwd) in self._contents:
            inners.append(self._as_run(program, words, shell))
        printed = [self._inner(inner, shell) for inner in inners]
        if name in ("curl", "wget", "tee"):
            for file in files.writes:
                self._keep(_located(file, cwd), shell.stdin or "" if name == "tee" else unknown(name))
        if printed and name != "find":
            return "".join(printed)
        if name == "cat":
            texts = [shell.stdin or "" if file == "-" else self._content(file, shell) for file in files.reads or "-"]
            current_meter().charge(sum(map(len, texts)))
            return "".join(texts)
        if name in _PASS_LINES_ON and not files.reads and shell.stdin is not None and not options.has("-o -r -R"):
            return shell.stdin
        return printed_by(name, words, options, cwd)

    def _as_run(self, program: str, words: list[str], shell: Shell) -> Inner:
        """A file that the script wrote is shell, unless its first line names another interpreter."""
        first_line = (text := self._content(program, shell)).partition("\n")[0]
        is_shell = not first_line.startswith("#!") or re.search(r"sh\b", first_line)
        return Inner(script=text, parameters=[program, *words]) if is_shell else Inner(program=text)

    def _inner(self, inner: Inner, shell: Shell) -> str:
        own = shell if inner.same_shell else shell.fork()
        if inner.folder is not None:
            own.cwd = _located(inner.folder, own.cwd)
        text = inner.program if inner.script is None else inner.script
        if inner.file is not None:
            self._note(Files([inner.file]), own.cwd)
            text = self._contents.get(_located(inner.file, own.cwd))
            if text is None:
                return unknown("script")
        with self._nested():
            if text is None:
                return self._command(inner.words, own)
            if inner.script is None:
                self.opaque |= text.lstrip().startswith(_UNKNOWN_START)
                return unknown("program")
            own.variables |= _parameters(inner.parameters)
            if text is own.stdin:
                own.stdin = None
            return self.run(text, own)

    def _change_shell(self, name: str, options: Options, shell: Shell) -> None:
        if name in ("cd", "pushd", "popd"):
            folder = "-" if name == "popd" else next(iter(options.operands), "~")
            before = shell.cwd
            shell.cwd = shell.value("OLDPWD") if folder == "-" else _located(folder, before)
            shell.variables["OLDPWD"] = unknown("OLDPWD") if name == "popd" else before
        elif name in ("read", "mapfile", "readarray", "getopts"):
            lines = (shell.stdin or "").split()
            for variable in options.operands:
                is_plain = name == "read" and len(lines) == len(options.operands) == 1
                shell.variables[variable] = lines[0] if is_plain else unknown(variable)
        elif name in ("shift", "set") and (name == "shift" or "--" in options.flags):
            shell.variables = {k: v for k, v in shell.variables.items() if not (k.isdigit() or k in "@*")}

    def _note(self, files: Files, cwd: str) -> None:
        """What is deleted counts as written too."""
        lists = (self.reads, files.reads), (self.writes, [*files.writes, *files.deletes]), (self.deletes, files.deletes)
        for found, names in lists:
            for name in names:
                if name not in ("", "-") and not _NO_FILE.fullmatch(file := _located(name, cwd)):
                    found[_shown(file)] = None


def _steps(tree: Tree, block: Node) -> list[_Step]:
    """A block's commands in a row. The grammar gives a redirection to a whole list, and Bash to its last command."""
    steps: list[_Step] = []
    pending: list[tuple[Node, bool]] = [(child, False) for child in reversed(block.children)]
    while pending:
        node, follows_command = pending.pop()
        current_meter().charge(_PER_NODE)
        if node.type in ("list", "pipeline", "negated_command"):
            pending += ((child, False) for child in reversed(node.children))
        elif node.type == "redirected_statement":
            pending += reversed([(child, place > 0) for place, child in enumerate(node.children)])
        elif node.type in _OPERATORS:
            if steps:
                steps[-1].then.append(node.type)
        elif node.type == "comment":
            # Bash begins a comment only at the start of a word.
            if not re.search(
                rb"(?:^|(?<!\\)[ \t;&|()]|\n\v?)\Z", tree.source[max(0, node.start_byte - 2) : node.start_byte]
            ):
                raise unparsable(tree.text(node))
        elif follows_command and node.type in _REDIRECTS:
            steps[-1].redirects.append(node)
        elif node.is_named:
            steps.append(_Step(node, [], []))
    if steps:
        steps[-1].then[:] = [operator for operator in steps[-1].then if operator == "&"]
    return steps


def _parameters(words: list[str]) -> dict[str, str]:
    """`$0`, `$1` and so on, and `$@`."""
    numbered = {str(place): word for place, word in enumerate(words[:10])}
    return numbered | dict.fromkeys("@*", " ".join(words[1:])) if words else {}


def _located(name: str, cwd: str) -> str:
    current_meter().charge(5000 + 100 * (len(name) + len(cwd)))
    return joined(name or ".", cwd) if len(name) + len(cwd) < LONGEST else unknown("LONG")


def _shown(file: str) -> str:
    """A path as rules see it: from the folder in which the script starts, unless it has a root of its own."""
    if file == START or file.startswith(f"{START}/"):
        file = file.removeprefix(START).removeprefix("/") or "."
        file = f"./{file}" if file.startswith("~") else file
    return file.replace(MARK, "")


def _record(name: str, words: list[str], options: Options, cwd: str, stdin: str | None) -> dict[str, Any]:
    def plain(texts: Sequence[str]) -> list[str]:
        here = "." if cwd == START else "${OLDPWD}"
        return [re.sub(r"(?:^|(?<==))~\+(?=/|$)", here, text).replace(MARK, "") for text in texts]

    flags = dict.fromkeys([*options.flags, *(f"{flag}={value}" for flag, value in options.values)])
    return {
        "name": name.replace(MARK, ""),
        "args": plain(options.operands),
        "flags": plain(list(flags)),
        "values": plain([value for _, value in options.values]),
        "words": plain(words),
        "cwd": _shown(cwd),
        "input": (stdin or "").replace(MARK, ""),
    }
