import asyncio
import dataclasses
import pickle
import time
from datetime import date
from decimal import Decimal

import pytest

from phigate.client import AlreadyRan, AsyncGate, Blocked, Gate
from phigate.models.errors import EventError, InputError
from phigate.models.policy.file import parse_policy
from tests.client_fixtures import SHOP, an_hour_ago, believes, deploying


def outcome_of(gate, name, args, action_id):
    return gate.propose(name, args, action_id=action_id, lease=300).outcome


def slot_is_free(gate):
    return gate.propose("deploy", effects=deploying("probe"), dry_run=True).allowed


def test_a_tool_is_blocked_on_a_stale_claim_and_runs_once_it_is_read_again(gate):
    cancelled = []

    @gate.guard
    def get_order(order):
        return {"status": "open"}

    @gate.guard
    def cancel_order(order):
        cancelled.append(order)

    gate.claim("order:7", {"status": "open"}, observed_at=an_hour_ago())
    with pytest.raises(Blocked, match="order:7") as blocked:
        cancel_order("7")
    assert blocked.value.decision.reasons[0].remedy in str(blocked.value)
    assert cancelled == []

    assert get_order("7") == {"status": "open"}
    cancel_order(order="7")
    assert cancelled == ["7"]


def test_an_exception_is_raised_and_reported_as_failure(gate):
    @gate.guard(effects=deploying)
    def deploy(number):
        assert not slot_is_free(gate)
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        deploy(1)
    assert slot_is_free(gate)


def test_a_poll_cannot_free_the_slot_while_the_tool_runs(local_gate):
    with local_gate.attempt("deploy", effects=deploying(1), lease=0):
        local_gate.claim("deployment:1", {"status": "idle"}, source="monitor")
        assert not slot_is_free(local_gate)


@pytest.mark.parametrize("kind", [Gate, AsyncGate])
async def test_cancellation_at_any_moment_before_the_tool_starts_gives_the_slot_back(kind):
    gate = kind.local(parse_policy(SHOP), timeout=60)

    for turns in range(40):
        world = gate.scoped(world=f"w{turns}")

        async def deploy(world=world):
            async with world.attempt("deploy", effects=deploying(1)):
                raise NotImplementedError("it started, and changed nothing")

        task = asyncio.create_task(deploy())
        for _ in range(turns):
            await asyncio.sleep(0)
            time.sleep(0.00002)  # noqa: ASYNC251 - lets a Gate's own thread advance by a little
        task.cancel()
        with pytest.raises((asyncio.CancelledError, NotImplementedError)):
            await task
        async with asyncio.timeout(30):
            while not await allowed(world):  # noqa: ASYNC110 - the report is sent in the background
                await asyncio.sleep(0.001)
    await (gate.close() if kind is AsyncGate else asyncio.to_thread(gate.close))


async def allowed(gate):
    decision = gate.propose("deploy", effects=deploying(2), dry_run=True)
    return await decision if isinstance(gate, AsyncGate) else decision


async def test_an_async_tool_that_is_cancelled_is_unknown_and_does_not_run_again(async_gate):
    started = asyncio.Event()

    @async_gate.guard(effects=deploying, action_id="d")
    async def deploy(number):
        started.set()
        await asyncio.Future()

    task = asyncio.create_task(deploy(1))
    await started.wait()
    assert not await allowed(async_gate)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    with pytest.raises(AlreadyRan, match="may have run"):
        await deploy(1)


def test_an_action_with_an_outcome_never_runs_again(gate):
    gate.report(gate.propose("pay", {"invoice": 4}, action_id="pay-4", lease=300), True, "paid")

    @gate.guard(action_id=lambda invoice: f"pay-{invoice}")
    def pay(invoice):
        pytest.fail("it ran twice")

    with pytest.raises(AlreadyRan) as repeated:
        pay(4)
    assert repeated.value.decision.outcome.result == "paid"


def test_an_action_that_is_running_is_not_started_again_or_undone(local_gate):
    details = {"effects": deploying(1), "action_id": "once"}
    with local_gate.attempt("deploy", **details):
        with pytest.raises(AlreadyRan), local_gate.attempt("deploy", **details):
            pytest.fail("it ran twice")
        assert not slot_is_free(local_gate)


def test_an_allow_whose_lease_ran_out_is_not_used(local_gate):
    details = {"effects": deploying(1), "action_id": "crashed", "lease": 0.05}
    with local_gate.alerts() as alerts:
        assert local_gate.propose("deploy", **details)
        assert any(alert.kind == "lease" for alert in alerts)
    with pytest.raises(AlreadyRan, match="may have run"), local_gate.attempt("deploy", **details):
        pytest.fail("it ran")


def test_an_approval_cannot_apply_the_effects_of_a_tool_that_nobody_will_run(local_gate):
    with pytest.raises(Blocked) as blocked, local_gate.attempt("cancel_order", {"order": "9"}):
        pass
    with pytest.raises(EventError):
        local_gate.approve(blocked.value.decision)
    assert not believes(local_gate, "order:9", "status", "cancelled")


def test_a_dry_run_cannot_run_a_tool(local_gate):
    with pytest.raises(InputError, match="dry"):
        local_gate.attempt("note", dry_run=True)
    with pytest.raises(InputError, match="dry_run"):
        local_gate.guard(dry_run=True)(print)


def test_the_gate_sees_arguments_by_name_with_their_defaults(local_gate):
    @dataclasses.dataclass
    class Line:
        price: Decimal

    class Shop:
        @local_gate.guard(action_id="a")
        def ship(self, line, on=date(2026, 1, 5), **options):
            return {"parcel"}

    Shop().ship(Line(Decimal("1.5")), fast=True)
    seen = {"line": {"price": 1.5}, "on": "2026-01-05", "fast": True}
    assert outcome_of(local_gate, "ship", seen, "a").result == ["parcel"]


@pytest.mark.parametrize("value", [object(), float("nan"), iter([1]), 2**70, "\ud800", "x" * 300_000], ids=type)
def test_an_argument_that_the_gate_cannot_see_stops_the_tool(local_gate, value):
    with pytest.raises(EventError):
        local_gate.guard(lambda value: pytest.fail("it ran"), name="note")(value)


@pytest.mark.parametrize("value", [object(), float("nan"), iter([1]), "\ud800", "x" * 300_000], ids=type)
def test_a_result_that_is_not_json_is_returned_and_the_success_still_reported(local_gate, value):
    assert local_gate.guard(lambda: value, name="read", action_id="r")() is value
    assert outcome_of(local_gate, "read", {}, "r").ok


def test_work_that_would_happen_after_the_lease_is_refused(local_gate):
    def generator():
        yield

    with pytest.raises(InputError, match="generator"):
        local_gate.guard(generator)
    with pytest.raises(InputError, match="async def"):
        local_gate.guard(lambda: asyncio.sleep(0), name="nap")()


def test_a_misspelt_option_is_an_error(local_gate):
    with pytest.raises(InputError, match="relies_on"):
        local_gate.guard(relies=[])(print)
    with pytest.raises(EventError, match="reliesOn"):
        local_gate.propose("note", relies=[])


def test_shadow_mode_runs_a_tool_that_it_would_block_and_logs_why(caplog):
    with Gate.local(parse_policy(f"mode: shadow\n{SHOP}")) as gate, gate.attempt("cancel_order", {"order": "9"}) as run:
        assert run.decision.would_block
    assert f"would block: cancel_order: {run.decision.reasons[0].message}" in caplog.text


def test_a_block_can_cross_a_process_boundary(local_gate):
    blocked = Blocked(local_gate.propose("cancel_order", {"order": "9"}))
    assert str(pickle.loads(pickle.dumps(blocked))) == str(blocked)


def test_an_async_gate_refuses_code_that_it_cannot_serve():
    gate = AsyncGate.local()
    with pytest.raises(InputError, match="use a Gate"):
        gate.guard(lambda: pytest.fail("it ran"), name="note")()
    asyncio.run(gate.propose("note"))
    with pytest.raises(InputError, match="event loop"):
        asyncio.run(gate.propose("note"))


def test_a_gate_serves_async_tools_on_any_loop(local_gate):
    @local_gate.guard
    async def double(number):
        return 2 * number

    assert [asyncio.run(double(1)), asyncio.run(double(2))] == [2, 4]


def test_an_action_is_scored_against_the_sessions_goal(local_gate):
    local_gate.open_session(goal="Refund the customer's damaged order")
    near = local_gate.propose("refund", description="Refund the damaged order")
    far = local_gate.propose("mine", description="Start a cryptocurrency miner on the GPU cluster")
    assert near.risk.exposure == 0 < far.risk.exposure
