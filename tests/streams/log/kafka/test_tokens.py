import base64
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from nextread.config.kafka import Kafka, Sasl
from nextread.errors import UserError
from nextread.streams.log.kafka import tokens
from nextread.streams.log.kafka.sign_in import sign_in
from tests.support.secured import PASSWORD, TokenServer


@pytest.fixture
def server():
    with TokenServer() as started:
        yield started


def test_a_token_is_renewed_at_half_its_life_and_used_to_its_end_if_the_server_is_away(server, monkeypatch):
    source = tokens.Tokens(Sasl("OAUTHBEARER", "ann", PASSWORD, server.url, scope="kafka"))
    start_s = time.time()

    def token_at(share_of_life):
        with monkeypatch.context() as patch:
            patch.setattr(tokens.time, "time", lambda: start_s + share_of_life * server.lifetime_s)
            return source.fresh()

    first = token_at(0)
    assert token_at(0.49) == first
    second = token_at(0.51)
    assert second.expires_s > first.expires_s
    assert server.forms == [{"grant_type": ["client_credentials"], "scope": ["kafka"]}] * 2
    server.password = "changed"
    assert token_at(1.5) == second
    with pytest.raises(UserError, match=r"401.*Check `kafka\.sasl\.username`") as refusal:
        token_at(1.52)
    assert PASSWORD not in str(refusal.value)


def test_msk_signs_a_token_for_the_region_and_signs_in_over_tls(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-a-secret")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    settings = sign_in(Kafka(sasl=Sasl("AWS_MSK_IAM", region="eu-west-1")))

    token = settings.kafka_python["sasl_oauth_token_provider"].token()

    url = urlsplit(base64.urlsafe_b64decode(token + "==").decode())
    assert url.hostname == "kafka.eu-west-1.amazonaws.com"
    assert parse_qs(url.query)["Action"] == ["kafka-cluster:Connect"]
    assert settings.librdkafka["oauth_cb"]("")[0] == token
    assert settings.librdkafka["security.protocol"] == settings.aiokafka["security_protocol"] == "SASL_SSL"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"mechanism": "PLAIN", "username": "ann"}, "PLAIN needs `password`"),
        ({"mechanism": "OAUTHBEARER", "username": "ann", "password": "x"}, "needs `token_url`"),
        ({"mechanism": "OAUTHBEARER", "username": "ann", "password": "x", "token_url": "file:///x"}, "http or https"),
        ({"mechanism": "AWS_MSK_IAM", "region": "eu-west-1", "password": "x"}, "takes no `password`"),
    ],
)
def test_settings_that_do_not_fit_the_mechanism_are_named(fields, message):
    with pytest.raises(ValueError, match=message):
        Sasl(**fields)
