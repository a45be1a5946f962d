import asyncio
import json

import aiohttp
import pytest

from nextread.config.http import Http
from nextread.config.settings import Settings
from nextread.engine.metrics.activity import Activity
from nextread.errors import Unavailable
from nextread.serving.parameters import MAX_BODY_BYTES, MAX_RECORDS
from nextread.serving.server import serve

READER = "a-token-that-only-reads"
EDITOR = "a-token-that-may-write"
BOTH = {"token": READER, "editor_token": EDITOR}
STORM = {"site": "daily", "article": "storm", "title": "Storm"}
TAKEDOWN = {"site": "daily", "article": "libel", "recommendable": False}


def post(body, headers=None, *, http=None, failure=None):
    """Return the answer's status and JSON, and the records that were stored, by key."""
    stored = {}

    async def append(role, values, *, keys):
        await asyncio.sleep(0.01)
        if failure:
            raise failure
        assert role == "articles"
        stored.update(zip(keys, map(json.loads, values), strict=True))

    async def run():
        settings = Settings(http=Http(port=0, **http or {}))
        server = await serve(settings, None, Activity(settings), append)
        sent = {"Content-Type": "application/json"} | {k: v.format(own=server.url) for k, v in (headers or {}).items()}
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        try:
            async with aiohttp.request("POST", f"{server.url}/v1/articles", data=data, headers=sent) as answer:
                return answer.status, await answer.json(), dict(stored)
        finally:
            await server.close()

    return asyncio.run(run())


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize(
    ("http", "headers", "status"),
    [
        ({}, {}, 200),
        ({}, {"Origin": "{own}"}, 200),
        ({}, {"Origin": "http://127.0.0.1:1"}, 403),
        ({}, {"Origin": "null"}, 403),
        ({}, {"Sec-Fetch-Site": "same-site"}, 403),
        ({}, {"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({}, {"X-Forwarded-For": "192.0.2.1"}, 401),
        ({}, {"Content-Type": "text/plain"}, 415),
        ({"token": READER}, {}, 401),
        ({"token": READER}, bearer(READER), 403),
        ({"editor_token": EDITOR}, {}, 401),
        (BOTH, bearer(READER), 403),
        (BOTH, bearer("wrong"), 401),
        (BOTH, bearer(EDITOR), 200),
        (BOTH, bearer(EDITOR) | {"X-Forwarded-For": "192.0.2.1"}, 200),
        (BOTH | {"origins": ("*",)}, bearer(EDITOR) | {"Origin": "https://daily.example"}, 403),
    ],
)
def test_who_may_write(http, headers, status):
    answered, _, stored = post(STORM, headers, http=http)
    assert (answered, bool(stored)) == (status, status == 200)


def test_the_editors_token_may_read_and_must_be_its_own(served):
    assert served(http=BOTH).get("/v1/status", bearer(EDITOR)).status == 200
    with pytest.raises(ValueError, match="same as `token`"):
        Http(token=READER, editor_token=READER)


@pytest.mark.parametrize(
    "body",
    [
        json.dumps([STORM, TAKEDOWN], indent=2),
        "\ufeff" + json.dumps([STORM, TAKEDOWN]),
        f"{json.dumps(STORM)}\r\n{json.dumps(TAKEDOWN)}\r\n",
    ],
)
def test_an_array_or_lines_are_stored_before_the_answer(body):
    assert post(body.encode()) == (200, {"stored": 2}, {b"daily/storm": STORM, b"daily/libel": TAKEDOWN})


def test_a_faulty_record_is_named_and_holds_back_no_takedown():
    status, answer, stored = post([{"title": "No id"}, TAKEDOWN, 7])
    assert (status, stored) == (400, {b"daily/libel": TAKEDOWN})
    assert "Record 1 is faulty: the record has no article" in answer["error"]
    assert "Record 3" in answer["error"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b'{"article": ', 400),
        (b'"\xff"', 400),
        (b"{}\n" * (MAX_RECORDS + 1), 413),
        (b" " * (MAX_BODY_BYTES + 1), 413),
    ],
    ids=["empty", "cut", "bytes", "records", "size"],
)
@pytest.mark.filterwarnings("ignore:Sending a large body")
def test_a_faulty_body_stores_nothing(body, status):
    assert post(body)[::2] == (status, {})


def test_records_that_are_not_durable_get_no_2xx():
    status, answer, _ = post(STORM, failure=Unavailable("The broker is away."))
    assert (status, answer["error"]) == (503, "The broker is away. Send the records again.")
