"""A world under some rules, and calls on it in a few words."""

import orjson
from ruamel.yaml import YAML

from phigate.scoring.engine import Engine
from tests.scoring.fleet import Fleet

NO_OUTCOME = object()


def rules_of(*lines):
    """Rules from the inside of YAML flow mappings. One with no id is called r."""
    return [{"id": "r"} | YAML(typ="safe").load(f"{{{line}}}") for line in lines]


def restarted(engine, **options):
    fresh = Engine(engine.policy, **options)
    for key, value in list(engine.dump()):
        fresh.load(key, value)
    fresh.restored()
    return fresh


class Ruled(Fleet):
    def __init__(self, *rules, **policy):
        super().__init__(rules=rules_of(*rules), **policy)

    def call(self, name, ok=NO_OUTCOME, result=None, *, options=None, **args):
        decision = self.act(name=name, args=args, **(options or {}))
        if ok is not NO_OUTCOME:
            assert decision.allowed, decision.reasons
            self.send("outcome", world=decision.world, action=decision.action, ok=ok, result=result)
        return decision

    def say(self, text, **fields):
        message = {"type": "message", "world": "w", "id": f"e{next(self._ids)}", "session": "s", "text": text}
        self.send_bytes(orjson.dumps(message | fields))

    def allows(self, name, *, options=None, **args):
        """Asks as a dry run, which no rule remembers."""
        return self.call(name, options={"dryRun": True} | (options or {}), **args).allowed

    def why(self, name, **args):
        (reason,) = self.call(name, options={"dryRun": True}, **args).reasons
        return reason.message

    def adopt(self, *rules, **policy):
        self.send("policy", policy={"rules": rules_of(*rules), **policy})
        assert not self.rejects

    def stored(self, prefix="rule-"):
        """The keys of the rules' records in the store."""
        return [key for key, _ in self.engine.dump() if f',"{prefix}'.encode() in key]
