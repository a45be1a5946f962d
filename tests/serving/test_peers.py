"""Servers in one process, of which only some hold a reader. tests/streams/test_peers.py has real workers."""

import asyncio
import json
import socket
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from aiohttp import web

from nextread.config.http import Http
from nextread.events.views import CONSENTED
from nextread.serving.peers import client, forwarding
from nextread.serving.peers.group import own_address
from nextread.serving.peers.messages import MAX_AGE_S, PATH, Answer, Cipher, NotAuthentic, Question
from tests.support.waiting import wait_until

KEY = 1234567
LISTS = "/v1/recommendations"
CROWD = {"r1": ["storm", "flood"], "r2": ["storm", "flood"], "r3": ["storm", "derby"]}
HISTORIES = {"annabel": ["flood", "storm"], "bertram": ["derby", "storm"]}
WITH_HISTORY = {"annabel": ["derby"], "bertram": ["flood"]}
WITHOUT = ["flood", "derby"]


class Member:
    """What a worker tells its server."""

    def __init__(self, announced, name, readers, key=KEY):
        self.name, self.key, self.address, self.alarms = name, key, "", {}
        self.readers, self._announced = readers, announced

    def announce(self, address=None):
        self._announced[self.name] = SimpleNamespace(address=address or self.address, readers=set(self.readers))

    def peers(self):
        return dict(self._announced)

    def holders_of(self, reader):
        if not reader or reader in self.readers:
            return None
        return [peer.address for name, peer in self.peers().items() if reader in peer.readers and name != self.name]

    def set_alarm(self, name, sentence):
        self.alarms[name] = sentence


@pytest.fixture
def worker(served, monkeypatch):
    """Starts a server that holds the given readers. It probes once at its start, and then when told to."""
    monkeypatch.setattr(client, "PROBE_EVERY_S", 3600)
    monkeypatch.setattr(client, "PROBE_TIMEOUT_S", 60)
    monkeypatch.setattr(forwarding, "TIMEOUT_S", 60)
    announced = {}

    def start(*readers, key=KEY, consent=False, copies=2, **config):
        group = Member(announced, f"worker-{len(announced)}", readers, key)
        server = served(group=group, kafka={"reader_copies": copies} if copies else {}, **config)
        server.group = group
        server.read(CROWD | {reader: HISTORIES[reader] for reader in readers}, flags=CONSENTED * consent)
        group.announce()
        return server

    return start


@pytest.fixture
def stranger():
    """Starts a server that is no worker, on a worker's thread. It notes what it gets, and `answer`s."""
    started = []

    def start(beside, answer):
        bodies = []

        async def handle(request):
            bodies.append(await request.read())
            return await answer(bodies[-1])

        async def listen():
            runner = web.ServerRunner(web.Server(handle, handler_cancellation=True), shutdown_timeout=0.1)
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            return runner

        started.append((beside, runner := beside.wait(listen())))
        return f"http://127.0.0.1:{runner.addresses[0][1]}", bodies

    yield start
    for beside, runner in started:
        beside.wait(runner.cleanup())


@pytest.fixture
def refusing():
    """An address of our own at which nothing listens."""
    with closing(socket.socket()) as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


def forwarded(server):
    samples = server.samples()
    return tuple(samples["nextread_forwarded_lists_total", result] for result in ("answered", "unanswered"))


def probe(server):
    server.wait(server.server.forwarding._client.probe())
    return server.group.alarms["peer_unreachable"]


def ask(server, reader="annabel", headers=None, **query):
    return server.listed(headers, reader=reader, article="storm", **query)


def test_every_worker_gives_the_holders_list(worker):
    workers = [worker("annabel"), worker("bertram"), worker()]
    for reader, expected in WITH_HISTORY.items():
        query = {"reader": reader, "article": "storm", "explain": "true", "max_age": "2d", "exclude": "a,b"}
        holder = workers[list(HISTORIES).index(reader)]
        answers = [each.get(LISTS, **query).json | {"id": ""} for each in (holder, *workers)]
        assert [item["article"] for item in answers[0]["items"]] == expected
        assert answers == answers[:1] * 4
    assert list(map(forwarded, workers)) == [(1, 0), (1, 0), (2, 0)]


def test_a_batch_keeps_its_order_and_its_errors_over_several_holders(worker):
    asker, _ = worker("annabel"), worker("bertram")
    requests = [{"reader": "bertram"}, {"reader": "annabel"}, {"reader": "bertram", "model": "x"}, {"n": 0}, {}] * 40
    headers = {"Content-Type": "application/json"}
    made = asker.get(LISTS, headers, "POST", body=json.dumps(requests), article="storm").json["lists"]
    shown = [each.get("parameter") or [item["article"] for item in each["items"]] for each in made]
    assert shown == [["flood"], ["derby"], "model", "n", WITHOUT] * 40
    assert forwarded(asker) == (40, 0)


def test_a_request_without_the_token_gets_no_history_and_asks_nobody(worker):
    token = "sixteen-letters-or-more"
    asker, _ = worker(http={"token": token}), worker("annabel", http={"token": "another-workers-token"})
    assert ask(asker) == WITHOUT
    assert forwarded(asker) == (0, 0)
    assert ask(asker, headers={"Authorization": f"Bearer {token}"}) == ["derby"]


def test_where_consent_is_required_a_browser_gets_the_holders_variant_and_still_no_history(worker):
    experiment = {"name": "trial", "variants": {"one": {}, "two": {}}}
    config = {"sites": {"default": {"require_consent": True, "experiment": experiment}}, "consent": True}
    asker, holder = worker(**config), worker("annabel", **config)
    browser = {"Origin": "https://daily.example"}
    ours, theirs = (each.get(LISTS, browser, reader="annabel", article="storm").json for each in (asker, holder))
    assert ours["variant"] == theirs["variant"] != "default"
    assert {item["article"] for item in ours["items"]} == set(WITHOUT)


@pytest.mark.parametrize("trouble", ["away", "restoring", "dropped the reader", "another deployment"])
def test_the_second_holder_stands_in_and_with_none_the_history_is_left_out_and_counted(worker, refusing, trouble):
    asker, first = worker(), worker("annabel", key=KEY + (trouble == "another deployment"))
    first.activity.ready = trouble != "restoring"
    first.group.announce(refusing if trouble == "away" else None)
    if trouble == "dropped the reader":
        first.group.readers = ()
    assert ask(asker) == WITHOUT
    assert forwarded(asker) == (0, 1)
    worker("annabel")
    assert [ask(asker) for _ in range(8)] == [["derby"]] * 8
    assert forwarded(asker) == (8, 1)


def test_a_frozen_holder_is_given_up_and_not_asked_again_until_it_answers_a_probe(worker, stranger, monkeypatch):
    asker, holder = worker(), worker("annabel")
    address, bodies = stranger(asker, lambda _: asyncio.Event().wait())
    holder.group.announce(address)
    with monkeypatch.context() as patch:
        patch.setattr(forwarding, "TIMEOUT_S", 0.05)
        patch.setattr(client, "PROBE_TIMEOUT_S", 0.05)
        assert ask(asker) == WITHOUT
        assert probe(asker) is None
    bodies.clear()
    assert ask(asker) == WITHOUT  # with a minute's patience
    assert [body for body in bodies if Cipher(KEY, holder.group.name).open_question(body).queries] == []
    holder.group.announce()
    assert ask(asker) == ["derby"]


def test_both_sides_ring_while_a_worker_cannot_be_reached(worker, refusing):
    one, hidden = worker(), worker("annabel")
    hidden.group.address = refusing
    hidden.group.announce()
    assert (probe(one), probe(hidden)) == (None, None)  # it may only have died
    one.server.forwarding._client._alarm_after_s = 0
    assert probe(one).startswith(f"This worker cannot reach the one at {refusing}: connection refused.")
    assert probe(hidden).startswith(f"The worker at {one.server.url} cannot reach this one at {refusing}")
    hidden.group.address = hidden.server.url
    hidden.group.announce()
    assert (probe(one), probe(hidden)) == (None, None)


def test_two_machines_that_both_announce_the_same_loopback_address_ring(worker):
    one, other = worker(), worker("annabel")
    other.group.announce(one.server.url)
    one.server.forwarding._client._alarm_after_s = 0
    assert ask(one) == WITHOUT
    assert "is not that worker" in probe(one)
    assert "`http.host`" in probe(one)


def test_probes_go_on_by_themselves(worker, monkeypatch):
    monkeypatch.setattr(client, "PROBE_EVERY_S", 0.01)
    one = worker()
    one.group.alarms.clear()
    wait_until(lambda: one.group.alarms)


def test_whoever_sits_between_two_workers_reads_nothing_and_cannot_replay_an_answer(worker, stranger):
    asker, holder = worker(), worker("annabel", "bertram")
    answers = []

    async def relay_once(body):
        if not answers:
            answers.append((await asyncio.to_thread(holder.get, PATH, None, "POST", body=body)).body)
        return web.Response(body=answers[0])

    address, questions = stranger(asker, relay_once)
    holder.group.announce(address)
    assert ask(asker) == ["derby"]
    assert ask(asker, "bertram", seen="x,y") == WITHOUT
    assert len(questions[0]) == len(questions[1]) == len(answers[0])
    assert not [word for word in (b"annabel", b"bertram", b"storm", b"derby") if word in b"".join(questions + answers)]


def test_a_redirect_is_not_followed(worker, stranger):
    asker, holder = worker(), worker("annabel")

    async def redirect(_):
        return web.Response(status=307, headers={"Location": holder.server.url + PATH})

    holder.group.announce(stranger(asker, redirect)[0])
    assert ask(asker) == WITHOUT


def test_only_a_fresh_question_from_this_deployment_to_this_worker_is_answered(worker):
    holder = worker("annabel", http={"hosts": ["recs.daily.example"]})
    cipher = Cipher(KEY, holder.group.name)
    question = Question("", [{"reader": "annabel"}, {"reader": "annabel", "of_a_later_version": 1}], history=True)
    sealed = cipher.seal_question(question)
    answered = holder.get(PATH, {"Host": "worker-7"}, "POST", body=sealed).body
    assert [each is not None for each in cipher.open_answer(answered, sealed).lists] == [True, False]
    refused = [
        b"",
        b"short",
        json.dumps({"sender": "", "queries": question.queries, "history": True}),
        sealed[:-1] + bytes([sealed[-1] ^ 1]),
        Cipher(KEY + 1, holder.group.name).seal_question(question),
        Cipher(KEY, "its forerunner").seal_question(question),
        *(cipher.seal_question(Question("", at_s=time.time() + sign * 3 * MAX_AGE_S)) for sign in (-1, 1)),
        cipher.seal_answer(Answer(), sealed),
    ]
    assert {holder.get(PATH, None, "POST", body=body).status for body in refused} == {403}
    with pytest.raises(NotAuthentic):
        cipher.open_answer(sealed, sealed)


@pytest.mark.parametrize(
    ("listening", "advertise", "expected"),
    [
        ("127.0.0.1", None, "http://127.0.0.1:6066"),
        ("::1", None, "http://[::1]:6066"),
        ("0.0.0.0", None, "http://127.0.0.1:6066"),  # the address of the machine's name
        ("0.0.0.0", "10.1.2.3", "http://10.1.2.3:6066"),
        ("0.0.0.0", "worker-1:7000", "http://worker-1:7000"),
        ("::", "fd00::7", "http://[fd00::7]:6066"),
        ("::", "[fd00::7]:7000", "http://[fd00::7]:7000"),
    ],
)
def test_the_address_that_a_worker_announces(listening, advertise, expected, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "localhost")
    assert asyncio.run(own_address(Http(advertise=advertise), listening, 6066)) == expected


@pytest.mark.parametrize("advertise", ["", "http://worker-1", "worker-1/path", "ann@worker-1", "worker-1:0", "a:99999"])
def test_an_advertised_address_is_only_a_host_and_a_port(advertise):
    with pytest.raises(ValueError, match="`advertise`"):
        Http(advertise=advertise)


def test_a_worker_without_the_setting_asks_while_the_leaders_plan_keeps_readers_from_it(worker):
    worker("annabel")
    asker = worker(copies=None)
    asker.call(asker.engine.partitions.divide, 1)
    asker.call(asker.engine.partitions.absent.add, 0)
    assert ask(asker) == WITH_HISTORY["annabel"]
    assert forwarded(asker) == (1, 0)
