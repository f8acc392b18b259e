"""`phigate` on a machine whose clock is wrong: python -m tests.streams.worker.wrong_clock SECONDS_AHEAD worker ..."""

import sys
import time

from phigate.cli import main

if __name__ == "__main__":
    ahead, true_time = float(sys.argv.pop(1)), time.time
    time.time = lambda: true_time() + ahead
    main()
