"""`phigate deny`: makes a block final."""

from phigate.cli._operator import verdict_command

command = verdict_command(
    "deny",
    """Block a blocked action for good. An agent that waits for it is told the reason at once.

    The exit status is 2 if the gate refuses, and 1 if the result is not known.
    """,
)
