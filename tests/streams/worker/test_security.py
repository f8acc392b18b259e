"""A broker of its own, with listeners that need TLS, a client certificate or a password."""

import asyncio
import dataclasses

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from phigate.streams.broker import LocalBroker, free_port
from phigate.streams.kafka import Connection, KafkaUnavailable, ensure_topics
from tests.kafka_fixtures import GateTopics
from tests.streams.worker.events import deploy, statuses

PASSWORD = "correct horse"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Connections that the broker accepts, by security protocol."""
    folder = tmp_path_factory.mktemp("secured")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := folder / "ca.pem")
    authority.issue_cert("worker").private_key_and_cert_chain_pem.write_to_path(client := folder / "client.pem")
    server = authority.issue_cert("127.0.0.1")
    key = serialization.load_pem_private_key(server.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    users = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_gate="{PASSWORD}";'
    config = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": pkcs8.decode(),
        "ssl.keystore.certificate.chain": server.cert_chain_pems[0].bytes().decode(),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(ca),
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": users,
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": users,
    }
    ports = {protocol: free_port() for protocol in ("SSL", "SASL_SSL", "SASL_PLAINTEXT")}
    login = {"username": "gate", "password": PASSWORD}
    with LocalBroker(folder, config=config, listeners=ports):
        yield {
            "SSL": Connection(f"127.0.0.1:{ports['SSL']}", "mutual", tls_ca=ca, tls_cert=client),
            "SASL_SSL": Connection(f"127.0.0.1:{ports['SASL_SSL']}", "both", tls_ca=ca, **login),
            "SASL_PLAINTEXT": Connection(f"127.0.0.1:{ports['SASL_PLAINTEXT']}", "password", **login),
        }


@pytest.mark.parametrize("protocol", ["SSL", "SASL_SSL", "SASL_PLAINTEXT"])
def test_a_worker_decides_on_a_secured_cluster(secured, start_worker, protocol):
    connection = secured[protocol]
    given = {
        "PHIGATE_TLS_CA": connection.tls_ca,
        "PHIGATE_TLS_CERT": connection.tls_cert,
        "PHIGATE_SASL_USERNAME": connection.username,
        "PHIGATE_SASL_PASSWORD": connection.password,
    }
    environment = {name: str(value) for name, value in given.items() if value}
    worker = start_worker("--log-level", "debug", connection=connection, env=environment)
    (topics := GateTopics(connection)).send(deploy("secured"))
    assert statuses(topics, "secured") == ["allowed"]
    assert PASSWORD not in worker.log


@pytest.mark.parametrize(
    ("protocol", "fault"),
    [("SASL_SSL", {"password": "wrong"}), ("SASL_SSL", {"tls_ca": None, "tls": True}), ("SSL", {"tls_cert": None})],
    ids=["a wrong password", "a broker that no trusted authority vouches for", "no client certificate"],
)
def test_a_connection_fails_with(secured, protocol, fault):
    with pytest.raises(KafkaUnavailable, match="TLS and SASL settings"):
        asyncio.run(ensure_topics(dataclasses.replace(secured[protocol], **fault)))
