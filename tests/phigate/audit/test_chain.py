import csv
import io
import json

import pytest

from phigate.audit.chain import BrokenChain, ChainWriter, verify
from phigate.models.errors import InputError

FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "a;=1", '";=1', "\t=1", "x\r=1"]


def export(file_format, records=None):
    writer = ChainWriter(file := io.BytesIO(), file_format)
    decisions = [{"type": "decision", "who": f"é{n}", "status": "blocked", "data": {"r": 1.0}} for n in range(3)]
    for record in [{"type": "start"}, *(records or decisions), {"type": "end"}]:
        writer.add(record)
    return file.getvalue().splitlines(), writer.last_hash


def check(lines, last_hash, ending=b"\n"):
    return verify(io.BytesIO(ending.join(lines)), last_hash)


@pytest.fixture(params=["jsonl", "csv"])
def file_format(request):
    return request.param


def test_an_export_verifies_however_its_lines_end(file_format):
    lines, last_hash = export(file_format)
    assert check(lines, last_hash) == check([b"\xef\xbb\xbf" + lines[0], *lines[1:], b"", b""], last_hash, b"\r\n") == 5


@pytest.mark.parametrize(
    ("tamper", "told"),
    [
        (lambda lines: [*lines[:-3], lines[-3].replace(b"blocked", b"allowed"), *lines[-2:]], "record 3 was changed"),
        (lambda lines: [*lines[:-3], *lines[-2:]], "record 3 should be here"),
        (lambda lines: [*lines[:-3], lines[-2], lines[-3], lines[-1]], "record 3 should be here"),
        (lambda lines: [*lines[:-2], lines[-3], *lines[-2:]], "record 4 should be here"),
        (lambda lines: lines[:-2], "records after it were dropped"),
        (lambda lines: [*lines[:-1], lines[-1][:12]], "was changed"),
    ],
    ids=["changed", "dropped", "moved", "repeated", "cut between lines", "cut in a line"],
)
def test_tampering_is_found_and_placed(file_format, tamper, told):
    lines, last_hash = export(file_format)
    with pytest.raises(BrokenChain, match=told):
        check(tamper(lines), last_hash)


def test_a_chain_that_was_written_anew_lacks_the_last_hash(file_format):
    with pytest.raises(BrokenChain, match="rewritten"):
        check(export(file_format, [{"type": "decision"}])[0], export(file_format)[1])


def test_a_repeated_key_cannot_show_one_value_and_hash_another():
    lines, last_hash = export("jsonl")
    with pytest.raises(BrokenChain, match="line 2"):
        check([lines[0], b'{"status":"allowed",' + lines[1][1:], *lines[2:]], last_hash)


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2", b"\xff\x00"])
def test_another_file_is_not_an_export(content):
    with pytest.raises(InputError):
        check([content], "0" * 64)


@pytest.mark.parametrize("separator", ",;\t")
def test_no_cell_is_a_formula_whichever_separator_a_spreadsheet_takes(separator):
    lines, _ = export("csv", [{"who": text, "data": {"note": text}} for text in FORMULAS])
    text = b"\n".join(lines).decode()
    cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    assert [json.loads(row["data"])["note"] for row in csv.DictReader(io.StringIO(text)) if row["data"]] == FORMULAS
