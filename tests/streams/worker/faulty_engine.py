"""`phigate`, with an engine that applies the event `explode` and then raises, and bloats its state after `bloat`."""

from phigate.cli import main
from phigate.scoring.engine import Engine

step, drain = Engine.step, Engine.drain
bloated = set()


def faulty_step(self, event, *args):
    outputs = step(self, event, *args)
    if event.id == "explode":
        raise RuntimeError("a fault in the engine")
    if event.id == "bloat":
        bloated.add(self)
    return outputs


def faulty_drain(self):
    return drain(self) + ([(b'["bloat"]', bytes(9_000_000))] if self in bloated else [])


if __name__ == "__main__":
    Engine.step, Engine.drain = faulty_step, faulty_drain
    main()
