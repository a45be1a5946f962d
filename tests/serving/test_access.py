import logging
import socket

import msgspec
import pytest
from aiohttp.test_utils import make_mocked_request

from nextread.config.http import Http
from nextread.serving.access import PROXY_HEADERS, Access
from nextread.serving.replies import Refusal

TOKEN = "correct-horse-battery"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
PRIVATE = ("/", "/v1/status", "/v1/successors")
PUBLIC = ("/v1/recommendations", "/metrics", "/healthz", "/readyz", "/openapi.json")


def with_a_reader(server):
    server.read({"ann": ["secret", "storm"], "bob": ["storm", "secret"], "cy": ["derby"]})
    return server


@pytest.fixture(scope="module")
def plain(served_for_module):
    return with_a_reader(served_for_module(http={"hosts": ["Recs.Daily.example"]}))


@pytest.fixture(scope="module")
def locked(served_for_module):
    return with_a_reader(served_for_module(http={"token": TOKEN, "origins": ["https://Daily.example/"]}))


def assert_trusted(server, headers, trusted):
    assert {server.get(path, headers).status for path in PRIVATE} == {200 if trusted else 401}
    assert {server.get(path, headers).status for path in PUBLIC} == {200}
    as_ann, as_stranger = (server.get(PUBLIC[0], headers, reader=reader, explain=1).json for reader in ("ann", "zed"))
    assert (as_ann["items"] != as_stranger["items"]) == trusted


def exchange(server, request):
    with socket.create_connection(("127.0.0.1", server.server.port), timeout=60) as connection:
        connection.sendall(request)
        return int(connection.makefile("rb").readline().split()[1])


@pytest.mark.parametrize("host", ["127.0.0.1:6066", "localhost", "LOCALHOST.:80", "[::1]:6066", "worker.localhost"])
def test_loopback_needs_no_token(plain, host):
    assert_trusted(plain, {"Host": host}, True)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "recs.daily.example:443"},
        {"Host": "192.0.2.7"},
        {"Origin": "https://daily.example"},
        BEARER | {"Via": "1.1 proxy"},
        *({name: "anything"} for name in PROXY_HEADERS),
    ],
    ids=str,
)
def test_a_request_that_only_passes_through_loopback_is_not_trusted(plain, headers):
    assert_trusted(plain, headers, False)


def test_a_proxy_that_adds_no_header_is_known_by_http_1_0(plain):
    assert exchange(plain, b"GET /v1/status HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n") == 401


@pytest.mark.parametrize("host", ["rebound.example", "localhost.rebound.example", "127.0.0.1.rebound.example:6066"])
def test_a_foreign_host_gets_nothing_on_loopback(plain, locked, host):
    for server in plain, locked:
        assert {server.get(path, {"Host": host} | BEARER).status for path in (*PRIVATE, *PUBLIC)} == {403}


@pytest.mark.parametrize(
    ("headers", "trusted"),
    [({}, False), ({"Authorization": f"Basic {TOKEN}"}, False), (BEARER, True), (BEARER | {"Via": "1.1 proxy"}, True)],
)
def test_once_a_token_is_set_nothing_else_earns_trust(locked, headers, trusted):
    assert_trusted(locked, headers, trusted)


@pytest.mark.parametrize("token", ["", TOKEN[:-1], TOKEN + "x", TOKEN.upper(), "é" * 20])
def test_a_wrong_token_is_refused_and_not_passed_over(locked, token):
    answer = locked.get(PUBLIC[0], {"Authorization": f"Bearer {token}"})
    assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize("addresses", [["0.0.0.0"], ["::"], ["127.0.0.1", "192.0.2.7"]])
def test_off_loopback_only_the_token_earns_trust(addresses):
    def trusts(http, **headers):
        return Access(http, addresses).trusts(make_mocked_request("GET", "/", headers))

    assert not trusts(Http(), Host="localhost")
    assert not trusts(Http(), Host="worker-1", Authorization="Bearer ")
    assert not trusts(Http(token=TOKEN), Host="localhost")
    assert trusts(Http(token=TOKEN), Host="worker-1", **BEARER)
    with pytest.raises(Refusal, match="Host"):
        trusts(Http(token=TOKEN, hosts=("worker-1",)), Host="rebound.example", **BEARER)


def test_no_log_or_answer_holds_the_token_or_a_reader(locked, caplog):
    caplog.set_level(logging.DEBUG)
    shown = [locked.get(path, BEARER).text for path in (*PRIVATE, *PUBLIC)]
    locked.listed(BEARER, reader="reader-4711")
    assert (
        exchange(locked, f"GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\0\r\n\r\n".encode())
        == 400
    )
    assert exchange(locked, b"GET /v1/recommendations?reader=reader-4711 x HTTP/1.1\r\n\r\n") == 400
    for text in caplog.text, repr(locked.settings), *shown:
        assert TOKEN not in text
        assert "reader-4711" not in text


def test_cors_is_off_until_origins_are_listed_and_then_covers_only_lists(plain, locked):
    def allowed(server, origin, path=PUBLIC[0], **query):
        return server.get(path, {"Origin": origin}, **query).headers["Access-Control-Allow-Origin"]

    assert allowed(plain, "https://daily.example") is None
    assert allowed(locked, "https://daily.example") == "https://daily.example"
    assert allowed(locked, "https://daily.example", n=0) == "https://daily.example"  # so that a page can read the 400
    for origin in "http://daily.example", "https://daily.example.rebound.example", "null":
        assert allowed(locked, origin) is None
    assert {allowed(locked, "https://daily.example", path) for path in (*PRIVATE, *PUBLIC[1:])} == {None}


def test_any_origin_may_be_allowed_and_still_sees_no_history(served):
    server, origin = with_a_reader(served(http={"origins": ["*"]})), {"Origin": "https://any.example"}
    assert server.get(PUBLIC[0], origin).headers["Access-Control-Allow-Origin"] == "*"
    assert_trusted(server, origin, False)


@pytest.mark.parametrize(
    "table",
    [{"token": "hunter2"}, {"token": "hunter2 " * 4}, {"origins": ["daily.example"]}, {"origins": ["https://a/b"]}],
)
def test_a_weak_token_and_a_malformed_origin_are_refused(table):
    with pytest.raises(msgspec.ValidationError, match=next(iter(table))) as error:
        msgspec.convert(table, Http)
    assert "hunter2" not in str(error.value)
