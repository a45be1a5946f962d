"""The OpenAPI file, made from the declarations that the server runs on.

`python -m nextread.serving.openapi > docs/openapi.json` publishes it.
"""

import json
from functools import cache
from typing import Any

import msgspec

from nextread.engine.rules.rule import Rule
from nextread.engine.why import Why
from nextread.serving import desk, figures, lists, rules, status
from nextread.serving.collector import Event
from nextread.serving.many_lists import ListsMade
from nextread.serving.parameters import Parameter
from nextread.serving.replies import JSON, Problem, Stored

REFUSALS = {
    "400": "A parameter is wrong.",
    "401": "The bearer token is wrong, or is needed.",
    "403": "The worker listens on loopback and does not know the Host.",
    "503": "The worker is restoring its state, or is too busy.",
}
WRITE_REFUSALS = {
    "400": "The body is not JSON, or a record is faulty. The sound records are stored.",
    "401": "The editor's token is wrong, or is needed.",
    "403": "The token may only read, or the request comes from another origin or for an unknown Host.",
    "413": "The body is too large, or has too many records.",
    "415": "The Content-Type is not JSON.",
    "503": "The records are not known to be stored. Send them again.",
}
EVENT_REFUSALS = {
    "400": "The body is not JSON, or an event is faulty. The sound events are stored.",
    "401": "The bearer token is wrong.",
    "403": "The page's origin is not among its site's `hosts`, or the Host is unknown.",
    "404": "`http.collect` is off.",
    "413": "The body is too large, or has too many events.",
    "429": "This client has sent too many events.",
    "503": "The events are not known to be stored, as when the disk is full. Send them again.",
}
PAGE_ANSWERS = {"200": "The page.", "401": "It asks for the token."}
BEARER: list[dict[str, list[str]]] = [{"token": []}, {}]  # on loopback with no token set, none is needed


def _json_path(name: str, summary: str, parameters: dict[str, Parameter], schema: Any, problem: Any) -> dict[str, Any]:
    declared = [
        {"name": name, "in": "query", "description": description, "schema": schema}
        | ({"explode": False} if schema["type"] == "array" else {})
        for name, (description, schema, _) in parameters.items()
    ]
    responses = {"200": {"description": summary, "content": {JSON: {"schema": schema}}}}
    responses |= {code: {"description": why, "content": {JSON: {"schema": problem}}} for code, why in REFUSALS.items()}
    operation = {"operationId": name, "summary": summary, "parameters": declared}
    return {"get": operation | {"security": BEARER, "responses": responses}}


def _write_path(
    name: str, summary: str, record: Any, refusals: dict[str, str], stored: Any, problem: Any
) -> dict[str, Any]:
    body = {"required": True, "content": {JSON: {"schema": {"oneOf": [record, {"type": "array", "items": record}]}}}}
    responses = {"200": {"description": "The records are durable.", "content": {JSON: {"schema": stored}}}}
    for code, why in refusals.items():
        responses[code] = {"description": why, "content": {JSON: {"schema": problem}}}
    operation = {"operationId": name, "summary": summary, "requestBody": body}
    return {"post": operation | {"security": BEARER, "responses": responses}}


def _plain_path(name: str, summary: str, media_type: str, meanings: dict[str, str]) -> dict[str, Any]:
    responses = {code: {"description": meaning, "content": {media_type: {}}} for code, meaning in meanings.items()}
    return {"get": {"operationId": name, "summary": summary, "responses": responses}}


def _post(name: str, summary: str, body: Any, answer: Any, problem: Any, code: str = "200") -> dict[str, Any]:
    operation = _json_path(name, summary, {}, answer, problem)["get"]
    operation["responses"][code] = operation["responses"].pop("200")
    return {"post": operation | {"requestBody": {"required": True, "content": {JSON: {"schema": body}}}}}


def _rule_paths(request: Any, problem: Any, rule: Any, listed: Any, preview: Any, why: Any) -> dict[str, Any]:
    new = {"type": "object", "required": ["action"], "description": "A `Rule` without `id`, `made` and `ended`."}
    trial = {"type": "object", "required": ["rule"], "properties": {"rule": new, "request": request}}
    add = _post("addRule", "The rule, which now holds.", new, rule, problem, "201")
    end = _json_path("endRule", "The rule, which has now ended.", rules.END_PARAMETERS, rule, problem)["get"]
    end["parameters"].append({"name": "id", "in": "path", "required": True, "schema": {"type": "string"}})
    for operation in add["post"], end:
        operation["responses"]["202"] = {"description": "It is stored, but this worker has not applied it yet."}
    return {
        rules.PATH: _json_path("rules", "Editors' rules.", rules.PARAMETERS, listed, problem) | add,
        rules.ONE: {"delete": end},
        rules.PREVIEW: _post("previewRule", "A list without a rule and with it.", trial, preview, problem),
        "/v1/why": _json_path("why", "What became of an article in a list.", rules.WHY_PARAMETERS, why, problem),
    }


def _desk_paths(problem: Any, outline: Any, found: Any, story: Any) -> dict[str, Any]:
    return {
        "/desk": _plain_path("desk", "The editors' desk.", "text/html", PAGE_ANSWERS),
        "/v1/desk": _json_path("outline", "What the desk offers.", desk.OUTLINE_PARAMETERS, outline, problem),
        "/v1/stories": _json_path("stories", "Stories by headline or link.", desk.SEARCH_PARAMETERS, found, problem),
        "/v1/story": _json_path("story", "One story, and where it is listed.", desk.STORY_PARAMETERS, story, problem),
    }


@cache
def openapi() -> dict[str, Any]:
    (listing, report, successors, earned, event, stored, problem), components = msgspec.json.schema_components(
        [lists.Recommendations, status.Report, status.Successors, figures.FiguresReport, Event, Stored, Problem],
        ref_template="#/components/schemas/{name}",
    )
    (many, *of_rules), more = msgspec.json.schema_components(
        [ListsMade, Rule, rules.RuleList, rules.Preview, Why], ref_template="#/components/schemas/{name}"
    )
    components |= more
    of_desk, more = msgspec.json.schema_components(
        [desk.Outline, desk.Found, desk.StoryReport], ref_template="#/components/schemas/{name}"
    )
    components |= more
    request = {"type": "object", "properties": {name: each.schema for name, each in lists.PARAMETERS.items()}}
    article = {"type": "object", "required": ["article"], "description": "A record of the `articles` topic."}
    text = "text/plain"
    as_csv = _json_path("figuresCsv", "Each hour's or day's figures.", figures.PARAMETERS, {}, problem)
    as_csv["get"]["responses"]["200"]["content"] = {"text/csv": {}}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "nextread",
            "version": "1",
            "description": "Any worker answers for any reader. A GET teaches nothing. Times are epoch ms.",
        },
        "paths": {
            "/v1/recommendations": _json_path("recommend", "A list.", lists.PARAMETERS, listing, problem)
            | _post("recommendMany", "Many lists.", {"type": "array", "items": request}, many, problem),
            **_rule_paths(request, problem, *of_rules),
            "/v1/status": _json_path("status", "The status page's figures.", status.STATUS_PARAMETERS, report, problem),
            "/v1/successors": _json_path(
                "successors", "Where readers go next.", status.SUCCESSOR_PARAMETERS, successors, problem
            ),
            "/v1/figures": _json_path("figures", "Blocks seen, clicks and goals.", figures.PARAMETERS, earned, problem),
            "/v1/figures.csv": as_csv,
            "/v1/articles": _write_path(
                "updateArticles", "Changes to the catalogue.", article, WRITE_REFUSALS, stored, problem
            ),
            "/v1/events": _write_path("collect", "What readers did.", event, EVENT_REFUSALS, stored, problem),
            "/widget.js": _plain_path("widget", "The widget.", "text/javascript", {"200": "The script."}),
            "/metrics": _plain_path("metrics", "Prometheus.", text, {"200": "This worker's metrics."}),
            "/healthz": _plain_path("health", "Liveness.", text, {"200": "The worker is alive."}),
            "/readyz": _plain_path("readiness", "Readiness.", text, {"200": "Restored.", "503": "Restoring."}),
            "/openapi.json": _plain_path("openapi", "This file.", JSON, {"200": "This file."}),
            "/": _plain_path("page", "The status page.", "text/html", PAGE_ANSWERS),
            **_desk_paths(problem, *of_desk),
        },
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


if __name__ == "__main__":
    print(json.dumps(openapi(), indent=1))
