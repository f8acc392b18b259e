"""`shell(s)`: what a Bash command line would run, read and write, as far as its text can tell.

parsing.py makes the tree, and script.py walks it as a shell would, running nothing. On the way words.py expands each
word, options.py tells options from operands, wrappers.py finds the commands within commands, and files.py knows which
operands of common programs are files.
"""

from typing import Any

from phigate.models.policy.cel.meter import current_meter
from phigate.models.policy.functions.shell.script import read_script


def shell(source: Any) -> dict[str, Any]:
    """The commands and files of a command line. Raises ValueError if it cannot be parsed."""
    if type(source) is not str:
        raise ValueError(f"shell() takes text, not {source!r:.60}")
    with current_meter() as meter:
        return meter.once(read_script, source, work=10 * len(source))
