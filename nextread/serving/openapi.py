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
_SCHEMAS = (
    *(lists.Recommendations, ListsMade, Event, Stored, Problem),
    *(Rule, rules.RuleList, rules.Preview, Why),
    *(status.Report, status.Successors, figures.FiguresReport),
    *(desk.Outline, desk.Found, desk.StoryReport),
)
_REFERENCE = "#/components/schemas/{name}"

Json = dict[str, Any]


def _reference(struct: type[msgspec.Struct]) -> Json:
    return {"$ref": _REFERENCE.format(name=struct.__name__)}


def _content(schema: Json) -> Json:
    return {"content": {JSON: {"schema": schema}}}


def _operation(name: str, summary: str, answers: Json, refusals: dict[str, str]) -> Json:
    problems = {code: {"description": why, **_content(_reference(Problem))} for code, why in refusals.items()}
    return {"operationId": name, "summary": summary, "security": BEARER, "responses": answers | problems}


def _asking(
    name: str, summary: str, parameters: dict[str, Parameter], answer: type[msgspec.Struct], code: str = "200"
) -> Json:
    declared = [
        {"name": name, "in": "query", "description": description, "schema": schema}
        | ({"explode": False} if schema["type"] == "array" else {})
        for name, (description, schema, _) in parameters.items()
    ]
    answers = {code: {"description": summary, **_content(_reference(answer))}}
    return _operation(name, summary, answers, REFUSALS) | {"parameters": declared}


def _get(name: str, summary: str, parameters: dict[str, Parameter], answer: type[msgspec.Struct]) -> Json:
    return {"get": _asking(name, summary, parameters, answer)}


def _post(operation: Json, body: Json) -> Json:
    return {"post": operation | {"requestBody": {"required": True, **_content(body)}}}


def _write(name: str, summary: str, record: Json, refusals: dict[str, str]) -> Json:
    answers = {"200": {"description": "The records are durable.", **_content(_reference(Stored))}}
    return _post(_operation(name, summary, answers, refusals), {"oneOf": [record, {"type": "array", "items": record}]})


def _plain(name: str, summary: str, media_type: str, meanings: dict[str, str]) -> Json:
    responses = {code: {"description": meaning, "content": {media_type: {}}} for code, meaning in meanings.items()}
    return {"get": {"operationId": name, "summary": summary, "responses": responses}}


def _rule_paths(request: Json) -> Json:
    new = {"type": "object", "required": ["action"], "description": "A `Rule` without `id`, `made` and `ended`."}
    trial = {"type": "object", "required": ["rule"], "properties": {"rule": new, "request": request}}
    add = _asking("addRule", "The rule, which now holds.", {}, Rule, "201")
    end = _asking("endRule", "The rule, which has now ended.", rules.END_PARAMETERS, Rule)
    end["parameters"].append({"name": "id", "in": "path", "required": True, "schema": {"type": "string"}})
    for operation in add, end:
        operation["responses"]["202"] = {"description": "It is stored, but this worker has not applied it yet."}
    return {
        rules.PATH: _get("rules", "Editors' rules.", rules.PARAMETERS, rules.RuleList) | _post(add, new),
        rules.ONE: {"delete": end},
        rules.PREVIEW: _post(_asking("previewRule", "A list without a rule and with it.", {}, rules.Preview), trial),
        "/v1/why": _get("why", "What became of an article in a list.", rules.WHY_PARAMETERS, Why),
    }


@cache
def openapi() -> Json:
    _, components = msgspec.json.schema_components(_SCHEMAS, ref_template=_REFERENCE)
    request = {"type": "object", "properties": {name: each.schema for name, each in lists.PARAMETERS.items()}}
    many = _post(_asking("recommendMany", "Many lists.", {}, ListsMade), {"type": "array", "items": request})
    article = {"type": "object", "required": ["article"], "description": "A record of the `articles` topic."}
    text = "text/plain"
    as_csv = _get("figuresCsv", "Each hour's or day's figures.", figures.PARAMETERS, figures.FiguresReport)
    as_csv["get"]["responses"]["200"]["content"] = {"text/csv": {}}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "nextread",
            "version": "1",
            "description": "Any worker answers for any reader. A GET teaches nothing. Times are epoch ms.",
        },
        "paths": {
            "/v1/recommendations": _get("recommend", "A list.", lists.PARAMETERS, lists.Recommendations) | many,
            **_rule_paths(request),
            "/v1/status": _get("status", "The status page's figures.", status.STATUS_PARAMETERS, status.Report),
            "/v1/successors": _get(
                "successors", "Where readers go next.", status.SUCCESSOR_PARAMETERS, status.Successors
            ),
            "/v1/figures": _get("figures", "Blocks seen, clicks and goals.", figures.PARAMETERS, figures.FiguresReport),
            "/v1/figures.csv": as_csv,
            "/v1/articles": _write("updateArticles", "Changes to the catalogue.", article, WRITE_REFUSALS),
            "/v1/events": _write("collect", "What readers did.", _reference(Event), EVENT_REFUSALS),
            "/widget.js": _plain("widget", "The widget.", "text/javascript", {"200": "The script."}),
            "/metrics": _plain("metrics", "Prometheus.", text, {"200": "This worker's metrics."}),
            "/healthz": _plain("health", "Liveness.", text, {"200": "The worker is alive."}),
            "/readyz": _plain("readiness", "Readiness.", text, {"200": "Restored.", "503": "Restoring."}),
            "/openapi.json": _plain("openapi", "This file.", JSON, {"200": "This file."}),
            "/": _plain("page", "The status page.", "text/html", PAGE_ANSWERS),
            "/desk": _plain("desk", "The editors' desk.", "text/html", PAGE_ANSWERS),
            "/v1/desk": _get("outline", "What the desk offers.", desk.OUTLINE_PARAMETERS, desk.Outline),
            "/v1/stories": _get("stories", "Stories by headline or link.", desk.SEARCH_PARAMETERS, desk.Found),
            "/v1/story": _get("story", "One story, and where it is listed.", desk.STORY_PARAMETERS, desk.StoryReport),
        },
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


if __name__ == "__main__":
    print(json.dumps(openapi(), indent=1))
