"""`phigate approve`: lifts a block."""

from phigate.cli._operator import verdict_command

command = verdict_command(
    "approve",
    """Have a blocked action decided again, with the reasons that it was given set aside.

    The exit status is 2 if the gate refuses, and 1 if the action stays blocked or the result is not known.
    """,
)
