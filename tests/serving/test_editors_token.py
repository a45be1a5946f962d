"""The editors' token opens the figures and the desk, and nothing that tells what one reader has read."""

import pytest

from nextread.serving.openapi import openapi

READER = {"Authorization": "Bearer a-token-that-only-reads"}
EDITOR = {"Authorization": "Bearer a-token-that-may-write"}
TOKENS = {"token": "a-token-that-only-reads", "editor_token": "a-token-that-may-write"}
PARAMETERS = {
    path: [parameter["name"] for parameter in methods.get("get", {}).get("parameters", ())]
    for path, methods in openapi()["paths"].items()
}


@pytest.fixture(scope="module")
def server(served_for_module):
    server = served_for_module(http=TOKENS)
    server.read({"ann": ["clinic", "storm"], "bob": ["storm", "flood"]})
    return server


@pytest.mark.parametrize("path", [path for path, names in PARAMETERS.items() if "reader" in names])
def test_no_path_tells_an_editor_a_known_reader_from_a_stranger(server, path):
    def answer(token, reader):
        query = {"reader": reader, "article": "storm", "candidate": "clinic"}
        got = server.get(path, token, **{name: query[name] for name in query if name in PARAMETERS[path]})
        assert got.status == 200, got.text
        return got.json | {"id": None}

    assert answer(EDITOR, "ann") == answer(EDITOR, "stranger")
    uses_history = path == "/v1/recommendations"
    assert (answer(READER, "ann") != answer(READER, "stranger")) == uses_history


def test_an_editor_sees_that_an_event_was_faulty_but_not_what_it_held(server):
    server.activity.reject("bad_url", "the URL '/clinic?user=ann' has no host", "impressions/0@7")
    assert "user=ann" in server.get("/v1/status", READER).text
    answer = server.get("/v1/status", EDITOR)
    assert "user=ann" not in answer.text
    assert [reject["reason"] for reject in answer.json["worker"]["recent_rejects"]] == ["bad_url"]
