"""What an operator's command reads from a running gate, through its HTTP routes or over Kafka."""

import asyncio
import sqlite3
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import orjson
from pydantic import TypeAdapter, ValidationError

from phigate.audit.records import AuditPage, audit_page, read_excerpt
from phigate.client.errors import GateUnavailable
from phigate.client.http import HttpTransport
from phigate.client.kafka_reader import Layout
from phigate.models.events import EVERY_WORLD
from phigate.models.policy.model import Policy
from phigate.streams.kafka import Connection, Topics, partition_of
from phigate.web.desk.views import PolicyView
from phigate.web.index.writer import Bounds, IndexWriter
from phigate.web.parameters import Filters, OfWorlds

if TYPE_CHECKING:
    from phigate.web.kafka.queries import Questions

_READ_SECONDS = 60


class Inquiry(Protocol):
    """Each method raises PhigateError."""

    async def policy(self, world: str) -> PolicyView: ...

    async def worlds(self, of: OfWorlds) -> list[str]: ...

    def audit(self, filters: Filters) -> AsyncIterator[AuditPage]: ...


def inquiry(connection: Connection, url: str | None, token: str | None) -> AbstractAsyncContextManager[Inquiry]:
    return _over_http(url, token) if url else _over_kafka(connection)


@asynccontextmanager
async def _over_http(url: str, token: str | None) -> AsyncIterator[Inquiry]:
    async with HttpTransport(url, token) as transport:
        yield _HttpInquiry(transport)


@asynccontextmanager
async def _over_kafka(connection: Connection) -> AsyncIterator[Inquiry]:
    from phigate.streams.worker.internals.cluster import Cluster
    from phigate.web.kafka.feeds import Feeds
    from phigate.web.kafka.queries import Questions

    topics, layout = Topics(connection.prefix), await Layout.of(connection)
    partitions = layout.count("events")
    layout.count("queries")
    async with AsyncExitStack() as stack:
        stack.push_async_callback((cluster := Cluster(connection, [topics.queries])).stop)
        await cluster.start()
        stack.push_async_callback((feeds := Feeds(cluster, topics)).stop)
        with connection.explaining_errors():
            yield _KafkaInquiry(connection, Questions(cluster, feeds, topics), partitions)


class _HttpInquiry:
    def __init__(self, transport: HttpTransport) -> None:
        self._transport = transport

    async def policy(self, world: str) -> PolicyView:
        view: PolicyView = await self._read("policy", PolicyView, {"world": world})
        return view

    async def worlds(self, of: OfWorlds) -> list[str]:
        return list(await self._read("worlds", list[str], of.model_dump(exclude_defaults=True)))

    async def audit(self, filters: Filters) -> AsyncIterator[AuditPage]:
        while True:
            page: AuditPage = await self._read("audit", AuditPage, filters.model_dump(mode="json", exclude_none=True))
            yield page
            if page.next is None:
                return
            filters = filters.model_copy(update={"since": page.next, "until": page.until})

    async def _read(self, route: str, reply: Any, query: dict[str, Any]) -> Any:
        body = await self._transport.read(route, [(name, str(value)) for name, value in query.items()])
        try:
            return TypeAdapter(reply).validate_json(body)
        except ValidationError:
            raise GateUnavailable(f"that is not the answer of a gate: {body[:80]!r}") from None


class _KafkaInquiry:
    """It puts its questions to the workers as they do to each other."""

    def __init__(self, connection: Connection, questions: "Questions", partitions: int) -> None:
        self._connection = connection
        self._questions = questions
        self._partitions = partitions

    async def policy(self, world: str) -> PolicyView:
        answer = await self._ask(partition_of(world, self._partitions), "policy", {"world": world})
        return PolicyView.model_validate(answer)

    async def worlds(self, of: OfWorlds) -> list[str]:
        asked = [
            self._ask(number, "worlds", of.model_dump(exclude_defaults=True)) for number in range(self._partitions)
        ]
        return sorted(world for answer in await asyncio.gather(*asked) for world in answer)

    async def audit(self, filters: Filters) -> AsyncIterator[AuditPage]:
        """Reads the topics into an index of its own, which lasts as long as the export."""
        selection = filters.selection([EVERY_WORLD])
        selection = selection._replace(until=min(selection.until, time.time()))
        policies: dict[str, Policy] = {}
        versions: dict[str, Policy] = {}
        with tempfile.TemporaryDirectory(prefix="phigate-audit-") as folder:
            await self._index(path := Path(folder, "index.sqlite"))
            with closing(sqlite3.connect(path)) as db:
                while True:
                    excerpt = read_excerpt(db, selection)
                    for view in await asyncio.gather(*map(self.policy, excerpt.worlds - policies.keys())):
                        if view.version not in versions:
                            versions[view.version] = Policy.model_validate(view.policy)
                        policies[view.world] = versions[view.version]
                    yield audit_page(db, excerpt, policies)
                    if excerpt.next is None:
                        return
                    selection = selection._replace(since=excerpt.next)

    async def _index(self, path: Path) -> None:
        from phigate.web.kafka.log import KafkaLog

        log, cursor = KafkaLog(self._connection), None
        try:
            with closing(IndexWriter(path, Bounds())) as writer:
                while True:
                    stretch = await asyncio.wait_for(log.read(cursor), _READ_SECONDS)
                    writer.write(stretch)
                    cursor = stretch.cursor
                    if stretch.is_last:
                        return
        except TimeoutError:
            raise GateUnavailable(f"Kafka gave no records for {_READ_SECONDS} s") from None
        except sqlite3.Error as error:
            raise GateUnavailable(f"cannot index the topics in {path.parent}: {error}") from None
        finally:
            await log.close()

    async def _ask(self, partition: int, reading: str, arguments: dict[str, Any]) -> Any:
        question = {"partition": partition, "reading": reading, "arguments": arguments}
        return orjson.loads(await self._questions.ask(question))
