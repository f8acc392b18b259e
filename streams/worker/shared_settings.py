"""What all of a gate's workers must agree on, kept in its one-partition `settings` topic."""

import logging
from typing import Any

from phigate.models.errors import PolicyError, StateError
from phigate.models.events import EVERY_WORLD, PolicyEvent, new_id
from phigate.models.policy.model import Policy
from phigate.models.wire import encode_event, parse_event
from phigate.streams.kafka import Topics
from phigate.streams.worker.checkpoints import decode_versioned, encode_versioned, lost_state
from phigate.streams.worker.internals.batches import build_batch
from phigate.streams.worker.internals.cluster import Cluster
from phigate.streams.worker.policy_push import PolicyPush

log = logging.getLogger(__name__)

_CHANNEL = "settings"
# A worker's policy is stored as offered when it is pushed, and as the policy once every partition has applied it.
# The policy has no version while the partitions may disagree, so that the next worker pushes its file whatever it is.
_OFFERED, _POLICY = b"offered", b"policy"
_SEEDING = b"seeding"


def changed_partitions(topic: str, found: int, expected: int) -> StateError:
    return StateError(
        f"{topic} has {found} partitions, and the worlds were laid out on {expected}, so they would split: "
        f"start a new gate with another --prefix, or create the topic again with {expected}"
    )


def _in_doubt(last: dict[str, Any], offered: dict[str, Any]) -> dict[str, Any]:
    return last | {"version": None, "fromFile": offered["fromFile"] or last.get("fromFile")}


class SharedSettings:
    def __init__(self, cluster: Cluster, topics: Topics, partitions: int, operator_key: str | None) -> None:
        self._cluster = cluster
        self._topics = topics
        self._partitions = partitions
        self._operator_key = operator_key
        self._unconfirmed: tuple[PolicyPush, dict[str, Any]] | None = None

    @property
    def confirming(self) -> bool:
        """Whether this worker has pushed a policy that some partition has not applied yet."""
        return self._unconfirmed is not None

    async def join(self, policy: Policy | None, without_file: Policy | None = None) -> None:
        """Checks the partition count, and pushes `policy` unless it is the last that a worker's push put in force.

        So a restart or a second worker does not undo a policy that an operator has pushed since. `without_file` is
        the defaults under this worker's environment variables; it never replaces a file's policy.
        """
        has_run = await self._cluster.end_offset((self._topics.changelog, 0), _CHANNEL) > 0
        if not (agreed := await self._read()) and has_run:
            log.warning("the settings topic was lost, so this worker's policy replaces any that an operator pushed")
        signed = self._operator_key is not None
        layout = agreed.get(b"layout", {"partitions": self._partitions})
        if layout["partitions"] != self._partitions:
            raise changed_partitions(self._topics.events, self._partitions, layout["partitions"])
        if layout.get("signed") and not signed:
            log.warning("other workers had an operator key; this one will accept unsigned control events")
        if b"layout" not in agreed or (signed and not layout["signed"]):
            await self._write(b"layout", {"partitions": self._partitions, "signed": signed})
        # Read again, after the layout is written: a seeding that begins now either sees that, or is seen here.
        if (seeding := (await self._read()).get(_SEEDING)) and not seeding["finished"]:
            raise StateError(
                f"state is being moved to the gate {self._topics.prefix}: if that was cut short, "
                "run `phigate serve migrate` again"
            )
        await self._require_same_topics(agreed.get(b"topics"))
        last = agreed.get(_POLICY, {})
        if (offered := agreed.get(_OFFERED)) and offered["version"] != last.get("version"):
            # Its worker ended before the result came, so either policy may be in force.
            last = _in_doubt(last, offered)
        await self._offer(policy, without_file, last)

    async def confirm(self) -> None:
        """Waits for the result of `join`'s push. Raises PolicyError if it was refused; the next start pushes again."""
        if self._unconfirmed is None:
            return
        push, record = self._unconfirmed
        if refusals := await push.refusals():
            result = "and keeps its old one"
            if len(refusals) < self._partitions:
                result = f"on {len(refusals)} of {self._partitions} partitions, and applied it on the others"
                await self._write(_POLICY, _in_doubt((await self._read()).get(_POLICY, {}), record))
            await self._write(_OFFERED, None)
            raise PolicyError(f"the gate refused this worker's policy, {result}: {refusals[0]}")
        await self._write(_POLICY, record)
        self._unconfirmed = None
        log.info("the policy is in force", extra={"version": record["version"]})

    async def file_policy(self) -> Policy | None:
        """The policy that a worker's file last gave, for a partition whose log has not given it one yet."""
        agreed = await self._read()
        if stored := (agreed.get(_OFFERED) or agreed.get(_POLICY, {})).get("event"):
            event = parse_event(stored.encode())
            assert isinstance(event, PolicyEvent) and isinstance(event.policy, Policy)
            return event.policy
        return None

    async def has_had_workers(self) -> bool:
        return b"layout" in await self._read()

    async def seeded_from(self) -> str | None:
        """The origin of the state that a seeding began to write."""
        origin: str | None = (await self._read()).get(_SEEDING, {}).get("origin")
        return origin

    async def note_seeding(self, origin: str | None, *, finished: bool = False) -> None:
        """No worker starts while a seeding is unfinished. None withdraws one that has written nothing."""
        await self._write(_SEEDING, None if origin is None else {"origin": origin, "finished": finished})

    async def _require_same_topics(self, agreed: dict[str, Any] | None) -> None:
        """A topic that was deleted is created again by the next worker, and only its id shows that."""
        found = {kind: self._cluster.topic_id(self._topics.name(kind)) for kind in ("events", "changelog")}
        for kind, topic_id in found.items():
            if agreed and topic_id and agreed[kind] not in (None, topic_id):
                raise lost_state(self._topics, f"the topic {self._topics.name(kind)} was deleted and created again")
        if all(found.values()) and not agreed:
            await self._write(b"topics", found)

    async def _offer(self, policy: Policy | None, without_file: Policy | None, last: dict[str, Any]) -> None:
        if policy is not None:
            if policy.version != last.get("version"):
                await self._push(policy, last, from_file=True)
        elif without_file is not None and without_file.version not in (Policy().version, last.get("version")):
            if last.get("fromFile"):
                log.warning("the policy's environment variables are ignored without --policy")
            else:
                await self._push(without_file, last, from_file=False)

    async def _push(self, policy: Policy, last: dict[str, Any], *, from_file: bool) -> None:
        event = encode_event(PolicyEvent(world=EVERY_WORLD, id=new_id(), policy=policy))
        record = {"version": policy.version, "fromFile": from_file, "event": event.decode()}
        push = PolicyPush(self._cluster, self._topics, self._partitions, policy)
        if last and last["version"] is None:
            await self._write(_POLICY, last)  # the offer that shows the doubt is about to be replaced
        await self._write(_OFFERED, record)
        await push.send(self._operator_key)
        self._unconfirmed = (push, record)
        log.info("pushed the policy", extra={"version": policy.version})

    async def _read(self) -> dict[bytes, dict[str, Any]]:
        place = (self._topics.settings, 0)
        offset = await self._cluster.first_offset(place, _CHANNEL)
        agreed: dict[bytes, dict[str, Any]] = {}
        while True:
            records, offset, end = await self._cluster.fetch(place, offset, 1 << 20, _CHANNEL)
            agreed.update((r.key, decode_versioned(r.value) if r.value else {}) for r in records if r.key)
            if offset >= end:
                return agreed

    async def _write(self, key: bytes, fields: dict[str, Any] | None) -> None:
        batch = build_batch([(key, None if fields is None else encode_versioned(fields))])
        await self._cluster.append({(self._topics.settings, 0): batch}, _CHANNEL)
