"""Runs a command, and stops it when standard input closes.

The owner of a broker holds the other end of that pipe, so the broker ends with it even after a kill -9.
"""

import os
import subprocess
import sys
import threading
import time

GRACE_SECONDS = 30
KILL = b"k"
"""Sent on standard input, it ends the command with no grace."""


def _stop_when_owner_lets_go(child: "subprocess.Popen[bytes]") -> None:
    if os.read(sys.stdin.fileno(), 1) != KILL:
        child.terminate()
        time.sleep(GRACE_SECONDS)
    child.kill()


if __name__ == "__main__":
    process = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    threading.Thread(target=_stop_when_owner_lets_go, args=(process,), daemon=True).start()
    sys.exit(process.wait())
