import asyncio
import socket

from phigate.streams.kafka import Connection, EventSender, ensure_topics


async def test_a_silent_bootstrap_address_fails_no_first_call(connection):
    await ensure_topics(connection, 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        both = Connection(f"127.0.0.1:{silent.getsockname()[1]},{connection.broker}", connection.prefix)

        async def first_call():
            async with EventSender(both) as sender:
                return await (await sender.enqueue("w", b"{}"))

        # Each client tries the addresses in an order of its own, and would wait 40 s for the silent one.
        sent = await asyncio.wait_for(asyncio.gather(*(first_call() for _ in range(10))), 30)
    assert sorted(record.offset for record in sent) == list(range(10))
