"""Reads a policy from YAML, with errors that name the line."""

import os
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from phigate.models import limits
from phigate.models.errors import PolicyError
from phigate.models.policy.model import Policy
from phigate.models.policy.review import review
from phigate.models.policy.settings import PlacedError
from phigate.models.policy.yaml_document import parse_document, read_file
from phigate.models.problems import Path, Problem, first_problem

ENVIRONMENT = {
    "ACTION_EPSILON": ("epsilon",),
    "ACTION_BUDGET": ("budget",),
    "COHERENCE_LAMBDA_C": ("coherenceWeights", "constraints"),
    "COHERENCE_LAMBDA_K": ("coherenceWeights", "freshness"),
    "COHERENCE_LAMBDA_D": ("coherenceWeights", "dependencies"),
    "COHERENCE_LAMBDA_U": ("coherenceWeights", "certainty"),
    "COHERENCE_LAMBDA_B": ("coherenceWeights", "branch"),
}
_ENVELOPE_BYTES = 2048
# Left blank, these would read as absent or null, and the rule would quietly mean something else.
_NEVER_BLANK = ("where", "groupBy", "sum", "forEach", "if", "when", "value", "maxAge")


def load_policy(path: str | os.PathLike[str] | None = None) -> Policy:
    """The policy in a YAML file, or the default one. Environment variables win over both. Raises PolicyError."""
    if path is None:
        return parse_policy("{}")
    return parse_policy(read_file(path), os.fspath(path))


def parse_policy(content: str | bytes, name: str = "policy") -> Policy:
    """The policy in YAML text. `name` starts each error message."""
    document = parse_document(content, name)
    data = document.data
    overridden = _apply_environment(data)
    try:
        policy = Policy.model_validate(data, by_name=False)
    except ValidationError as error:
        problem = first_problem(error, data, Policy)
        place = overridden.get(problem.path) or f"{name}, line {document.line(problem.path)}"
        raise PolicyError(f"{place}: {problem}") from None
    try:
        policy.check_names(lambda expression, variable: expression.attributes(variable)[0])
    except PlacedError as error:
        raise PolicyError(f"{name}, line {document.line(error.path)}: {Problem(error.path, str(error))}") from None
    for path in (*_null_keys(data), *_null_keys_of_rules(data)):
        if document.is_blank(path):
            problem = Problem(path, "is blank; give it a value, or remove the key")
            raise PolicyError(f"{name}, line {document.line(path)}: {problem}")
    if len(policy.model_dump_json(exclude_defaults=True).encode()) > limits.EVENT_BYTES - _ENVELOPE_BYTES:
        raise PolicyError(f"{name}: as JSON the policy must fit in an event of {limits.EVENT_BYTES} bytes")
    return policy


def review_policy(path: str | os.PathLike[str]) -> tuple[Policy, list[str], list[str]]:
    """The policy in a file, with a line for each error and each warning that a review finds. Raises PolicyError."""
    content, name = read_file(path), os.fspath(path)
    policy, document = parse_policy(content, name), parse_document(content, name)
    errors, warnings = list[str](), list[str]()
    for place, message, is_error in review(policy):
        start = f"{name}, line {document.line(place)}: {'' if is_error else 'warning: '}"
        (errors if is_error else warnings).append(f"{start}{Problem(place, message)}")
    return policy, errors, warnings


def _null_keys(data: dict[str, Any]) -> Iterator[Path]:
    """The keys of _NEVER_BLANK that are null in the constraints and tools of a valid policy."""
    sections: dict[Path, Any] = {("constraints",): data.get("constraints")}
    for name, tool in (data.get("tools") or {}).items():
        sections |= {("tools", name, key): tool.get(key) for key in ("entities", "reliesOn", "effects", "observes")}
    for path, section in sections.items():
        for place, entry in section.items() if isinstance(section, dict) else enumerate(section or ()):
            if isinstance(entry, dict):
                yield from ((*path, place, key) for key in _NEVER_BLANK if entry.get(key, ...) is None)


def _null_keys_of_rules(data: dict[str, Any]) -> Iterator[Path]:
    """No key of a rule across calls, or of its entries, means the same when it is left blank."""
    for index, rule in enumerate(data.get("rules") or ()):
        for key, value in rule.items():
            if value is None:
                yield "rules", index, key
            for place, entry in enumerate(value) if isinstance(value, list) else ():
                if isinstance(entry, dict):
                    yield from (("rules", index, key, place, inner) for inner in entry if entry[inner] is None)


def _apply_environment(data: dict[str, Any]) -> dict[tuple[str | int, ...], str]:
    """Writes the variables that are set into `data`, and returns their names by the path that each set."""
    overridden: dict[tuple[str | int, ...], str] = {}
    for variable, path in ENVIRONMENT.items():
        if not (value := os.environ.get(variable, "").strip()):
            continue
        overridden[path] = variable
        if len(path) == 1:
            data[path[0]] = value
        elif isinstance(section := data.get(path[0]) or {}, dict):
            data[path[0]] = {**section, path[1]: value}
    return overridden
