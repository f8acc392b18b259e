"""Runs Python with its output through a pipe, so that a limit on the size of its files does not silence its log.

python -m benchmarks.faults.piped -m phigate worker ...
"""

import os
import subprocess
import sys

if __name__ == "__main__":
    copier = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(copier.stdin.fileno(), stream.fileno())
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
