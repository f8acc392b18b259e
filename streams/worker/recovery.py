"""Takes a partition over, and makes sure that its state is the one that the operator believes it is."""

import logging
import uuid
from functools import partial
from typing import NamedTuple

from phigate.models.policy.model import Policy
from phigate.scoring.engine import Engine
from phigate.scoring.state import format_1
from phigate.scoring.state.encoding import EVERYTHING
from phigate.streams.worker.changelog import Changelog
from phigate.streams.worker.checkpoints import CHECKPOINT_KEY, FORMAT, Checkpoint, from_parts, lost_state, outbox_key
from phigate.streams.worker.context import Context
from phigate.streams.worker.outbox import Outbox
from phigate.streams.worker.replica import Replica, in_thread
from phigate.streams.worker.shared_settings import changed_partitions

log = logging.getLogger(__name__)


class Recovered(NamedTuple):
    engine: Engine
    changelog: Changelog
    checkpoint: Checkpoint
    """As the last owner left it."""


async def recover(context: Context, number: int, replica: Replica) -> Recovered:
    """Also publishes what the last owner committed and may not have published."""
    changelog = Changelog(context.cluster, context.topics, number, replica)
    await changelog.take_over()
    found = replica.checkpoint() or await _first_checkpoint(context, number, replica)
    events_id = context.cluster.topic_id(context.topics.events)
    if found.partitions != context.partitions:
        raise changed_partitions(context.topics.events, context.partitions, found.partitions)
    if events_id and found.events_id not in (None, events_id):
        raise lost_state(context.topics, f"the topic {context.topics.events} was deleted and created again")
    if found.format < FORMAT:
        await _upgrade(replica, changelog, number)
    checkpoint = found._replace(events_id=events_id or found.events_id)
    engine = await replica.warm_engine()
    replica.engine = None
    await changelog.commit([(CHECKPOINT_KEY, checkpoint._replace(released=False).encode())])
    for slot, parts in checkpoint.outboxes:
        outbox = Outbox.decode(from_parts(outbox_key(slot), parts, replica.store))
        await outbox.publish(context.cluster, ("publish", number))
    return Recovered(engine, changelog, checkpoint._replace(outboxes=[]))


async def _first_checkpoint(context: Context, number: int, replica: Replica) -> Checkpoint:
    """The group's offsets are only for monitoring, but they outlive the changelog and show that it once held state."""
    topics = context.topics
    if next(replica.store.range(*EVERYTHING), None) is not None:
        raise lost_state(topics, f"partition {number} of {topics.changelog} has state and no checkpoint")
    if (await context.cluster.group_offsets(topics.group, topics.events, ("commit", number))).get(number, 0) > 0:
        raise lost_state(topics, f"partition {number} of {topics.changelog} is empty, though events were decided there")
    return Checkpoint(uuid.uuid4().hex, context.partitions, position=0, parked={}, outboxes=[])


async def _upgrade(replica: Replica, changelog: Changelog, number: int) -> None:
    """The checkpoint keeps the old format until the last record is rewritten, so the next owner can go on."""
    log.info("upgrading the stored state", extra={"partition": number, "format": FORMAT})
    steps = format_1.upgrade(replica.store, Policy())
    while changes := await in_thread(partial(next, steps, [])):
        await changelog.commit(changes)
