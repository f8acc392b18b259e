"""Writes an export as JSON lines or CSV, with each record chained to the one before by SHA-256, and checks one.

A record's hash covers the hash before it and the record as it is written, in JSON with sorted keys. So the last hash
stands for every record and for their order.
"""

import csv
import hashlib
import io
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO, Literal

import orjson

from phigate.hook.install import unique_keys
from phigate.models.errors import InputError, PhigateError
from phigate.terminal import json_line, printable

Format = Literal["jsonl", "csv"]
COLUMNS = ("n", "at", "type", "world", "action", "who", "session", "tool", "status", "policy", "reasons", "data")

# A spreadsheet runs a cell that begins so. Where the list separator is a semicolon, a cell also begins after one.
_FORMULA = re.compile(r"""(^|;)(?=['"\s]*[=+\-@＝＋－＠])""")
_CELL_BYTES = 1 << 24


class BrokenChain(PhigateError):
    """An export is not as it was written."""


class ChainWriter:
    """`last_hash` stands for all that has been added."""

    def __init__(self, file: BinaryIO, file_format: Format) -> None:
        self.count = 0
        self.last_hash = ""
        self._file = file
        self._format = file_format

    def add(self, record: dict[str, Any]) -> None:
        self.count += 1
        fields = {column: record.get(column) for column in COLUMNS} | {"n": self.count}
        if self._format == "csv":
            fields = {column: _cell(value) for column, value in fields.items()}
        self.last_hash = _hash(self.last_hash, fields)
        fields["hash"] = self.last_hash
        if self._format == "jsonl":
            self._file.write(json_line(orjson.dumps(fields)) + b"\n")
            return
        rows = csv.writer(text := io.StringIO())
        rows.writerows([fields, fields.values()] if self.count == 1 else [fields.values()])
        self._file.write(text.getvalue().encode())


def verify(file: BinaryIO, last_hash: str) -> int:
    """Returns how many records the file has. Raises BrokenChain, or InputError if it is no export."""
    lines = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace", newline="")
    count, expected, kind = 0, "", None
    for line, record in _records(lines):
        count += 1
        stated, number, kind = record.pop("hash", None), str(record.get("n")), record.get("type")
        if number != str(count):
            raise BrokenChain(f"line {line}: record {count} should be here, so a record was dropped, added or moved")
        if stated != (expected := _hash(expected, record)):
            raise BrokenChain(f"line {line}: record {count} was changed, or is not the one that was written here")
    if not count:
        raise InputError("this is not an export of `phigate audit`: it has no records")
    if expected != last_hash:
        cause = "it is another export, or was rewritten" if kind == "end" else "the records after it were dropped"
        raise BrokenChain(f"record {count} is the last, and does not have the hash that you gave: {cause}")
    return count


def _hash(before: str, fields: dict[str, Any]) -> str:
    text = json.dumps(fields, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(f"{before}{text}".encode()).hexdigest()


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        # An escape keeps the JSON's meaning, which an apostrophe would change.
        return _FORMULA.sub(r"\\u003b", json_line(orjson.dumps(value)).decode())
    return "" if value is None else _FORMULA.sub(r"\1'", printable(value))


def _records(lines: Iterator[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    first = next(lines, "")
    if first.lstrip().startswith("{"):
        numbered = enumerate(chain([first], lines), 1)
        yield from ((number, _json_record(number, line)) for number, line in numbered if line.strip())
        return
    csv.field_size_limit(_CELL_BYTES)
    rows = csv.reader(chain([first], lines))
    try:
        if next(rows, None) != [*COLUMNS, "hash"]:
            raise InputError("this is not an export of `phigate audit` as it was written: line 1 is not its header")
        for row in filter(None, rows):
            if len(row) != len(COLUMNS) + 1:
                raise csv.Error(f"it has {len(row)} cells")
            yield rows.line_num, dict(zip((*COLUMNS, "hash"), row, strict=True))
    except csv.Error as error:
        raise BrokenChain(f"line {rows.line_num}: the record was changed: {error}") from None


def _json_record(number: int, line: str) -> dict[str, Any]:
    try:
        return dict(json.loads(line, object_pairs_hook=unique_keys))
    except (ValueError, TypeError, RecursionError):
        raise BrokenChain(f"line {number}: the record was changed, and is not a JSON object") from None
