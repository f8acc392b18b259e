"""`phigate converge`: whether several answers to one question agree."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

import click

from phigate.models.errors import InputError

if TYPE_CHECKING:
    from phigate.models.convergence import ConvergenceResult, Method

_MAX_BYTES = 16 * 1024 * 1024
_EXCERPT = 100


@click.command()
@click.argument("file", type=click.File("rb"), default="-")
@click.option("--batch", is_flag=True, help="Read one such object per line, and print one result per line.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--method",
    type=click.Choice(["conclusions", "opening"], case_sensitive=False),
    default="conclusions",
    help="Compare what the answers conclude, or only how their first three sentences sound.",
)
@click.option("--exit-code", is_flag=True, help="Exit with 1 if a score is below 0.60.")
def command(file: BinaryIO, batch: bool, as_json: bool, method: "Method", exit_code: bool) -> None:
    """Score how far several answers to one question agree, from 0 to 1.

    FILE (default: standard input) holds the JSON object {"question": "...", "outputs": ["...", "..."]}. The question
    is optional. In a batch, a bad line is reported on standard error and loses no other; the exit status is then 2.
    """
    from phigate.models.convergence import THRESHOLD_STANDARD
    from phigate.text.embedder import default_embedder
    from phigate.text.entailment import default_models

    if batch:
        # Loaded first, so that a missing model is not blamed on every line.
        (default_embedder if method == "opening" else default_models)()
        scores = _score_lines(file, method, as_json)
    else:
        outputs, result = _score(file.read(_MAX_BYTES + 1), method)
        click.echo(result.model_dump_json() if as_json else "\n".join(_report(outputs, result)))
        scores = [result.score]
    if exit_code and not scores:
        raise InputError("the batch is empty, so there is no verdict")
    if exit_code and min(scores) < THRESHOLD_STANDARD:
        raise click.exceptions.Exit(1)


def _score_lines(file: BinaryIO, method: "Method", as_json: bool) -> list[float]:
    """Prints each line's result, and returns the scores."""
    failed, scores = False, []
    for number, line in _lines(file):
        try:
            _, result = _score(line, method)
        except InputError as error:
            failed = True
            click.echo(f"line {number}: {error}", err=True)
        else:
            scores.append(result.score)
            click.echo(result.model_dump_json() if as_json else f"line {number}: {_summary(result)}")
    if failed:
        raise click.exceptions.Exit(2)
    return scores


def _lines(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    return ((number, line) for number, line in enumerate(file, 1) if line.removeprefix(b"\xef\xbb\xbf").strip())


def _score(raw: bytes, method: "Method") -> tuple[list[str], "ConvergenceResult"]:
    from phigate.text.convergence import compute_coherence_score

    if len(raw) > _MAX_BYTES:
        raise InputError(f"the input is over the limit of {_MAX_BYTES >> 20} MiB")
    try:
        record = json.loads(raw.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError("the input is not UTF-8; save it with that encoding") from error
    except (ValueError, RecursionError) as error:
        hint = "; for one object per line, use --batch" if "Extra data" in str(error) else ""
        raise InputError(f"not valid JSON: {error}{hint}") from error
    if not isinstance(record, dict) or "outputs" not in record:
        raise InputError('expected an object with "outputs", a list of answers')
    outputs = record["outputs"]
    return outputs, compute_coherence_score(outputs, question=record.get("question"), method=method)


def _summary(result: "ConvergenceResult") -> str:
    return f"{result.score:.2f} {result.category} (semantic {result.semantic:.2f}, causal {result.causal:.2f})"


def _report(outputs: list[str], result: "ConvergenceResult") -> Iterator[str]:
    yield _summary(result)
    for disagreement in result.disagreements:
        first, second = disagreement.outputs
        yield f"outputs[{first}] and outputs[{second}] disagree: {disagreement.kind}"
    if result.disagreements and result.outlier is not None:
        text = outputs[result.outlier]
        # repr, so that an answer's escape codes are shown and not obeyed.
        yield f"outlier: outputs[{result.outlier}] {text if len(text) <= _EXCERPT else '…' + text[-_EXCERPT:]!r}"
