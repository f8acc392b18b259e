"""The formulas of docs/concepts.md, computed from scratch for every action. It shares no code with the engine.

It keeps no totals or indexes, and tries effects on a deep copy. Constraints and conditions are Python, not CEL.
It scores an action as the world stands. What doubt adds to that is the subject of test_doubt_model.py.
"""

import json
import math
from copy import deepcopy
from dataclasses import dataclass, field, replace

SEVERITY = {"critical": 1.0, "high": 0.7, "medium": 0.4, "low": 0.15}
ON_CHANGE = {"REQUIRES": 1.0, "DEPENDS_ON": 0.4, "PRODUCES": 0.2, "SUPPORTS": 0.2, "INVALIDATES": 0.2}
ON_DELETE = {"REQUIRES": 1.0, "DEPENDS_ON": 0.8, "PRODUCES": 0.4, "SUPPORTS": 0.4, "INVALIDATES": 0.2}
EFFECT = "phigate:effect"


@dataclass(frozen=True)
class Claim:
    value: object
    source: str
    confidence: float
    importance: float
    type: str
    observed: float
    arrival: int
    action: str | None = None


@dataclass
class State:
    claims: dict = field(default_factory=dict)  # (entity, attribute) -> [Claim]
    edges: dict = field(default_factory=dict)  # (dependent, relation, upstream) -> (when, linked at)
    suspended: dict = field(default_factory=dict)  # the REQUIRES edges of deleted entities
    changed: dict = field(default_factory=dict)  # entity -> the last step at which it changed
    verified: dict = field(default_factory=dict)


def as_json(value):
    """Equal exactly for values that are equal as JSON."""
    return json.dumps(json.loads(json.dumps(value), parse_int=float), sort_keys=True)


def any_of(sizes):
    return 1 - math.prod(1 - size for size in sizes)


def edge_of(link):
    forward = link["relation"] in ("REQUIRES", "DEPENDS_ON")
    return (link["from"], link["relation"], link["to"]) if forward else (link["to"], link["relation"], link["from"])


class Reference:
    def __init__(self, policy, constraints, conditions):
        self.policy, self.constraints, self.conditions = policy, constraints, conditions
        self.state = State()
        self.now = self.step = 0
        self.branches = {}  # name -> (parent, {(entity, attribute): Claim})
        self.sessions, self.spent = {}, {}
        self.history = {}  # attribute or edge -> [(action, what it replaced)], oldest first
        self.failed, self.lapsed, self.allowed = set(), {}, {}
        self.leases, self.aside = {}, {}

    # Claims

    def trust(self, claim):
        return self.policy["sources"].get(claim.source, 0.8)

    def freshness(self, claim):
        decay = self.policy["claimTypes"].get(claim.type, {"decay": 0.001})["decay"]
        return 0.0 if claim.action in self.lapsed else math.exp(-decay * (self.now - claim.observed))

    def strength(self, claim):
        return self.trust(claim) * claim.confidence

    def working(self, claims):
        return max(claims, key=lambda claim: (round(self.strength(claim), 12), claim.observed, claim.arrival))

    def values(self, state, assumed=None):
        found = {}
        for (entity, attribute), claims in state.claims.items():
            found.setdefault(entity, {})[attribute] = self.working(claims).value
        for (entity, attribute), claim in (assumed or {}).items():
            found.setdefault(entity, {})[attribute] = claim.value
        return found

    def contradictions(self):
        found = {}
        for key, claims in self.state.claims.items():
            working = self.working(claims)
            dissent = [self.strength(c) for c in claims if as_json(c.value) != as_json(working.value)]
            if dissent:
                found[key] = min(1, 2 * max(dissent) / self.strength(working)) if self.strength(working) else 1
        return found

    def put(self, state, key, claims, undoing=False):
        before = state.claims.pop(key, None)
        if claims:
            state.claims[key] = claims
        old, new = (cell and as_json(self.working(cell).value) for cell in (before, claims or None))
        if old != new and (before or undoing):
            state.changed[key[0]] = self.step

    def align_edges(self, state, forget=True):
        """Suspends or drops the edges of entities that are gone, and brings back those of entities that are there."""
        live = self.values(state)
        for edge in [edge for edge in state.edges if edge[0] not in live]:
            terms = state.edges.pop(edge)
            if edge[1] == "REQUIRES":
                state.suspended[edge] = terms
            elif forget:
                self.history.pop(edge, None)
        for edge in [edge for edge in state.suspended if edge[0] in live]:
            state.edges[edge] = state.suspended.pop(edge)

    def doubts_on(self, key):
        return [action for action, _ in self.history.get(key, []) if action in self.leases or action in self.lapsed]

    def leases_on(self, key):
        return [action for action in self.doubts_on(key) if action in self.leases]

    def holder(self, key, observed):
        for held in (key, (key[0], "")):
            for action in reversed(self.doubts_on(held)):
                if action in self.leases or observed < self.lapsed[action]:
                    return action
        return None

    def holders(self, entity):
        return {action for key in self.history if len(key) == 2 and key[0] == entity for action in self.doubts_on(key)}

    def in_doubt(self):
        return any(self.doubts_on(key) for key in self.history)

    def observe(self, key, new):
        if holder := self.holder(key, new.observed):
            earlier = self.aside[holder].get((*key, new.source))
            if earlier is None or earlier.observed <= new.observed:
                self.aside[holder].pop((*key, new.source), None)
                self.aside[holder][*key, new.source] = new
            return
        old = self.state.claims.get(key, [])
        if any(c.source in (new.source, EFFECT) and new.observed < c.observed for c in old):
            return

        def retired(c):
            weights = [self.strength(claim) * self.freshness(claim) for claim in (c, new)]
            outweighed = c.observed <= new.observed and weights[0] <= weights[1] / 2
            return (
                c.source == new.source
                or (c.source == EFFECT and self.trust(new) >= 0.5)
                or (outweighed and not self.trust(c) > 2 * self.trust(new))
            )

        self.keep(key, [new] + [c for c in old if not retired(c)])
        self.state.verified[key[0]] = self.step

    def keep(self, key, claims):
        if all(claim.source != EFFECT for claim in claims):
            self.settle(key)
            if self.doubts_on((key[0], "")) and not self.leases_on((key[0], "")):
                self.settle((key[0], ""))
        self.put(self.state, key, claims)
        self.align_edges(self.state)

    def settle(self, key, count=None):
        """Makes the oldest writes of an attribute or edge final, and returns the claims that they set aside."""
        history, released = self.history.pop(key, []), {}
        for action, _ in history[:count]:
            released |= {about: claim for about, claim in self.aside[action].items() if about[:2] == key}
            self.aside[action] = {about: claim for about, claim in self.aside[action].items() if about[:2] != key}
        if count and history[count:]:
            self.history[key] = history[count:]
        return released

    def delete(self, entity):
        aside = [key[:2] for action in self.holders(entity) for key in self.aside[action]]
        keys = sorted(key for key in {*self.state.claims, *self.history, *aside} if len(key) == 2 and key[0] == entity)
        for key in keys:
            self.retract(key, self.now)
        for edge in [key for key in self.history if len(key) == 3 and key[0] == entity and key[1] != "REQUIRES"]:
            if not self.holders(entity):
                del self.history[edge]

    def retract(self, key, observed):
        if holder := self.holder(key, observed):
            self.aside[holder].pop((*key, ""), None)
            self.aside[holder][*key, ""] = None
        else:
            self.keep(key, [])

    # Edges and constraints

    def unverified(self, state, edge):
        return state.changed.get(edge[2], 0) > max(state.edges[edge][1], state.verified.get(edge[0], 0))

    def broken(self, state):
        values = self.values(state)

        def is_broken(edge, when):
            if edge[1] == "REQUIRES":
                return edge[2] not in values or (when is not None and not self.conditions[when](values[edge[2]]))
            return self.unverified(state, edge) or (edge[1] != "INVALIDATES" and edge[2] not in values)

        return {edge for edge, (when, _) in state.edges.items() if is_broken(edge, when)}

    def excesses(self, candidates):
        """Violation -> how far over it is. `candidates` has each entity's possible values; the worst counts."""
        totals = {}
        for index, constraint in enumerate(self.constraints):
            for entity, variants in candidates.items():
                worst = {}
                for values in variants if entity.startswith(constraint["kind"] + ":") else ():
                    if values and (share := constraint["share"](values)):
                        group = (index, "alone", entity) if share[0] is None else (index, "group", as_json(share[0]))
                        worst[group] = max(worst.get(group, 0), share[1])
                for group, amount in worst.items():
                    totals[group] = totals.get(group, 0) + amount
        over = {g: total - (self.constraints[g[0]]["cap"] if g[1] == "group" else 0) for g, total in totals.items()}
        return {group: round(excess, 6) for group, excess in over.items() if round(excess, 6) > 0}

    def severity(self, violation):
        return SEVERITY[self.constraints[violation[0]]["severity"]]

    # Φ

    def coherence(self, assumed=None, entity=None):
        def own(name):
            return entity in (None, name)

        values = self.values(self.state)
        violations = self.excesses({name: [v] for name, v in values.items()})
        if entity is not None:
            shares = [(i, c["share"](values[entity])) for i, c in enumerate(self.constraints) if c["kind"] in entity]
            mine = {(i, "alone", entity) if s[0] is None else (i, "group", as_json(s[0])) for i, s in shares if s}
            violations = mine & violations.keys()
        working = [self.working(claims) for key, claims in self.state.claims.items() if own(key[0])]
        stale = [claim for claim in working if 1 - self.freshness(claim) > 0.5]
        dormant = [claim for claim in stale if self.now - claim.observed > self.policy["dormantAfter"]]
        awake = [claim for claim in working if not any(claim is other for other in dormant)]
        importance = sum(claim.importance for claim in awake)
        edges = {edge for edge in self.state.edges if own(edge[0])}

        def centrality(name):
            return 1 + sum(name in (edge[0], edge[2]) for edge in self.state.edges)

        contested = sum(centrality(key[0]) for key in self.contradictions() if own(key[0]))
        assumed = assumed or {}
        trunk = {(name, attribute): as_json(v) for name, row in values.items() for attribute, v in row.items()}
        differing = sum(trunk.get(key) != as_json(claim.value) for key, claim in assumed.items())
        terms = {
            "constraints": math.prod(1 - self.severity(violation) for violation in violations),
            "freshness": sum(c.importance * self.freshness(c) for c in awake) / importance
            if importance
            else float(bool(awake) or not working),
            "dependencies": 1 - len(edges & self.broken(self.state)) / len(edges) if edges else 1,
            "certainty": 1 - min(1, contested / sum(map(centrality, filter(own, values)))) if contested else 1,
            "branch": 1 - differing / len({*trunk, *assumed}) if differing else 1,
        }
        weights = [1.0, 1.5, 0.8, 0.5, 0.7]
        score = sum(weight * term for weight, term in zip(weights, terms.values(), strict=True)) / sum(weights)
        counts = {"violations": len(violations), "staleClaims": len(stale) - len(dormant)}
        return score, terms, counts | {"contradictions": len(self.contradictions())}

    # R

    def perform(self, state, action, history):
        for effect in action["effects"]:
            if effect["op"] in ("link", "unlink"):
                edge = edge_of(effect)
                if effect["op"] == "link" and not {edge[0], edge[2]} <= self.values(state).keys():
                    return False
                history.setdefault(edge, state.edges.get(edge) or state.suspended.get(edge))
                state.suspended.pop(edge, None)
                linked = state.edges.pop(edge, (None, self.step))[1]
                if effect["op"] == "link":
                    state.edges[edge] = (effect.get("when"), linked)
                continue
            entity = effect["entity"]
            if effect["op"] == "delete":
                keys = {key for key in (*state.claims, *self.history) if len(key) == 2 and key[0] == entity}
                for key in keys | ({(entity, "")} if action["lease"] else set()):
                    history.setdefault(key, state.claims.get(key, []))
                    self.put(state, key, [])
                for edge in {key for key in (*state.edges, *self.history) if len(key) == 3 and key[0] == entity}:
                    if edge[1] != "REQUIRES":
                        history.setdefault(edge, state.edges.pop(edge, None))
                continue
            for attribute, value in effect["attributes"].items():
                old = state.claims.get((entity, attribute), [])
                history.setdefault((entity, attribute), old)
                like = self.working(old) if old else Claim(None, "", 1, 1, "default", 0, 0)
                claim = Claim(value, EFFECT, 1, like.importance, like.type, self.now, self.step, action["id"])
                self.put(state, (entity, attribute), [claim])
            state.verified[entity] = self.step
        self.align_edges(state, forget=False)
        return True

    def assumed(self, branch):
        if branch not in self.branches:
            return {}
        return self.assumed(self.branches[branch][0]) | self.branches[branch][1]

    def violations_grown(self, action, assumed):
        def after(entity, values):
            for effect in action["effects"]:
                if effect.get("entity") == entity:
                    values = values | effect["attributes"] if effect["op"] == "set" else {}
            return values

        trunk, branch = ({e: [v] for e, v in self.values(self.state, a).items()} for a in (None, assumed))
        grown, shrunk = set(), []
        for view in (trunk, branch):
            view = {e["entity"]: [{}] for e in action["effects"] if "entity" in e} | view
            old = self.excesses(view)
            new = self.excesses({entity: [after(entity, v) for v in variants] for entity, variants in view.items()})
            grown |= {violation for violation, excess in new.items() if excess > old.get(violation, 0)}
            shrunk.append(any(new.get(violation, 0) < excess for violation, excess in old.items()))
        return grown, shrunk[0]

    def risk(self, action, after, assumed, phi):
        effects, before = action["effects"], self.state
        deleted = {effect["entity"] for effect in effects if effect["op"] == "delete"}
        written = {effect["entity"] for effect in effects if "entity" in effect}
        keys = {(e["entity"], name) for e in effects if e["op"] == "set" for name in e["attributes"]}
        grown, shrunk = self.violations_grown(action, assumed)
        causes = [self.severity(violation) for violation in grown]
        held = {action for key in keys | {(entity, "") for entity in written} for action in self.leases_on(key)}
        causes += [0.7 for _ in held.union(*map(self.holders, deleted)) & self.leases.keys()]

        doubts, trusts, broken = [0], [1], self.broken(before)
        for belief in action["reliesOn"]:
            key = belief["entity"], belief["attribute"]
            claim = assumed.get(key) or (self.working(before.claims[key]) if key in before.claims else None)
            wrong = "value" in belief and (claim is None or as_json(claim.value) != as_json(belief["value"]))
            old = "maxAge" in belief and (claim is None or self.now - claim.observed > belief["maxAge"])
            causes += [0.7] if wrong or old else []
            invalid = any(edge[:2] == (key[0], "INVALIDATES") for edge in broken)
            doubts.append(1 if claim is None or invalid else 1 - claim.confidence * self.freshness(claim))
            trusts += [self.trust(claim)] if claim else []

        relinked = {edge for edge in after.edges.keys() - before.edges.keys() if edge[2] in self.values(after)}
        weights = [0] + [ON_CHANGE[edge[1]] for edge in self.broken(after) - broken]
        weights += [ON_DELETE[edge[1]] for edge in after.edges if edge[2] in deleted and edge not in relinked]
        known = before.edges | before.suspended
        for effect in (e for e in effects if e.get("relation") == "REQUIRES" and edge_of(e) in known):
            weights.append(effect["op"] == "unlink" or effect.get("when") != known[edge_of(effect)][0])

        relied = {(belief["entity"], belief["attribute"]) for belief in action["reliesOn"]}
        named = written | {key[0] for key in relied} | {e[end] for e in effects for end in ("from", "to") if end in e}
        near = {edge[a] for edge in before.edges for a, b in ((0, 2), (2, 0)) if edge[b] in named}
        nearness = {
            key: 1 if key in keys | relied or key[0] in deleted else 0.5 if key[0] in named else 0.25 * (key[0] in near)
            for key in self.contradictions()
        }
        reached = set(written)
        for _ in range(3):
            reached |= {edge[0] for edge in before.edges if edge[2] in reached}
        terms = {
            "constraint": any_of(causes),
            "dependency": max(weights),
            "contradiction": any_of(nearness[key] * scale for key, scale in self.contradictions().items()),
            "exposure": 1 - (1 - max(doubts)) * phi,
            "provenance": 1 - min(trusts),
            "propagation": 1 - math.exp(-min(64, len(reached - written)) / 10),
        }
        return terms, 1.0 in causes, shrunk and not causes

    def decide(self, action, verdict):
        session = action["session"]
        assumed = self.assumed(self.sessions.get(session))
        phi, coherence, counts = self.coherence(assumed)
        decision = {"coherenceScore": phi, "coherence": coherence, "worldState": counts}
        after, replaced = deepcopy(self.state), {}
        if not self.perform(after, action, replaced):
            if self.policy["mode"] == "shadow" and not action["dryRun"]:
                self.allowed[action["id"]] = action | {"step": self.step}
            return decision | {"status": "allowed" if self.policy["mode"] == "shadow" else "blocked", "riskScore": 1}
        terms, critical, repair = self.risk(action, after, assumed, phi)
        score = min(1, sum(mu * r for mu, r in zip([1, 0.8, 0.65, 0.65, 0.4, 0.2], terms.values(), strict=True)))
        spent = self.spent.get(session, 0)
        if self.in_doubt():
            self.spent[session] = spent + verdict["charged"]
            if verdict["status"] == "allowed" and not action["dryRun"]:
                self.commit(action, after, replaced)
            return decision
        affordable = repair or spent + score <= self.policy["budget"] + 1e-12
        passes = affordable and score <= self.policy["epsilon"] + 1e-12 and not critical
        allowed = passes or self.policy["mode"] == "shadow"
        if allowed and not action["dryRun"]:
            self.spent[session] = spent + (score if passes and not repair else 0)
            self.commit(action, after, replaced)
        left = max(0, self.policy["budget"] - self.spent.get(session, 0))
        status = "allowed" if allowed else "blocked"
        return decision | {"status": status, "riskScore": score, "risk": terms, "budgetLeft": left}

    def commit(self, action, after, replaced):
        self.state = after
        self.allowed[action["id"]], self.aside[action["id"]] = action | {"step": self.step}, {}
        for key, old in replaced.items():
            self.history.setdefault(key, []).append((action["id"], old))
        if action["lease"] and replaced:
            self.leases[action["id"]] = (self.now + action["lease"], self.step)
        for effect in action["effects"]:
            for _, assumptions in self.branches.values():
                for key in [key for key in assumptions if key[0] == effect.get("entity")]:
                    if effect["op"] == "delete" or key[1] in effect["attributes"]:
                        del assumptions[key]

    # Outcomes

    def unwound(self, key, present, failed, history=None):
        """An attribute or edge with the failed writes on top of its history taken off, and the history left."""
        history = list(history or self.history[key])
        while history and history[-1][0] in failed:
            old = history.pop()[1]
            if len(key) == 3:
                present = old
            else:
                later = [claim for claim in present if claim.source != EFFECT]
                present = later + [claim for claim in old if all(claim.source != c.source for c in later)]
        return present, history

    def end(self, action, ok):
        if action not in self.allowed or (action in self.failed and not ok):
            return
        self.leases.pop(action, None)
        if ok is None:
            self.lapsed.setdefault(action, self.now)
            return
        self.lapsed.pop(action, None)
        if action in self.failed:
            late, after, replaced = (
                self.allowed.pop(action) | {"id": f"{action}+", "lease": 0},
                deepcopy(self.state),
                {},
            )
            if self.perform(after, late, replaced):
                self.commit(late, after, replaced)
                self.end(late["id"], ok=True)
            return
        mine = [key for key, history in self.history.items() if any(writer == action for writer, _ in history)]
        if ok:
            decided_at, self.aside[action] = self.allowed.pop(action)["step"], {}
            for key in mine:
                self.aside[action] |= self.settle(key, [writer for writer, _ in self.history[key]].index(action) + 1)
            self.aside[action] = {key: c for key, c in self.aside[action].items() if c and c.arrival > decided_at}
            self.release(action)
            return
        self.failed.add(action)
        for key in [key for key in mine if len(key) == 2 and self.history[key][-1][0] == action]:
            claims, self.history[key] = self.unwound(key, self.state.claims.get(key, []), self.failed)
            self.put(self.state, key, claims, undoing=True)
        self.align_edges(self.state)
        for edge in [key for key in mine if len(key) == 3 and self.history.get(key, [[None]])[-1][0] == action]:
            terms, self.history[edge] = self.unwound(edge, None, self.failed)
            self.state.edges.pop(edge, None)
            self.state.suspended.pop(edge, None)
            if terms is not None:
                self.state.edges[edge] = terms
        self.align_edges(self.state, forget=False)
        self.history = {key: history for key, history in self.history.items() if history}
        self.release(action)

    def release(self, action):
        aside, self.aside[action] = self.aside.get(action, {}), {}
        for (entity, attribute, _), claim in aside.items():
            self.retract((entity, attribute), 0) if claim is None else self.observe((entity, attribute), claim)

    # Events

    def apply(self, event, now, verdict):
        """The decision's fields, for an action. While anything is in doubt, it follows the engine's `verdict`."""
        for action, (until, _) in sorted(self.leases.items(), key=lambda lease: lease[1]):
            if until <= now:
                self.now, self.step = until, self.step + 1
                del self.leases[action]
                self.lapsed[action] = until
        self.now, self.step = now, self.step + 1
        return self.decide(event, verdict) if event["type"] == "action" else getattr(self, "on_" + event["type"])(event)

    def on_claim(self, event):
        observed = min(self.now, event.get("observed", self.now))
        fields = event["source"], event["confidence"], event["importance"], event["claimType"], observed, self.step
        for attribute, value in event["attributes"].items():
            if "branch" not in event:
                self.observe((event["entity"], attribute), Claim(value, *fields))
            elif event["branch"] in self.branches:
                self.branches[event["branch"]][1][event["entity"], attribute] = Claim(value, *fields)

    def on_delete(self, event):
        self.delete(event["entity"])

    def on_link(self, event):
        if self.perform(self.state, {"effects": [event | {"op": event["type"]}]}, {}):
            self.history.pop(edge_of(event), None)

    on_unlink = on_link

    def on_outcome(self, event):
        self.end(event["action"], event["ok"])

    def on_session(self, event):
        if event["branch"] in ("trunk", *self.branches):
            self.sessions[event["session"]] = event["branch"]

    def on_resolve(self, event):
        key = event["entity"], event["attribute"]
        if winner := [claim for claim in self.state.claims.get(key, []) if claim.source == event["source"]]:
            self.keep(key, winner)

    def on_tick(self, event):
        pass

    def on_branch(self, event):
        name = event["branch"]
        if event["op"] == "fork":
            if name not in self.branches and event["parent"] in ("trunk", *self.branches):
                self.branches[name] = (event["parent"], {})
        elif name in self.branches:
            parent, assumptions = self.branches.pop(name)
            for child in [child for child, branch in self.branches.items() if branch[0] == name]:
                if event["op"] == "merge":
                    self.branches[child] = (parent, self.branches[child][1])
                else:
                    self.on_branch({"branch": child, "op": "discard"})
            for key, claim in sorted(assumptions.items()) if event["op"] == "merge" else ():
                if parent == "trunk":
                    self.observe(key, replace(claim, arrival=self.step))
                else:
                    self.branches[parent][1][key] = claim
