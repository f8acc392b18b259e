"""The process that scores text: one JSON request a line in, one reply a line out. It ends when its input does."""

import os
import signal
import sys

import orjson

from phigate.models.text import TextRequest

NICENESS = 10


def main() -> None:
    os.nice(NICENESS)
    # Ctrl-C reaches the whole process group, and the worker decides when this one ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Whatever a library prints must not be taken for a reply.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    from phigate.text.scores import score_text

    for line in sys.stdin.buffer:
        goal, description, reasoning, alternatives = orjson.loads(line)
        scores = score_text(TextRequest(goal, description, reasoning, tuple(alternatives)))
        replies.write(orjson.dumps(tuple(scores), option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY))
        replies.flush()


if __name__ == "__main__":
    main()
