"""Editors' rules over HTTP: listing, adding and ending them, a preview, and why an article is not in a list."""

import asyncio
from collections.abc import Callable
from typing import Any

import msgspec
from aiohttp import web

from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.engine.rules.book import TOO_MANY
from nextread.engine.rules.commands import Add, End, key_of
from nextread.engine.rules.rule import SET_BY_NEXTREAD, Rule, read_rule
from nextread.engine.why import Why
from nextread.errors import Unavailable, UserError
from nextread.serving import lists
from nextread.serving.admission import Admission
from nextread.serving.parameters import bad_parameter, flag, read_fields, read_query, read_records, text
from nextread.serving.replies import JSON, Append, Refusal, json_reply, reply

PATH = "/v1/rules"
PREVIEW = f"{PATH}/preview"
ONE = f"{PATH}/{{id}}"
CONFIRM_S = 5.0
_LOOK_S = 0.01

PARAMETERS = {"site": text("Only this site's rules."), "all": flag("Also the rules that have ended.")}
END_PARAMETERS = {"by": text("Who ends it.")}
WHY_PARAMETERS = {"candidate": text("The article that is asked about, as an id or a URL."), **lists.PARAMETERS}


class RuleReport(Rule, frozen=True, kw_only=True, omit_defaults=True):
    """A rule, with the blocks seen that it changed, and the clicks on them."""

    live: bool
    blocks: int
    clicks: int
    click_through: float | None


class RuleList(msgspec.Struct):
    """Rules, the newest first."""

    rules: list[RuleReport]


class Preview(msgspec.Struct):
    """One list without and with a rule."""

    before: lists.Recommendations
    after: lists.Recommendations


def list_rules(engine: Engine, query: dict[str, Any]) -> RuleList:
    now_ms = engine.now_ms()
    reports = []
    for rule in engine.rules.newest_first():
        if query.get("site", rule.site) == rule.site and (rule.is_live(now_ms) or query.get("all")):
            figures = engine.rules.figures[rule.id]
            reports.append(
                RuleReport(
                    **msgspec.structs.asdict(rule),
                    live=rule.is_live(now_ms),
                    blocks=figures.blocks,
                    clicks=figures.clicks,
                    click_through=figures.clicks / figures.blocks if figures.blocks else None,
                )
            )
    return RuleList(reports)


def new_rule(given: object, settings: Settings, engine: Engine, *, by: str) -> Rule:
    """A rule that an editor makes now. One that could never act, such as a misspelt site's, is refused."""
    if isinstance(given, dict) and (taken := [name for name in SET_BY_NEXTREAD if name in given]):
        raise UserError(f"nextread sets a rule's `{taken[0]}` itself; leave it out.")
    rule = read_rule(given, settings, site=lists.implied_site(settings, engine), by=by).made_at(engine.now_ms())
    sites = {*settings.sites, *engine.clocks(), *engine.catalogue.sites()}
    if sites and rule.site not in sites:
        some = ", ".join(sorted(sites)[:20])
        raise UserError(f"No config, view or record names the site {rule.site!r}. Give `site` as one of: {some}.")
    if not rule.is_live(engine.now_ms()):
        raise UserError("The rule's end has already passed.")
    return rule


class Rules:
    """Answers about rules. A write goes to `articles`, and is confirmed once this worker's engine has it."""

    def __init__(self, settings: Settings, engine: Callable[[], Engine], append: Append, admission: Admission) -> None:
        self._admission = admission
        self._settings = settings
        self._engine = engine
        self._append = append
        self._lists = lists.Lists(settings)

    async def add(self, request: web.BaseRequest) -> web.Response:
        rule = self._read(await _one_object(request))
        engine = self._engine()
        if engine.rules.room(engine.now_ms()) <= 0:
            raise Refusal(409, TOO_MANY)
        return await self._send(Add(rule), rule, 201)

    async def end(self, request: web.BaseRequest) -> web.Response:
        by = read_query(request.query.items(), END_PARAMETERS).get("by", "http")
        engine = self._engine()
        rule = engine.rules.get(request.path.rpartition("/")[2])
        if rule is None:
            raise Refusal(404, f"No rule has this id. GET {PATH} lists them.")
        return await self._send(End(rule.id, by), rule.ended_at(engine.now_ms(), by), 200)

    async def preview(self, request: web.BaseRequest) -> web.Response:
        body = await _one_object(request)
        if "rule" not in body or body.keys() - {"rule", "request"}:
            raise Refusal(400, "A preview takes `rule`, and in `request` the parameters of a list.")
        rule = self._read(body["rule"])
        query = {"site": rule.site} | read_fields(body.get("request", {}), lists.PARAMETERS)
        engine = self._engine()
        asked = self._lists.request(engine, query, history=False)
        listings = await self._admission.run(lambda: engine.preview(asked, rule))
        before, after = (self._lists.answer(engine, asked.site, each) for each in listings)
        return json_reply(Preview(before, after))

    def why(self, engine: Engine, query: dict[str, Any]) -> Why:
        if "candidate" not in query:
            raise bad_parameter("candidate", "is missing; it names the article that you ask about")
        asked = self._lists.request(engine, query, history=False)
        return engine.why_not_here(asked, lists.article_named(self._settings, engine, asked.site, query["candidate"]))

    def _read(self, given: object) -> Rule:
        try:
            return new_rule(given, self._settings, self._engine(), by="http")
        except UserError as error:
            raise Refusal(400, str(error)) from None

    async def _send(self, command: Add | End, expected: Rule, status: int) -> web.Response:
        try:
            await self._append("articles", [msgspec.json.encode(command)], keys=[key_of(command)])
        except Unavailable as unavailable:
            raise Refusal(503, f"{unavailable} See at {PATH} whether it took effect, and else send it again.") from None
        for _ in range(round(CONFIRM_S / _LOOK_S)):
            rule = self._engine().rules.get(expected.id)
            if rule and (rule.ended is not None or expected.ended is None):
                return reply(msgspec.json.encode(rule), JSON, status)
            await asyncio.sleep(_LOOK_S)
        return reply(msgspec.json.encode(expected), JSON, 202)


async def _one_object(request: web.BaseRequest) -> dict[str, Any]:
    match await read_records(request):
        case [dict() as fields]:
            return fields
    raise Refusal(400, "Send one JSON object.")
