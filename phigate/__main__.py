"""The `phigate` program, and `python -m phigate`."""

import sys


def main() -> None:
    """A coding agent waits for `phigate hook HOST` at every tool call, so that is answered without loading click."""
    if sys.argv[1:2] == ["hook"]:
        from phigate.hook.call import answer, plain_call

        if (call := plain_call(sys.argv[2:])) is not None:
            sys.exit(answer(*call))

    from phigate import cli

    cli.main()


if __name__ == "__main__":
    main()
