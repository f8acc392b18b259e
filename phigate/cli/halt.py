"""`phigate halt`: stops an agent, a session, a world or the fleet."""

from phigate.cli._operator import halt_command

command = halt_command(
    "halt",
    "halted",
    """Block every action but reads of an agent, a session, a world or the fleet, until it is resumed.

    The exit status is 2 if the gate refuses, and 1 if the result is not known.
    """,
)
