"""Runs a command, and stops it when standard input closes.

The owner of a broker holds the other end of that pipe, so the broker ends with it even after a kill -9.
"""

import os
import signal
import subprocess
import sys
import threading
import time

GRACE_SECONDS = 30
# Sent on standard input, each of these passes a signal on to the command.
KILL, FREEZE, THAW = b"k", b"f", b"t"
_SIGNALS = {KILL: signal.SIGKILL, FREEZE: signal.SIGSTOP, THAW: signal.SIGCONT}


def _stop_when_owner_lets_go(child: "subprocess.Popen[bytes]") -> None:
    while message := os.read(sys.stdin.fileno(), 1):
        child.send_signal(_SIGNALS[message])
    child.send_signal(signal.SIGCONT)
    child.terminate()
    time.sleep(GRACE_SECONDS)
    child.kill()


if __name__ == "__main__":
    process = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    threading.Thread(target=_stop_when_owner_lets_go, args=(process,), daemon=True).start()
    sys.exit(process.wait())
