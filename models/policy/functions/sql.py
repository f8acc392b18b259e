"""`sql(s)`: the statements in a piece of SQL, read by sqlglot."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from phigate.models.kinds import suggest
from phigate.models.policy.cel.meter import TooCostly, current_meter

DIALECTS = (
    *("athena", "bigquery", "clickhouse", "databricks", "duckdb", "hive", "mysql", "oracle", "postgres", "presto"),
    *("redshift", "snowflake", "spark", "sqlite", "trino", "tsql"),
)
DEEPEST, LONGEST_NAME = 20, 256
_ALIASES = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql", "sqlserver": "tsql"}
_COMMONEST = tuple(map(Dialect.get_or_raise, ("postgres", "mysql")))
_PER_CHARACTER, _PER_SIGN, _PER_STEP = 1000, 8000, 25_000
_SIGN = re.compile(r"[^A-Za-z ]| +")
_OPENING = {TokenType.L_PAREN: 1, TokenType.L_BRACKET: 1, TokenType.L_BRACE: 1, TokenType.CASE: 1}
_NESTING = _OPENING | dict.fromkeys((TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE, TokenType.END), -1)
_CHANGES: tuple[type[exp.Expr], ...] = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
_KINDS: dict[type[exp.Expr], str] = {exp.TruncateTable: "truncate", exp.Transaction: "begin"}
_WHOLE: tuple[type[exp.Expr], ...] = (
    *_CHANGES,
    *(exp.Create, exp.Drop, exp.Alter, exp.Grant, exp.Revoke, exp.Commit, exp.Rollback, exp.Set, exp.Use),
    *(exp.Show, exp.Describe, exp.Pragma, exp.Copy, exp.Analyze, exp.Comment),
    *_KINDS,
)
_HARMLESS_COMMANDS = ("show", "vacuum")
KINDS = tuple(dict.fromkeys(("select", *(_KINDS.get(kind, kind.key) for kind in _WHOLE), *_HARMLESS_COMMANDS)))
_EXPLAIN_OPTIONS = ("ANALYZE", "ANALYSE", "VERBOSE", "QUERY", "PLAN", "EXTENDED")


def sql(source: Any, dialect: Any = None) -> dict[str, Any]:
    """Raises ValueError unless every statement is understood."""
    if type(source) is not str:
        raise ValueError(f"sql() takes text, not {source!r:.60}")
    if dialect is not None:
        dialect = _ALIASES.get(name := str(dialect).lower(), name)
        if dialect not in DIALECTS:
            raise ValueError(f"{dialect:.60} is not a dialect that sql() knows{suggest(dialect, DIALECTS)}")
    with current_meter() as meter:
        return meter.once(_read, source, dialect, work=10 * len(source))


def _read(source: str, name: str | None) -> dict[str, Any]:
    if "\0" in source or "/*!" in source or "/*M!" in source:
        raise ValueError("the SQL holds a NUL character, or a /*! comment, which MySQL would run")
    if name is not None:
        return {"statements": _statements(source, Dialect.get_or_raise(name))}
    # Databases end strings and comments in different places, so each reading that parses is reported.
    readings: list[list[dict[str, Any]]] = []
    problems = []
    for dialect in _COMMONEST:
        try:
            readings.append(_statements(source, dialect))
        except TooCostly:
            raise
        except ValueError as error:
            problems.append(error)
        if readings and not any(sign in source for sign in ("\\", "#", "$", "/*", "--")):
            break
    if not readings:
        raise problems[0]
    if len(readings) > 1 and [found["kind"] for found in readings[0]] != [found["kind"] for found in readings[1]]:
        raise ValueError("PostgreSQL and MySQL read this SQL differently; name the dialect, as in sql(s, 'mysql')")
    return {"statements": readings[0]}


@cache
def _metered(parser: type[Any]) -> type[Any]:
    """The parser can backtrack without end, so each of its steps is paid for."""

    class Metered(parser):  # type: ignore[misc]
        def _advance(self, times: int = 1) -> None:
            current_meter().charge(_PER_STEP)
            super()._advance(times)

        def _warn_unsupported(self) -> None:
            """Such a statement is refused, so there is nothing to log."""

    return Metered


def _statements(source: str, dialect: Dialect, depth: int = 0) -> list[dict[str, Any]]:
    current_meter().charge(200_000 + _PER_CHARACTER * len(source) + _PER_STEP * source.count(";"))
    current_meter().charge(_PER_SIGN * len(_SIGN.findall(source)))
    try:
        tokens = dialect.tokenize(source)
        _require_shallow(tokens, depth)
        trees = _metered(dialect.parser_class)(dialect=dialect).parse(tokens, source)
    except TooCostly:
        raise
    except ParseError as error:
        place = error.errors[0]["highlight"] if error.errors else source
        raise ValueError(f"the SQL cannot be parsed, at {place!r:.60}") from None
    except (SqlglotError, RecursionError, LookupError, AttributeError, TypeError, AssertionError):
        raise ValueError(f"the SQL cannot be parsed: {source!r:.60}") from None
    found = []
    for tree in trees:
        if isinstance(tree, exp.Command) and tree.name.lower() == "explain":
            found += _statements(_explained(tree.text("expression")), dialect, depth + 1)
        elif tree is not None and not isinstance(tree, exp.Semicolon):
            found += _described(tree)
    return found


def _require_shallow(tokens: list[Token], depth: int) -> None:
    for token in tokens:
        if (depth := max(0, depth + _NESTING.get(token.token_type, 0))) > DEEPEST:
            raise ValueError(f"the SQL is nested more than {DEEPEST} deep")


def _explained(text: str) -> str:
    """The statement after EXPLAIN. With ANALYZE it is run, so it counts as what it is."""
    text = text.partition(")")[2] if text.startswith("(") else text
    words = text.split(None, len(_EXPLAIN_OPTIONS))
    while words and words[0].upper() in _EXPLAIN_OPTIONS:
        text = text.lstrip()[len(words.pop(0)) :]
    return text


def _described(tree: exp.Expr) -> Iterator[dict[str, Any]]:
    """The statement, and any within it that changes rows, as in `WITH gone AS (DELETE ...) SELECT`."""
    if isinstance(tree, exp.Describe) and issubclass(type(tree.this), (exp.Query, *_CHANGES)):
        tree = tree.this
    inner = [node for node in tree.find_all(*_CHANGES) if node is not tree and not node.find_ancestor(exp.When)]
    for statement in (tree, *inner):
        current_meter().charge(_PER_STEP // 5 * sum(1 for _ in statement.walk()))
        yield {"kind": _kind(statement), "tables": _tables(statement), "hasWhere": _has_where(statement)}


def _kind(tree: exp.Expr) -> str:
    if isinstance(tree, exp.Query | exp.Values):
        return "create" if tree.find(exp.Into) else "select"
    if isinstance(tree, exp.Command) and tree.name.lower() in _HARMLESS_COMMANDS:
        return tree.name.lower()
    if not isinstance(tree, _WHOLE):
        what = f"this {tree.name.upper():.20} statement" if isinstance(tree, exp.Command) else "it is no statement"
        raise ValueError(f"the SQL cannot be parsed: {what}")
    return _KINDS.get(type(tree), tree.key)


def _tables(tree: exp.Expr) -> list[str]:
    """A name that a WITH defines is no table, except inside that definition, or as the target of a change."""
    names: dict[str, None] = {}
    for table in tree.find_all(exp.Table):
        parts = [part for part in table.parts if isinstance(part, exp.Identifier)]
        name = ".".join(part.name.lower() for part in parts)
        if len(name) > LONGEST_NAME:
            raise ValueError(f"a table's name is at most {LONGEST_NAME} characters")
        if name and not _is_defined(name, table):
            names[name] = None
    return list(names)


def _is_defined(name: str, table: exp.Table) -> bool:
    if isinstance(table.parent, (*_CHANGES, exp.Schema, exp.Into)):
        return False
    inner: exp.Expr = table
    while (outer := inner.parent) is not None:
        current_meter().charge(1000)
        visible: list[exp.Expr] = []
        if isinstance(outer, exp.With):
            visible = outer.expressions if outer.recursive else outer.expressions[: inner.index or 0]
        elif isinstance(definitions := outer.args.get("with_"), exp.With) and definitions is not inner:
            visible = definitions.expressions
        current_meter().charge(1000 * len(visible))
        if any(definition.alias.lower() == name for definition in visible):
            return True
        inner = outer
    return False


def _has_where(tree: exp.Expr) -> bool:
    """`WHERE 1 = 1` picks no rows out, and neither does `WHERE id = 7 OR true`."""
    if isinstance(tree, exp.SetOperation):
        return all(
            _has_where(select) for select in tree.find_all(exp.Select) if isinstance(select.parent, exp.SetOperation)
        )
    where = tree.args.get("where")
    if not isinstance(where, exp.Where):
        return False
    condition = where.this.unnest()
    choices = condition.flatten() if isinstance(condition, exp.Or) else [condition]
    return all(choice.find(exp.Column) is not None for choice in choices)
