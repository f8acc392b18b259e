"""`phigate resume`: lifts a halt."""

from phigate.cli._operator import halt_command

command = halt_command(
    "resume",
    "resumed",
    """Lift the halt that was given the same options.

    The exit status is 2 if the gate refuses, as when there is no such halt, and 1 if the result is not known.
    """,
)
