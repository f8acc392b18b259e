"""The program that scores text: one batch a line in, and one reply a line out. It ends when its input does."""

import os
import signal
import sys
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import orjson

from phigate.models.text import TextRequest


def main(niceness: int) -> None:
    os.nice(niceness)
    # Ctrl-C reaches the whole process group, and the parent decides when this process ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Whatever a library prints must not be taken for a reply.
    replies, writing = os.fdopen(os.dup(sys.stdout.fileno()), "wb"), threading.Lock()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # A short text asks for the GIL after each run of a model, and would wait 5 ms each time beside a long one.
    sys.setswitchinterval(0.0005)

    from phigate.text.scores import score_texts

    def answer(number: int, requests: list[TextRequest]) -> None:
        try:
            reply = number, [tuple(scores) for scores in score_texts(requests)]
            with writing:
                replies.write(orjson.dumps(reply, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY))
                replies.flush()
        except BaseException:
            os._exit(1)  # the parent learns of it at once, and not at its timeout

    threads: defaultdict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1))
    for line in sys.stdin.buffer:
        number, thread, batch = orjson.loads(line)
        threads[thread].submit(answer, number, [TextRequest(*fields) for fields in batch])
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
