"""The routes that read the whole fleet. Each sees only the worlds of the caller's token."""

import asyncio
import base64
import contextlib
import time
from collections.abc import Collection
from http import HTTPStatus
from sqlite3 import Connection

import orjson
from pydantic import TypeAdapter

from phigate.models.errors import InputError
from phigate.models.events import EVERY_WORLD
from phigate.models.wire import digest_of
from phigate.web import parameters as given
from phigate.web.desk import dossiers
from phigate.web.desk.desk import ENGINE_SECONDS
from phigate.web.desk.views import ActionView, Attention, Fleet, Found, PolicyView, Queue, RuleCounts, Story
from phigate.web.index import queries
from phigate.web.index.queries import Data, Position, Selection
from phigate.web.refusal import Refusal
from phigate.web.routing import ApiCall, Route

DAY = 86_400
HALTS_LISTED = 200
RULES_LISTED = 2000
_POSITION = TypeAdapter(Position)


async def get_attention(call: ApiCall, _: given.Parameters) -> Attention:
    """Read how many actions wait for a person, what is halted, and which partitions do not answer."""
    coverage = await call.desk.cover(call.caller.worlds)
    halts = [halt for halt in call.desk.survey.halts() if halt.world == EVERY_WORLD or call.caller.may_see(halt.world)]
    waiting = await call.desk.index.query(queries.count_waiting, call.caller.worlds, time.time())
    return Attention(coverage=coverage, waiting=waiting, halts=halts[:HALTS_LISTED], halt_count=len(halts))


async def get_queue(call: ApiCall, of: given.OfQueue) -> Queue:
    """Read the actions that wait for a person, the one with the least time left first."""
    worlds, index = worlds_of(call, of), call.desk.index
    coverage, now = await call.desk.cover(worlds), time.time()
    waiting = await index.query(queries.waiting, worlds, now, of.limit)
    lapsed = await index.query(queries.lapsed, worlds, now, now - DAY, of.limit)
    clearance = await _clearance(call, {decision["world"] for decision in waiting.rows})
    entries = await call.desk.entries(waiting.rows, clearance)
    lists = {"waiting": entries, "waiting_count": waiting.total, "lapsed": lapsed.rows, "lapsed_count": lapsed.total}
    return Queue.model_validate({"coverage": coverage} | lists)


async def get_fleet(call: ApiCall, of: given.OfFleet) -> Fleet:
    """Read each world's band, Φ, waiting actions and contradictions, worst first."""
    worlds, index = call.caller.worlds, call.desk.index
    coverage = await call.desk.cover(worlds)
    rows, total = await index.query(queries.fleet, worlds, time.time(), of.name, of.offset, of.limit)
    bands = await index.query(queries.bands, worlds)
    return Fleet.model_validate({"coverage": coverage, "worlds": rows, "total": total, "bands": bands})


async def search(call: ApiCall, of: given.Searching) -> Found:
    """Search decisions, newest first.

    Each action comes once, with its latest decision and whether it succeeded. `blocked` includes `ask`, and `allowed`
    includes `wouldBlock`.
    """
    selection, before = of.selection(call.caller.worlds), _position(of.before)
    coverage = await call.desk.cover(selection.worlds)
    page = await call.desk.index.query(queries.search, selection, before, of.limit)
    return Found.model_validate({"coverage": coverage, "decisions": page.decisions, "next": _cursor(page.next)})


async def get_action(call: ApiCall, of: given.OfAction) -> ActionView:
    """Read an action with its decisions, its outcome, and its session's goal and last calls."""
    index = call.desk.index
    _, (decision, sent) = await asyncio.gather(index.catch_up(), _from_engine(call, of))
    if decision is None:
        found = await index.query(queries.search, Selection([of.world], of.action), None, 1)
        if not found.decisions:
            raise Refusal(HTTPStatus.NOT_FOUND, f"the world {of.world!r} has no decision on {of.action!r}")
        decision = found.decisions[0]
    clearance = await _clearance(call, [of.world])
    effects = await call.desk.effects(decision, clearance, ENGINE_SECONDS)
    return await index.query(dossiers.action_view, decision, clearance, effects, sent)


async def get_session(call: ApiCall, of: given.OfSession) -> Story:
    """Read a session's story: its latest calls in order, their outcomes, and what its budget was spent on."""
    selection, before = Selection([of.world], session=of.session), _position(of.before)
    coverage, clearance = await call.desk.cover([of.world]), await _clearance(call, [of.world])

    def tell(db: Connection) -> Story:
        page, last = queries.search(db, selection, before, of.limit), queries.search(db, selection, None, 1).decisions
        told = dossiers.session_calls(db, of.world, of.session, page.decisions, clearance)
        budget = {
            "budget_left": last[0]["budgetLeft"] if last else None,
            "spending": queries.spending(db, of.world, of.session),
        }
        return Story.model_validate({"coverage": coverage, "next": _cursor(page.next)} | told._asdict() | budget)

    return await call.desk.index.query(tell)


async def get_policy(call: ApiCall, of: given.InWorld) -> bytes:
    """Read the policy that a world is under, or with the world `*` the default. Only for an operator or a viewer."""
    if call.caller.role not in ("operator", "viewer"):
        raise Refusal(HTTPStatus.FORBIDDEN, "only an operator or a viewer may read the policy")
    return await call.gate.read("policy", of.world)


async def count_rules(call: ApiCall, of: given.OfRules) -> RuleCounts:
    """Count the actions that each rule blocked, asked about, warned of, or in shadow mode would have blocked."""
    worlds, index = worlds_of(call, of), call.desk.index
    coverage, since = await call.desk.cover(worlds), of.since.timestamp() if of.since else time.time() - DAY
    (rules, total), actions = await asyncio.gather(
        index.query(queries.rule_counts, worlds, since, RULES_LISTED), index.query(queries.action_counts, worlds, since)
    )
    counts = {"actions": actions, "rules": rules, "rule_count": total}
    return RuleCounts.model_validate({"coverage": coverage, "since": since} | counts)


DESK_ROUTES = (
    Route("GET", "/v1/attention", get_attention, given.Parameters, Attention),
    Route("GET", "/v1/queue", get_queue, given.OfQueue, Queue),
    Route("GET", "/v1/fleet", get_fleet, given.OfFleet, Fleet),
    Route("GET", "/v1/search", search, given.Searching, Found),
    Route("GET", "/v1/action", get_action, given.OfAction, ActionView),
    Route("GET", "/v1/session", get_session, given.OfSession, Story),
    Route("GET", "/v1/policy", get_policy, given.InWorld, PolicyView),
    Route("GET", "/v1/rules", count_rules, given.OfRules, RuleCounts),
)


def worlds_of(call: ApiCall, of: given.InWorlds) -> list[str]:
    """`serve` has already held a named world against the token."""
    return [of.world] if of.world else call.caller.worlds


async def _clearance(call: ApiCall, worlds: Collection[str]) -> dossiers.Clearance:
    is_operator = call.caller.role == "operator"
    return dossiers.Clearance(is_operator, await call.desk.policies(worlds) if is_operator else {})


async def _from_engine(call: ApiCall, of: given.OfAction) -> tuple[Data | None, Data | None]:
    """The decision and, if it is a block, its proposal. The index may be behind, or have dropped them."""
    decision = sent = None
    with contextlib.suppress(TimeoutError, Refusal):
        async with asyncio.timeout(ENGINE_SECONDS):
            decision = await call.gate.decision(of.world, of.action)
            if decision is not None and decision["status"] == "blocked":
                content = await call.gate.read("sent", of.world, action=of.action)
                sent = orjson.loads(content) if digest_of(content) == decision["digest"] else None
    return decision, sent


def _cursor(position: Position | None) -> str | None:
    return None if position is None else base64.urlsafe_b64encode(_POSITION.dump_json(position)).decode()


def _position(cursor: str | None) -> Position | None:
    try:
        return None if cursor is None else _POSITION.validate_json(base64.urlsafe_b64decode(cursor))
    except ValueError:
        raise InputError("query parameter before: should be the `next` of the page before") from None
