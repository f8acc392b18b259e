"""What Gate and AsyncGate have in common: how they are made, and the calls that serve both sync and async code."""

import copy
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack, overload

from phigate.client.attempt import Attempt, F
from phigate.client.client import Client, Details, PolicySource, as_policy, merged
from phigate.client.feed import Feed
from phigate.client.guard import guarded
from phigate.models.events import new_id
from phigate.models.messages import Alert, CoherenceUpdate, Decision, Reject, Topic

if TYPE_CHECKING:
    from phigate.streams.kafka import Connection


class GateSettings(TypedDict, total=False):
    """The keyword arguments of `local`, `kafka` and `http`."""

    world: str
    agent: str | None
    session: str | None
    context: Mapping[str, Any] | None
    timeout: float
    operator_key: str | bytes | None


class BaseGate(Client):
    """The constructors, and the calls that need no `await`."""

    @classmethod
    def local(cls, policy: PolicySource | None = None, **settings: Unpack[GateSettings]) -> Self:
        """A gate in this process, with no broker. `policy` is a Policy or a file's path. Its state is not stored."""
        from phigate.client.local import LocalTransport

        return cls(LocalTransport(as_policy(policy), settings.get("operator_key")), **settings)

    @classmethod
    def kafka(cls, broker: "str | Connection" = "127.0.0.1:9092", **settings: Unpack[GateSettings]) -> Self:
        """A client of the workers on a Kafka cluster. Pass a Connection for SASL, TLS or another topic prefix."""
        from phigate.client.kafka import KafkaTransport
        from phigate.streams.kafka import Connection

        return cls(KafkaTransport(Connection(broker) if isinstance(broker, str) else broker), **settings)

    @classmethod
    def http(
        cls, url: str = "http://127.0.0.1:6066", token: str | None = None, **settings: Unpack[GateSettings]
    ) -> Self:
        """A client of any worker's HTTP gate. With a token, the agent's name is the token's."""
        from phigate.client.http import HttpTransport

        return cls(HttpTransport(url, token), **settings)

    def scoped(
        self,
        *,
        world: str | None = None,
        agent: str | None = None,
        session: str | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Self:
        """A gate with other names or more context, on the same connection. Another agent gets its own session."""
        other = copy.copy(self)
        other._owner = False
        other.world = self.world if world is None else world
        other.agent = self.agent if agent is None else agent
        other.context = merged(self.context, context)
        if session is not None:
            other.session = session
        elif other.agent != self.agent:
            other.session = new_id()
        return other

    def attempt(self, name: str, args: Mapping[str, Any] | None = None, **details: Unpack[Details]) -> Attempt:
        """A context manager whose block runs only if this action is allowed, under a lease, and is then reported."""
        return Attempt(self, name, args, details)

    @overload
    def guard(self, function: F, /, **details: Any) -> F: ...
    @overload
    def guard(self, /, **details: Any) -> Callable[[F], F]: ...
    def guard(self, function: F | None = None, /, **details: Any) -> F | Callable[[F], F]:
        """Decorates a tool so that each call is an `attempt`, named after it and with its arguments.

        The details are `name`, `args` and those of `attempt`. Each may be a function of the tool's arguments.
        """

        def decorate(tool: F) -> F:
            return guarded(self, tool, details)

        return decorate if function is None else decorate(function)

    def decisions(self, *, all_worlds: bool = False) -> Feed[Decision]:
        """A subscription to the decisions of every agent."""
        return self._feed("decisions", all_worlds)

    def coherence(self, *, all_worlds: bool = False) -> Feed[CoherenceUpdate]:
        """A subscription to Φ."""
        return self._feed("coherence", all_worlds)

    def alerts(self, *, all_worlds: bool = False) -> Feed[Alert]:
        """A subscription to alerts."""
        return self._feed("alerts", all_worlds)

    def rejects(self, *, all_worlds: bool = False) -> Feed[Reject]:
        """A subscription to the events that the gate refused."""
        return self._feed("rejects", all_worlds)

    def _feed(self, topic: Topic, all_worlds: bool) -> Feed[Any]:
        return Feed(self._exchange, self._loop, topic, None if all_worlds else self.world, self.timeout)
