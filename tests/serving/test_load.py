"""More requests and connections than a worker has room for."""

import asyncio
import resource
import socket
import time
from contextlib import ExitStack

import pytest

from nextread.config.http import Http
from nextread.serving import admission
from nextread.serving.admission import Admission
from nextread.serving.connections import connection_cap
from nextread.serving.replies import Refusal


@pytest.fixture
def spend(monkeypatch):
    """Stops the clock. It moves only by `spend(seconds)`."""
    now = [0.0]
    monkeypatch.setattr(admission, "perf_counter", lambda: now[0])

    def spend(seconds):
        now[0] += seconds
        return now[0]

    return spend


def test_a_flood_is_cut_into_slices_and_what_waits_too_long_is_refused(spend):
    turns = []

    async def stream():
        while True:
            turns.append(spend(0))
            await asyncio.sleep(0)

    async def flood():
        gate, running = Admission(), asyncio.create_task(stream())
        lists = [gate.run(lambda: spend(0.01)) for _ in range(256)]
        answers = await asyncio.gather(*lists, gate.run(lambda: spend(0), urgent=True), return_exceptions=True)
        running.cancel()
        return answers

    *answers, scrape = asyncio.run(flood())
    served = [answer for answer in answers if not isinstance(answer, Refusal)]
    assert served == sorted(served) == answers[: len(served)]
    assert served[-1] == pytest.approx(admission.MAX_WAIT_S, abs=0.025)
    assert {refusal.status for refusal in answers[len(served) :]} == {503}
    assert scrape == served[0]
    assert all(turns.count(ended) >= admission.PAUSE_TURNS for ended in served[:-1])


def test_nothing_is_refused_while_there_is_room_even_after_a_stall(spend):
    async def traffic():
        gate = Admission()
        for _ in range(20):
            await asyncio.gather(*(gate.run(lambda: spend(0.0001)) for _ in range(1_000)))
        await gate.run(lambda: spend(admission.SLICE_S))
        asyncio.get_running_loop().call_soon(spend, 5)
        return await gate.run(lambda: "answered")

    assert asyncio.run(traffic()) == "answered"


def test_a_waiting_request_that_fails_or_leaves_costs_only_itself(spend):
    async def traffic():
        gate = Admission()
        await gate.run(lambda: spend(1))
        tasks = [asyncio.create_task(gate.run(work)) for work in (lambda: 1 / 0, lambda: "gone", lambda: "answered")]
        await asyncio.sleep(0)
        tasks[1].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    assert list(map(type, asyncio.run(traffic()))) == [ZeroDivisionError, asyncio.CancelledError, str]


def connect(stack, server):
    return stack.enter_context(socket.create_connection(("127.0.0.1", server.server.port), timeout=30))


def ask(connection, path):
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


def test_a_probe_and_a_scrape_pass_a_flood_whose_rest_gets_503(served):
    server = served()
    make = server.server.routes["/v1/recommendations"]
    server.listed()
    server.server.routes["/v1/recommendations"] = lambda *request: time.sleep(0.05) or make(*request)
    with ExitStack() as stack:
        flood = [connect(stack, server) for _ in range(60)]
        for connection in flood:
            ask(connection, "/v1/recommendations")
        assert [server.get(path).status for path in ("/healthz", "/readyz", "/metrics")] == [200, 200, 200]
        assert {connection.recv(12)[-3:] for connection in flood} == {b"200", b"503"}


def test_at_the_cap_the_longest_idle_connection_makes_room(served):
    server = served(http={"max_connections": 4})
    with ExitStack() as stack:
        busy = connect(stack, server)
        idle = []
        for _ in range(20):
            idle.append(connect(stack, server))
            ask(busy, "/healthz")
            assert busy.recv(4096).endswith(b"alive\n")
        assert server.get("/healthz").status == 200
        assert all(map(is_closed, idle[:17]))


@pytest.mark.parametrize("sent", [b"", b"GET /healthz HTTP/1.1\r\nHo"])
def test_a_connection_that_brings_no_request_is_closed(served, sent):
    with ExitStack() as stack:
        connection = connect(stack, served(http={"idle_timeout": "1s"}))
        connection.sendall(sent)
        assert is_closed(connection)


@pytest.mark.parametrize(("files", "cap"), [(256, 64), (1024, 768), (2**20, 10_000), (resource.RLIM_INFINITY, 10_000)])
def test_the_cap_leaves_files_for_the_rest_of_the_worker(monkeypatch, files, cap):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (files, files))
    assert connection_cap(Http()) == cap
