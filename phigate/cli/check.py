"""`phigate check`: the coherence of a reasoning trace."""

import json
from collections.abc import Callable
from typing import BinaryIO

import click
from pydantic import BaseModel, ValidationError

from phigate.models.errors import InputError
from phigate.models.reasoning import CoherenceConfig, CoherenceReport

# No trace within the limit on characters is this long, even with every one of them escaped in JSON.
_MAX_BYTES = 4_000_000


class _Line(BaseModel):
    id: str | int | None = None
    question: str | None = None
    steps: list[str] | str


@click.command()
@click.argument("file", type=click.File("rb"), default="-")
@click.option("-q", "--question", default="", show_default=False, help="The question that the trace answers.")
@click.option("-s", "--sensitivity", type=click.FloatRange(0, 1), default=0.5, help="Higher reports weaker evidence.")
@click.option("-f", "--format", "trace_format", default="auto", help="auto, numbered, xml, markdown or newline.")
@click.option("--no-horizon", is_flag=True, help="Do not look for the step where quality starts to fall.")
@click.option("--batch", is_flag=True, help="Read JSONL of {question, steps}, and print one report for each line.")
@click.option("--json", "--json-output", "as_json", is_flag=True, help="Print each report as one line of JSON.")
@click.option("--use-llm", is_flag=True, help="Send the trace to Claude for review. Needs ANTHROPIC_API_KEY.")
@click.option("--llm-model", default=CoherenceConfig().llm_model, help="The model for --use-llm.")
def command(
    file: BinaryIO,
    question: str,
    sensitivity: float,
    trace_format: str,
    no_horizon: bool,
    batch: bool,
    as_json: bool,
    use_llm: bool,
    llm_model: str,
) -> None:
    """Check that a reasoning trace holds together.

    Reads FILE, or standard input. Exits with 0 whatever the verdict, and with 2 on bad input.
    """
    from phigate.text.reasoning import analyze

    if not 0 <= sensitivity <= 1:  # FloatRange lets NaN through
        raise click.BadParameter("must be from 0 to 1", param_hint="--sensitivity")
    config = CoherenceConfig(
        sensitivity=sensitivity, analyze_horizon=not no_horizon, use_llm=use_llm, llm_model=llm_model
    )

    def check(trace: str | list[str], own_question: str | None) -> CoherenceReport:
        text, steps = (trace, None) if isinstance(trace, str) else (None, trace)
        asked = own_question or question
        report = analyze(text, steps=steps, original_question=asked, trace_format=trace_format, config=config)
        if not report.steps:
            raise InputError("the trace is empty")
        return report

    if batch:
        _check_lines(file, check, as_json)
    else:
        _show(check(_decode(file.read(_MAX_BYTES + 1)), None), {}, as_json)


def _check_lines(
    file: BinaryIO, check: Callable[[str | list[str], str | None], CoherenceReport], as_json: bool
) -> None:
    bad = 0
    for number, raw in enumerate(file, 1):
        try:
            if text := _decode(raw).strip():
                line = _parse(text)
                place = {"line": number} | line.model_dump(include={"id"}, exclude_none=True)
                _show(check(line.steps, line.question), place, as_json)
        except InputError as error:
            bad += 1
            click.echo(f"line {number}: {error}", err=True)
    if bad:
        raise InputError(f"{bad} of the lines could not be checked")


def _decode(raw: bytes) -> str:
    if len(raw) > _MAX_BYTES:
        raise InputError(f"the trace is over {_MAX_BYTES:,} bytes: analyse it in parts")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"the text is not UTF-8 (byte {error.start}): save it as UTF-8") from error


def _parse(text: str) -> _Line:
    try:
        return _Line.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        field = f"{first['loc'][0]}: " if first["loc"] else ""
        raise InputError(f'{field}{first["msg"]}; a line is {{"question": "…", "steps": ["…"]}}') from error


def _show(report: CoherenceReport, place: dict[str, object], as_json: bool) -> None:
    from phigate.cli._reasoning_report import plain, print_report

    if report.llm and not report.llm.applied:
        click.echo(plain(f"Warning: this is the local result alone, because {report.llm.error}"), err=True)
    if as_json:
        click.echo(json.dumps(place | report.model_dump(mode="json")))
    else:
        print_report(report, ", ".join(f"{name} {value}" for name, value in place.items()))
