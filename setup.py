"""pyproject.toml describes the package. With PHIGATE_COMPILE=1, as in `./dev wheel`, mypyc also compiles the core."""

import os

from setuptools import setup

# The modules that every guarded call runs, but for two kinds that mypyc gets wrong. It evaluates a generator expression
# whole, so none may rely on one being lazy. And a compiled exception class crashes the garbage collector.
COMPILED = {
    "phigate/scoring": "clock coherence driver engine outputs step rules/fleet",
    "phigate/scoring/actions": "assessment beliefs budget conflicts decision lifecycle risk trial",
    "phigate/scoring/state": "encoding records tables worlds",
    "phigate/scoring/world": "claims effects endings freshness history idleness measures observations sessions undo "
    "values violations world",
    "phigate/streams/worker": "sequencer",
}


def extensions():
    if os.environ.get("PHIGATE_COMPILE") != "1":
        return []
    from mypyc.build import mypycify

    sources = [f"{folder}/{name}.py" for folder, names in COMPILED.items() for name in names.split()]
    return mypycify(sources, opt_level="2", debug_level="0")


setup(ext_modules=extensions())
