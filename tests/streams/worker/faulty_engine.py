"""`phigate`, with an engine that fails after the event `explode`, bloats its state at `bloat` and dies at `lethal`."""

import os
import signal

from phigate.cli import main
from phigate.scoring.engine import Engine
from phigate.scoring.state.specs import TableSpec

BALLAST = TableSpec("ballast", lambda text: (text,), str)
step = Engine.step


def faulty_step(self, event, *args):
    outputs = step(self, event, *args)
    if event.id == "explode":
        raise RuntimeError("a fault in the engine")
    if event.id == "bloat":
        self.worlds[event.world].table(BALLAST).put("", "x" * 9_000_000)
    if event.id == "lethal":
        os.kill(os.getpid(), signal.SIGKILL)
    return outputs


if __name__ == "__main__":
    Engine.step = faulty_step
    main()
