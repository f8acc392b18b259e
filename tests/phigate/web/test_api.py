import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

from phigate.models.wire import digest, parse_event
from tests.kafka_fixtures import wait_until
from tests.phigate.web.gates import claim, deploy, event, world_on


def test_a_race_through_two_workers_has_one_winner(pair, world):
    with ThreadPoolExecutor(20) as agents:
        decisions = list(agents.map(lambda n: pair("ann", n % 2).propose(deploy(world)), range(20)))
    assert sorted(decision["status"] for decision in decisions) == ["allowed"] + 19 * ["blocked"]


def test_a_decision_carries_the_digest_of_what_was_sent(pair, world):
    action = deploy(world, agent="ann")
    assert pair("ann").propose(action)["digest"] == digest(parse_event(json.dumps(action).encode()))


def test_a_retry_gets_the_same_decision(pair, world):
    action = deploy(world)
    first = pair("ann", 0).propose(action)
    assert first["status"] == "allowed"
    assert pair("ann", 1).propose(action) == first


def test_an_allow_is_never_given_to_another_action_with_its_id(pair, world):
    with ThreadPoolExecutor(8) as agents:
        decisions = list(agents.map(pair("ann").propose, [deploy(world, id="same") for _ in range(8)]))
    assert [decision["status"] for decision in decisions].count("allowed") == 1
    assert len({decision["digest"] for decision in decisions}) == 8


def test_a_dry_run_validates_and_changes_nothing(pair, world):
    assert pair("ann").propose(deploy(world, dryRun=True))["status"] == "allowed"
    assert pair("ann").propose(deploy(world))["status"] == "allowed"
    assert pair("ann").propose(deploy(world, dryRun=True))["status"] == "blocked"


@pytest.mark.parametrize("partition", [0, 1])
def test_either_worker_reads_what_was_just_written(pair, partition):
    world, entity = world_on(partition, "a/../b?c=%2F&d #é+"), "file:/etc/../x?y=1&z=%00 +é"
    pair("monitor").send(claim(world, entity, {"size": 1}))
    pair("inventory").send(claim(world, entity, {"size": 2}))
    allowed, blocked = pair("ann").propose(deploy(world)), pair("ann").propose(deploy(world))
    for viewer in (pair("viewer", 0), pair("viewer", 1)):
        assert viewer.read("world", world=world)["worldState"]["contradictions"] == 1
        assert viewer.read("entity", world=world, entity=entity)["coherence"]["certainty"] == 0
        [contradiction] = viewer.read("contradictions", world=world)
        assert [(c["source"], c["value"]) for c in contradiction["claims"]] == [("monitor", 1), ("inventory", 2)]
        assert viewer.read("decisions", world=world) == [blocked, allowed]
        assert viewer.read("decisions", world=world, limit=1, status="allowed") == [allowed]
        assert viewer.read("decision", world=world, action=allowed["action"]) == allowed
        assert {update["world"] for update in viewer.read("coherence", world=world)} == {world}
        assert world in viewer.read("worlds")


@pytest.mark.parametrize("worker", [0, 1])
def test_what_does_not_exist_is_a_404_from_either_worker(pair, world, worker):
    viewer = pair("viewer", worker)
    assert viewer.get("/v1/world", world=world)[:2] == (404, {"error": f"there is no world '{world}'"})
    pair("monitor").send(claim(world))
    assert viewer.get("/v1/entity", world=world, entity="service:none").status == 404
    assert viewer.get("/v1/decision", world=world, action="none").status == 404
    assert viewer.get("/v1/decision", world=world, action="none", after=0, timeout=0.05).status == 404


def test_a_large_answer_crosses_workers_and_one_too_large_is_refused(pair, world):
    def grow(names):
        for name in names:
            pair("monitor").send(claim(world, attributes={f"part{name}": 250_000 * "x"}))
        return [pair("viewer", worker).get("/v1/entity", world=world, entity="service:api") for worker in (0, 1)]

    assert [len(reply.body["claims"]) for reply in grow(range(27))] == [27, 27]
    assert [reply.status for reply in grow(range(27, 29))] == [400, 400]


def test_a_waiting_agent_gets_the_approval(pair, world):
    pair("ann").propose(deploy(world))
    blocked = pair("bob").propose(deploy(world))
    wanted = {"world": world, "action": blocked["action"], "after": 1}
    assert pair("bob").read("decision", **wanted, timeout=0.05) == blocked
    with ThreadPoolExecutor(1) as agent:
        waiting = agent.submit(pair("bob", 1).read, "decision", **wanted, timeout=60)
        pair("olga").send(event("approve", world, action=blocked["action"]))
        approved = waiting.result()
    assert (approved["status"], approved["revision"], approved["approval"]["by"]) == ("allowed", 2, "olga")
    assert pair("bob").read("decision", **wanted) == approved


def test_a_stream_carries_its_worlds_messages_and_no_others(pair, world):
    with pair("tenant", 1).stream(topic="decisions") as own, pair("viewer").stream(world=world) as one:
        here, mine = pair("ann").propose(deploy(world)), pair("tenant").propose(deploy("mine"))
        assert next(own) == ("decisions", mine)
        seen = dict([next(one), next(one)])
    assert seen["decisions"] == here
    assert seen["coherence"]["world"] == world


def test_an_event_that_does_not_fit_its_world_appears_on_rejects(pair, world):
    link = event("link", world, relation="REQUIRES", to="service:none", **{"from": "service:nothing"})
    with pair("olga").stream(topic="rejects") as rejects:
        pair("monitor").send(link)
        assert next(reject for _, reject in rejects if reject["world"] == world)["id"] == link["id"]


def test_one_bad_event_keeps_the_whole_array_out(pair, world):
    reply = pair("monitor").post("/v1/events", [claim(world), claim(world, confidense=1)])
    assert reply.status == 400
    assert reply.body["error"].startswith("event 1: confidense: unknown key")
    assert pair("viewer").get("/v1/world", world=world).status == 404


def test_a_body_saved_with_a_byte_order_mark_is_read(local, world):
    body = json.dumps(claim(world, source="s"), indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    assert local.post("/v1/events", body).status == 202


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        ("events", b"", 400, "not valid JSON"),
        ("events", b'{"a": NaN}', 400, "not valid JSON"),
        ("events", b'{"type": "\\ud800"}', 400, "not valid JSON"),
        ("events", b"null", 400, "a JSON object"),
        ("events", [[]], 400, "event 0: an event is a JSON object"),
        ("events", b'{"a":' + 500 * b"[" + 500 * b"]" + b"}", 400, "nested deeper"),
        ("events", {"type": ["claim"]}, 400, "type: should be one of"),
        ("events", 1001 * [{}], 400, "at most 1000 events"),
        ("events", claim("w", source="s", attributes={"a": 300_000 * "x"}), 400, "at most 262144 bytes"),
        ("events", claim("*", source="s"), 400, "only a policy"),
        ("events", deploy("w", agent="a"), 400, "/v1/actions"),
        ("actions", claim("w", source="s"), 400, "/v1/events"),
        ("actions", [deploy("w", agent="a")], 400, "one action"),
        ("actions", deploy("w", agent="a", dryRun="false"), 400, "dryRun"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_refused_with_its_cause(local, route, body, status, message):
    reply = local.post(f"/v1/{route}", body)
    assert (reply.status, message in reply.body["error"]) == (status, True), reply.body


def test_a_body_past_the_limit_is_refused(local):
    assert local.post("/v1/events", b"", {"Content-Length": str(1 << 30)}).status == 413
    assert local.post("/v1/events", iter(17 * [65_536 * b" "])).status == 413


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({}, "world: is required"),
        ({"wrold": "w"}, "wrold: unknown key"),
        ({"world": ["a", "b"]}, "world: should be a valid string"),
        ({"world": "a\nb"}, "world: should be a name"),
        ({"world": "w", "limit": 1001}, "limit: should be less than or equal to 1000"),
    ],
)
def test_a_bad_query_names_the_parameter(local, query, message):
    reply = local.get("/v1/world", **query)
    assert (reply.status, message in reply.body["error"]) == (400, True), reply.body


def test_replies_match_the_openapi_document(pair, world):
    document = pair().get("/openapi.json").body
    validate(document)
    pair("ann").propose(deploy(world))
    action = deploy(world, agent="olga")
    bodies = {"/v1/events": [claim(world, source="olga")], "/v1/actions": action}
    bodies["/v1/control"] = event("approve", world, action=action["id"], by="olga")
    known = {"world": world, "entity": "service:api", "action": action["id"], "session": action["session"]}

    def check(value, content):
        schema = content["application/json"]["schema"]
        OAS31Validator({**schema, "components": document["components"]}).validate(value)

    routes = [path for path in document["paths"] if path.startswith("/v1/") and path != "/v1/stream"]
    assert len(routes) >= 20
    routes.sort(key=lambda path: path == "/v1/control")
    for path in routes:
        [(method, operation)] = document["paths"][path].items()
        query = {each["name"]: known[each["name"]] for each in operation["parameters"] if each["required"]}
        if method == "post":
            check(bodies[path], operation["requestBody"]["content"])
        reply = pair("olga").post(path, bodies[path]) if method == "post" else pair("olga").get(path, **query)
        check(reply.body, operation["responses"][str(reply.status)]["content"])


def test_metrics_count_decisions_and_name_no_world(local, world):
    def scrape():
        families = text_string_to_metric_families(local.get("/metrics").body)
        return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}

    def grew(*key):
        return scrape()[key] - before.get(key, 0)

    before, disguise = scrape(), '"status":"allowed"'
    for _ in range(3):
        local.propose(deploy(world, agent=disguise, session=disguise))
    wait_until(lambda: grew("phigate_decision_latency_seconds_count") == 3, "the third decision to be counted")
    assert (grew("phigate_decisions_total", "allowed"), grew("phigate_decisions_total", "blocked")) == (1, 2)
    assert grew("phigate_http_requests_total", "/v1/actions", "200") == 3
    assert grew("phigate_events_total") >= 3
    after = scrape()
    assert after["phigate_worlds", "healthy"] >= 1
    assert (after["phigate_ready",], after["phigate_partitions_owned",]) == (1, 2)
    assert after["phigate_partitions",] == 2
    assert ("phigate_lag_events", "1") in after
    assert world not in local.get("/metrics").body
