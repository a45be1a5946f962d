import socket

import pytest

from nextread.config.kafka import Kafka
from nextread.errors import UserError
from nextread.streams.log.kafka import brokers
from nextread.streams.log.kafka.sign_in import sign_in
from tests.support.broker import free_port
from tests.support.logs import reach


def test_a_closed_port_is_named():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(UserError, match=f"{address}: connection refused. Is Kafka running"):
        reach(Kafka(broker=address))


def test_a_port_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setattr(brokers, "CONNECT_TIMEOUT_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(UserError, match="no answer came"):
        reach(Kafka(broker=f"127.0.0.1:{silent.getsockname()[1]}"))


def test_one_live_broker_of_several_is_enough(broker):
    reach(Kafka(broker=f"127.0.0.1:{free_port()}, {broker.address}"))


def test_tls_on_a_plain_port_is_explained(broker):
    with pytest.raises(UserError, match="may not speak TLS"):
        reach(Kafka(broker=broker.address, tls=True))


@pytest.mark.parametrize("key", ["ca_file", "cert_file"])
@pytest.mark.parametrize("content", [None, "no certificate"])
def test_a_wrong_certificate_file_is_named(tmp_path, key, content):
    path = tmp_path / "wrong.pem"
    if content:
        path.write_text(content)
    with pytest.raises(UserError, match=rf"`kafka\.{key}` .*wrong\.pem"):
        sign_in(Kafka(**{key: str(path)}))
