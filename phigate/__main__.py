"""The `phigate` program, and `python -m phigate`."""

import os
import sys


def main() -> None:
    """A coding agent waits for `phigate hook HOST` at every tool call, so that is answered without loading click."""
    if sys.argv[1:2] == ["hook"]:
        from phigate.hook.call import answer, plain_call

        if (call := plain_call(sys.argv[2:])) is not None:
            status = answer(*call)
            sys.stdout.flush()
            sys.stderr.flush()
            # Taking the interpreter apart would add a tenth to the call.
            os._exit(status)

    from phigate import cli

    cli.main()


if __name__ == "__main__":
    main()
