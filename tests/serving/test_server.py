import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from nextread.config.http import Http
from nextread.config.settings import Settings
from nextread.errors import UserError
from nextread.serving.lists import PARAMETERS
from nextread.serving.server import serve

DOCS = Path(__file__).parents[2] / "docs"
PUBLISHED = json.loads((DOCS / "openapi.json").read_text())


def test_a_restoring_worker_is_alive_but_not_ready_and_leaves_its_engine_alone(served):
    server = served()
    engine, server.engine, server.activity.ready = server.engine, None, False
    paths = "/healthz", "/metrics", "/", "/readyz", "/v1/recommendations", "/v1/status", "/v1/successors"
    assert [server.get(path).status for path in paths] == [200, 200, 200, 503, 503, 503, 503]
    server.engine, server.activity.ready = engine, True
    server.activity.alarms["broker_away"] = "The broker does not answer."
    assert {server.get(path).status for path in paths} == {200}


def test_the_server_serves_only_its_routes_and_methods(served):
    server = served()
    assert [server.get("/v1/recommendations", method=method).status for method in ("HEAD", "PUT")] == [200, 405]
    assert {server.get(path).status for path in ("/v2", "/static/", "/static/../server.py")} == {404}


def test_a_fault_costs_one_request_and_shows_no_traceback(served, caplog):
    server = served()
    engine, server.engine = server.engine, None
    answer = server.get("/v1/recommendations")
    assert (answer.status, list(answer.json)) == (500, ["error"])
    assert "AttributeError" in caplog.text
    server.engine = engine
    assert server.listed() == []


def test_a_port_that_is_taken_gets_one_message(served):
    first = served()
    with pytest.raises(UserError, match=rf"127\.0\.0\.1:{first.server.port}.*in use.*--port"):
        first.wait(serve(Settings(http=Http(port=first.server.port)), lambda: first.engine, first.activity, None))


def test_the_published_openapi_file_is_valid_and_is_the_servers_own(served):
    server = served()
    validate(PUBLISHED)
    assert server.get("/openapi.json").json == PUBLISHED, "python -m nextread.serving.openapi > docs/openapi.json"
    paths = {
        *server.server.routes,
        *server.server.long_routes,
        *server.server.writes,
        *server.server.queries,
        "/v1/events",
    }
    assert set(PUBLISHED["paths"]) == {path for path in paths if not path.startswith("/static/")}


def test_real_answers_fit_the_openapi_file(served):
    server = served(site={"experiment": {"name": "trial", "variants": {"old": {"control": True}, "new": {}}}})
    server.publish("flood", title="Flood", url="https://daily.example/flood", tags=("rain",), published=1)
    server.read({f"reader-{number}": ["storm", "flood", "derby"] for number in range(200)})
    server.activity.reject("bad_json", "not JSON", "impressions/0@7")
    requests = [("/v1/recommendations", {"reader": f"r{number}", "explain": "true"}) for number in range(8)]
    requests += [("/v1/recommendations", {"n": 0}), ("/v1/successors", {"article": "storm"})]
    requests += [("/v1/status", {}), ("/v1/status", {"site": "unknown"})]
    requests += [("/v1/desk", {}), ("/v1/stories", {"q": "flood"}), ("/v1/story", {"article": "flood"})]
    for path, query in requests:
        answer = server.get(path, **query)
        content = PUBLISHED["paths"][path]["get"]["responses"][str(answer.status)]["content"]
        schema = content[answer.headers["Content-Type"]]["schema"]
        Draft202012Validator(schema | {"components": PUBLISHED["components"]}).validate(answer.json)


def test_the_manual_names_every_path_and_parameter():
    manual = (DOCS / "http.md").read_text()
    assert [name for name in (*PUBLISHED["paths"], *PARAMETERS) if f"`{name}`" not in manual] == []
