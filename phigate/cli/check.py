"""`phigate check`: the coherence of a reasoning trace."""

import json
import re
from collections.abc import Callable
from typing import BinaryIO

import click
from pydantic import BaseModel, ValidationError

from phigate.models.errors import InputError
from phigate.models.reasoning import CoherenceConfig, CoherenceReport

# No trace within the limit on characters is this long, even with every one of them escaped in JSON.
_MAX_BYTES = 4_000_000
_JSON_OPENING = re.compile(r"""(?:\s*+(?://|#).*+)*+\s*+(?:\{\s*+(?:["'}]|\w++\s*+:)|\[\s*+["{\]])""")
_JSON_STRING = re.compile(r'\s*+"(?:[^"\\\n]|\\.)*+"\s*+')
_FENCED = re.compile(r"\s*+```\w*+\s*?\n((?:(?!```).)*+)```\s*+", re.DOTALL)
_SHAPE = 'a trace in JSON is {"question": "…", "steps": ["…"]}'


class _Trace(BaseModel):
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
@click.option("--exit-code", is_flag=True, help="Exit with 1 if a trace is incoherent.")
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
    exit_code: bool,
    use_llm: bool,
    llm_model: str,
) -> None:
    """Check that a reasoning trace holds together.

    FILE (default: standard input) holds the trace as text, or the JSON object {"question": "...", "steps": ["..."]}.
    Exits with 2 on bad input. The verdict sets the exit status only with --exit-code.
    """
    from phigate.text.reasoning import analyze

    if not 0 <= sensitivity <= 1:  # FloatRange lets NaN through
        raise click.BadParameter("must be from 0 to 1", param_hint="--sensitivity")
    config = CoherenceConfig(
        sensitivity=sensitivity, analyze_horizon=not no_horizon, use_llm=use_llm, llm_model=llm_model
    )

    def check(trace: _Trace, place: dict[str, object]) -> bool:
        text, steps = (trace.steps, None) if isinstance(trace.steps, str) else (None, trace.steps)
        asked = trace.question or question
        report = analyze(text, steps=steps, original_question=asked, trace_format=trace_format, config=config)
        if not report.steps:
            raise InputError("the trace is empty")
        _show(report, place | trace.model_dump(include={"id"}, exclude_none=True), as_json)
        return report.is_coherent

    verdicts = _check_lines(file, check) if batch else [check(_read(_decode(file.read(_MAX_BYTES + 1))), {})]
    if exit_code and not verdicts:
        raise InputError("the batch is empty, so there is no verdict")
    if exit_code and not all(verdicts):
        raise click.exceptions.Exit(1)


def _check_lines(file: BinaryIO, check: Callable[[_Trace, dict[str, object]], bool]) -> list[bool]:
    from phigate.text.entailment import default_models

    # Loaded first, so that a missing model is not blamed on every line.
    default_models()
    bad, verdicts = 0, []
    for number, raw in enumerate(file, 1):
        try:
            if text := _decode(raw).strip():
                verdicts.append(check(_parse(text), {"line": number}))
        except InputError as error:
            bad += 1
            click.echo(f"line {number}: {error}", err=True)
    if bad:
        raise InputError(f"{bad} of the lines could not be checked")
    return verdicts


def _read(text: str) -> _Trace:
    """Neither JSON nor a trace in a code fence is scored as it stands, where it would pass as one faultless step."""
    text = fenced[1] if (fenced := _FENCED.fullmatch(text)) else text
    if not (_JSON_OPENING.match(text) or _JSON_STRING.fullmatch(text)):
        return _Trace(steps=text)
    return _parse(f'{{"steps": {text}}}' if text.lstrip().startswith(("[", '"')) else text)


def _decode(raw: bytes) -> str:
    if len(raw) > _MAX_BYTES:
        raise InputError(f"the trace is over {_MAX_BYTES:,} bytes: analyse it in parts")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"the text is not UTF-8 (byte {error.start}): save it as UTF-8") from error


def _parse(text: str) -> _Trace:
    try:
        return _Trace.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        field = f"{first['loc'][0]}: " if first["loc"] else ""
        hint = "for one object per line, use --batch" if "trailing characters" in first["msg"] else _SHAPE
        raise InputError(f"{field}{first['msg']}; {hint}") from error


def _show(report: CoherenceReport, place: dict[str, object], as_json: bool) -> None:
    from phigate.cli._reasoning_report import plain, print_report

    if report.llm and not report.llm.applied:
        click.echo(plain(f"Warning: this is the local result alone, because {report.llm.error}"), err=True)
    if as_json:
        click.echo(json.dumps(place | report.model_dump(mode="json")))
    else:
        print_report(report, ", ".join(f"{name} {value}" for name, value in place.items()))
