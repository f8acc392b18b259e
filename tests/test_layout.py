"""The shape of the code, as docs/architecture.md describes it."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["models", "scoring", "streams", "phigate"]
KAFKA = {"aiokafka", "faust", "mode"}
OUTSIDE_WORLD = {"asyncio", "time", "socket", "urllib.request", "http", "aiohttp", "subprocess", "onnxruntime"}
FILES = {"os", "pathlib", "shutil", "tempfile", "sqlite3", "rocksdict", "pooch", "huggingface_hub"}
BANNED = {
    "models": KAFKA | OUTSIDE_WORLD,
    "scoring": KAFKA | OUTSIDE_WORLD | FILES,
    "streams": {"aiohttp", "click", "onnxruntime"},
    "phigate": {"faust", "mode"},
}
OLD_IMPORT_PATHS = ("phigate.streams.hooks", "phigate.streams.replay")
"""These only pass on names from the layer above, for programs that import them here."""


def modules():
    for layer in LAYERS:
        for path in sorted((ROOT / layer).rglob("*.py")):
            parts = path.relative_to(ROOT).with_suffix("").parts
            if layer != "phigate" or parts[1] not in LAYERS:
                name = ".".join(parts if layer == "phigate" else ("phigate", *parts)).removesuffix(".__init__")
                yield name, ast.parse(path.read_text(encoding="utf-8"))


MODULES = dict(modules())


def layer_of(name):
    return next((layer for layer in LAYERS if f"{name}.".startswith(f"phigate.{layer}.")), "phigate")


def imports(name):
    """Every module that one imports, also inside a function or only for its types."""
    for node in ast.walk(MODULES[name]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield inner if (inner := f"{node.module}.{alias.name}") in MODULES else node.module


def is_in(name, packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def test_a_layer_imports_nothing_from_above_it():
    upward = [
        (name, other)
        for name in MODULES
        for other in imports(name)
        if other in MODULES and LAYERS.index(layer_of(other)) > LAYERS.index(layer_of(name))
    ]
    assert [pair for pair in upward if not is_in(pair[0], OLD_IMPORT_PATHS)] == []


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_uses_no_library_of_another_layers_job(layer):
    own = [name for name in MODULES if layer_of(name) == layer]
    assert [(name, other) for name in own for other in imports(name) if is_in(other, BANNED[layer])] == []


def test_no_modules_import_each_other():
    graph = {name: (MODULES.keys() & imports(name)) - {name} for name in MODULES if name != "phigate"}
    assert len(list(TopologicalSorter(graph).static_order())) >= len(graph)


def test_a_class_name_has_one_meaning():
    homes = defaultdict(list)
    for name, tree in MODULES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(name)
    assert {word: names for word, names in homes.items() if len(names) > 1} == {}
