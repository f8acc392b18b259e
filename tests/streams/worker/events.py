"""Events and policies for the worker's tests. On two partitions, LEFT lives on 0 and RIGHT on 1."""

import asyncio
import json
from itertools import count

from aiokafka import AIOKafkaProducer

from phigate.models.events import PolicyEvent, new_id
from phigate.models.policy.file import parse_policy
from phigate.models.signing import sign
from phigate.models.wire import encode_event
from phigate.streams.kafka import partition_of


def worlds_on(partition):
    return (world for number in count() if partition_of(world := f"world-{number}", 2) == partition)


LEFT, RIGHT = next(worlds_on(0)), next(worlds_on(1))


def at_most(deployments):
    return f"""
constraints:
  - {{id: active-deployments, severity: critical, kind: deployment,
     where: 'self.status == "active"', groupBy: service, atMost: {deployments}}}
"""


def deploy(id, world=LEFT, service="api", **fields):
    effect = {"op": "set", "entity": f"deployment:{id}", "attributes": {"service": service, "status": "active"}}
    action = {"type": "action", "world": world, "id": id, "session": id, "agent": id, "name": "deploy"}
    return {**action, "effects": [effect], **fields}


def policy_event(policy, key=None):
    event = PolicyEvent(world="*", id=new_id(), policy=parse_policy(policy))
    return json.loads(encode_event(sign(event, key) if key else event))


def statuses(topics, *actions):
    decisions = topics.decisions(*actions)
    return [decisions[action]["status"] for action in actions]


def produce(topics, *records, kind="events", transaction=None, compression=None):
    """Sends (partition, key, value) as they are, as a client that is not ours would. `transaction` is how one ends."""

    async def send():
        options = {**topics.connection.client_options(), "transactional_id": transaction and new_id()}
        async with AIOKafkaProducer(**options, max_batch_size=1 << 18, compression_type=compression) as producer:
            if transaction:
                await producer.begin_transaction()
            sent = []
            for partition, key, value in records:
                raw = json.dumps(value).encode() if isinstance(value, dict) else value
                sent.append(await producer.send(topics.names.name(kind), raw, key, partition))
            await asyncio.gather(*sent)
            if transaction:
                await getattr(producer, f"{transaction}_transaction")()

    asyncio.run(send())
