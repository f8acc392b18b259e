"""Reads a policy from YAML, with errors that name the line."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from phigate.models import limits
from phigate.models.errors import PolicyError
from phigate.models.policy import Policy
from phigate.models.problems import first_problem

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


class _JsonConstructor(SafeConstructor):
    """Keeps a date as the text that was typed, since a policy is JSON data."""


_JsonConstructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def load_policy(path: str | os.PathLike[str] | None = None) -> Policy:
    """The policy in a YAML file, or the default one. Environment variables win over both. Raises PolicyError."""
    if path is None:
        return parse_policy("{}")
    try:
        with Path(path).open("rb") as file:
            content = file.read(4 * limits.EVENT_BYTES + 1)
    except OSError as error:
        raise PolicyError(f"{path}: {error.strerror}") from None
    return parse_policy(content, os.fspath(path))


def parse_policy(content: str | bytes, name: str = "policy") -> Policy:
    """The policy in YAML text. `name` starts each error message."""
    if len(content) > 4 * limits.EVENT_BYTES:
        raise PolicyError(f"{name}: a policy file is at most {4 * limits.EVENT_BYTES} bytes")
    root, data = _read_yaml(content, name)
    overridden = _apply_environment(data)
    try:
        policy = Policy.model_validate(data, by_name=False)
    except ValidationError as error:
        problem = first_problem(error, data, Policy)
        place = overridden.get(problem.path) or f"{name}, line {_line(root, problem.path)}"
        raise PolicyError(f"{place}: {problem}") from None
    if len(policy.model_dump_json(exclude_defaults=True).encode()) > limits.EVENT_BYTES - _ENVELOPE_BYTES:
        raise PolicyError(f"{name}: as JSON the policy must fit in an event of {limits.EVENT_BYTES} bytes")
    return policy


def _read_yaml(content: str | bytes, name: str) -> tuple[Node, dict[str, Any]]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _JsonConstructor
    try:
        root = yaml.compose(content)
        if not isinstance(root, MappingNode):
            raise PolicyError(f"{name}: a policy is a mapping of keys to values; write {{}} for the defaults")
        for count, _ in enumerate(_expanded(root)):
            if count > limits.POLICY_VALUES:
                raise PolicyError(
                    f"{name}: with aliases expanded, a policy holds at most {limits.POLICY_VALUES} values"
                )
        return root, yaml.constructor.construct_document(root)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise PolicyError(f"{name}, line {line}: {error.problem}") from None
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        if isinstance(error, PolicyError):
            raise
        raise PolicyError(f"{name}: not readable as UTF-8 YAML: {str(error).splitlines()[0]}") from None


def _expanded(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, MappingNode | SequenceNode):
        for child in node.value:
            yield from _expanded(child[1] if isinstance(node, MappingNode) else child)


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


def _line(node: Node, path: tuple[str | int, ...]) -> int:
    """The line of the deepest key on `path` that the file has."""
    line: int = node.start_mark.line
    for key in path:
        if isinstance(node, SequenceNode) and isinstance(key, int):
            node = node.value[key]
            line = node.start_mark.line
        elif isinstance(node, MappingNode):
            for key_node, value_node in node.value:
                if key_node.value == str(key):
                    node, line = value_node, key_node.start_mark.line
                    break
    return line + 1
