"""Drives one world of an engine in a few words, and checks every output against its published model."""

from itertools import count

import orjson

from phigate.models.messages import Alert, CoherenceUpdate, Decision, Reject
from phigate.models.policy.model import Policy
from phigate.models.wire import InvalidEvent, parse_event
from phigate.scoring.engine import Engine
from tests.scoring.random_logs import START

MODELS = {"decisions": Decision, "coherence": CoherenceUpdate, "alerts": Alert, "rejects": Reject}
ONE_DEPLOYMENT = {
    "id": "one-deployment",
    "severity": "critical",
    "kind": "deployment",
    "where": 'self.status == "active"',
    "groupBy": "service",
    "atMost": 1,
}
REFUND_CAP = {"id": "refund-cap", "severity": "high", "kind": "refund", "sum": "amount", "atMost": 500}
LOCKED = {"id": "locked", "severity": "high", "kind": "file", "never": "self.locked && self.modified"}
POLICY = {"sources": {"monitor": 1.0, "web": 0.3}, "constraints": [ONE_DEPLOYMENT, REFUND_CAP, LOCKED]}


def put(entity, **attributes):
    return {"op": "set", "entity": entity, "attributes": attributes}


def drop(entity):
    return {"op": "delete", "entity": entity}


def deploy(number, service="api"):
    return put(f"deployment:{number}", service=service, status="active")


def belief(entity, attribute, **fields):
    return {"entity": entity, "attribute": attribute, **fields}


def codes(decision):
    return [reason.code for reason in decision.reasons]


class Fleet:
    def __init__(self, operator_key=None, **policy):
        self.engine = Engine(Policy.model_validate(POLICY | policy), operator_key)
        self.now = float(START)
        self.decisions, self.coherence, self.alerts, self.rejects = [], [], [], []
        self._ids = count()

    @property
    def world(self):
        return self.engine.worlds["w"]

    def send_bytes(self, raw, text=None):
        try:
            outputs = self.engine.step(parse_event(raw), self.now, text, raw)
        except InvalidEvent as error:
            outputs = self.engine.refuse(raw, error, self.now)
        for topic, _, body in outputs:
            message = MODELS[topic].model_validate_json(body)
            assert orjson.loads(body).keys() <= message.model_dump().keys()
            getattr(self, topic).append(message)
        return outputs

    def send(self, type, text=None, **fields):
        event = {"type": type, "world": "w", "id": f"e{next(self._ids)}"} | fields
        return self.send_bytes(orjson.dumps(event), text)

    def claim(self, entity, source="monitor", *, options=None, **attributes):
        self.send("claim", entity=entity, attributes=attributes, source=source, **(options or {}))

    def link(self, start, relation, end, **fields):
        self.send("link", **{"from": start, "relation": relation, "to": end}, **fields)

    def act(self, *effects, **fields):
        self.send("action", **{"session": "s", "agent": "a", "name": "work", "effects": effects} | fields)
        return self.decisions[-1]

    def end(self, decision, ok):
        self.send("outcome", action=decision.action, ok=ok)

    def approve(self, decision):
        self.send("approve", action=decision.action, by="operator")
        return self.decisions[-1]

    def wait(self, seconds):
        self.now += seconds
        self.send("tick")

    def values(self, entity):
        return self.world.values(entity)
