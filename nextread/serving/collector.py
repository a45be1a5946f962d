"""`POST /v1/events`. Anyone can send here, so each event is written anew from the few fields that it may set."""

from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from aiohttp import web
from msgspec import Meta

from nextread.config.settings import MAX_TOP, Settings
from nextread.durations import wall_clock_ms
from nextread.errors import Unavailable
from nextread.events.context import TextCache, agent_device, agent_os, context_value, is_bot
from nextread.events.records import MAX_ID_LENGTH, MAX_SITE_LENGTH
from nextread.events.reports import MAX_GOAL_LENGTH
from nextread.events.site_names import DEFAULT, SiteNames
from nextread.events.urls import plain_host, read_page, takes_in, url_identity
from nextread.serving.admission import Admission
from nextread.serving.parameters import FROM_SERVERS, BodyLimits, parse_records, read_body
from nextread.serving.rate import RateLimit
from nextread.serving.replies import Append, Refusal, stored_reply

FROM_ANYONE = BodyLimits(size=65_536, records=100)  # a browser sends no more while it leaves a page
PREFLIGHT = {"Access-Control-Allow-Headers": "Content-Type", "Access-Control-Max-Age": "86400"}
Id = Annotated[str, Meta(max_length=MAX_ID_LENGTH)] | int
Word = Annotated[str, Meta(max_length=100)]


class Event(msgspec.Struct, omit_defaults=True, gc=False):
    """A view, a click (a view with a `list`), a block that was shown, or a goal. Any other field is dropped."""

    type: Literal["view", "click", "shown", "goal"] | None = None
    site: Annotated[str, Meta(max_length=MAX_SITE_LENGTH)] | None = None
    reader: Id | None = None
    article: Id | None = None
    url: str | None = None
    id: Id | None = None
    items: Annotated[list[Id], Meta(max_length=MAX_TOP)] | None = None
    list: Id | None = None
    name: Annotated[str, Meta(max_length=MAX_GOAL_LENGTH)] | None = None
    consent: bool | None = None
    identified: bool | None = None
    device: Word | None = None
    os: Word | None = None
    region: Word | None = None
    referrer: str | None = None
    user_agent: str | None = None
    ts: Annotated[Any, Meta(description="Replaced by the server's time.")] = None


class Agent(NamedTuple):
    """All that is kept of a user agent."""

    is_bot: bool
    device: str
    os: str

    @classmethod
    def of(cls, text: str) -> "Agent":
        return cls(is_bot(text), agent_device(text), agent_os(text))


class _Batch(NamedTuple):
    given: int
    values: list[bytes]
    keys: list[bytes]
    faults: list[str]


class _Faulty(Exception):
    """An event that is not stored, and why."""


_NO_AGENT = Agent(False, "", "")


class Collector:
    """Puts all events on `clicks`, which takes native ones whatever the format is, and keeps a reader's in order."""

    def __init__(self, settings: Settings, append: Append, admission: Admission) -> None:
        self._settings = settings
        self._append = append
        self._admission = admission
        self._rate = RateLimit(settings.http)
        self._names = SiteNames(settings)
        self._sites = settings.sites or {DEFAULT: settings.site}
        self._referrers = TextCache(partial(context_value, "referrer"))
        self.agents = TextCache(Agent.of)
        self.sites_at = TextCache(self._sites_at)

    def _sites_at(self, origin: str) -> list[str]:
        """The sites whose `hosts` take in an origin."""
        host = plain_host(origin)
        return [name for name, site in self._sites.items() if host and any(takes_in(own, host) for own in site.hosts)]

    async def post(self, request: web.BaseRequest, *, has_token: bool) -> web.Response:
        origin = request.headers.get("Origin")
        if origin is not None and not self.sites_at[origin]:
            raise Refusal(403, "This page's host is not a site's own. Add it to the site's `hosts` in the config.")
        if not has_token:
            self._rate.take(request, 1)
        body = await read_body(request, FROM_SERVERS if has_token else FROM_ANYONE)
        batch = await self._admission.run(partial(self._read, request, body, has_token))
        try:
            if batch.values:
                await self._append("clicks", batch.values, keys=batch.keys)
        except Unavailable as unavailable:
            why = str(unavailable) if has_token else "The disk is full or the log is away; the status page says which."
            raise Refusal(503, f"{why} Send the events again.") from None
        return stored_reply(batch.given, len(batch.values), batch.faults)

    def _read(self, request: web.BaseRequest, body: bytes, has_token: bool) -> _Batch:
        given = parse_records(body, FROM_SERVERS if has_token else FROM_ANYONE)
        if len(given) > 1 and not has_token:
            self._rate.take(request, len(given) - 1)
        batch = _Batch(len(given), [], [], [])
        sender = _NO_AGENT if has_token else self.agents[request.headers.get("User-Agent", "")]
        if sender.is_bot:
            return batch
        origin = request.headers.get("Origin")
        now_ms = wall_clock_ms()
        for number, fields in enumerate(given, 1):
            try:
                event = msgspec.convert(fields, Event)
                _check(event)
                event.site = self._site_of(event, origin, has_token)
            except (msgspec.ValidationError, _Faulty) as fault:
                batch.faults.append(f"Record {number} is faulty: {str(fault)[:200]}.")
                continue
            # Only a server relays others' events. Telling a new agent is slow, so nobody else may bring a hundred.
            agent = self.agents[event.user_agent] if has_token and event.user_agent else sender
            if not agent.is_bot and self._settle_page(event, event.site):
                self._settle_reader(event, agent)
                event.ts = now_ms
                batch.values.append(msgspec.json.encode(event))
                batch.keys.append(str(event.reader or "").encode())
        return batch

    def _site_of(self, event: Event, origin: str | None, has_token: bool) -> str:
        if origin is not None:
            own = self.sites_at[origin]
            site = self._names.spelt(event.site or self._names.of_host(plain_host(origin)) or own[0])
            if site not in own:
                raise Refusal(403, f"This page's host is not in `hosts` under [sites.{site}] in the config.")
            return site
        site = self._names.resolve(event.site or DEFAULT, event.url or "")
        if site not in self._sites and not has_token:
            raise _Faulty(f"the config has no [sites.{site}], and only a request with the token may name a new site")
        return site

    def _settle_page(self, event: Event, site: str) -> bool:
        """Return False for a view of a page that is no article, such as the front page."""
        url = event.url
        event.url = None
        if event.type == "shown" and url and event.article in (None, ""):
            event.article = url_identity(url, self._settings.of_site(site))
        if event.type in ("shown", "goal"):
            return True
        event.type = "view"
        event.items = None
        event.name = None
        if not url:
            return True
        rules = self._settings.of_site(site)
        page = read_page(url, rules)
        event.list = event.list or page.list or None
        if page.article and rules.read_pages_from:
            event.url = page.url  # which says where to look, and vouches for nothing
        elif event.article in (None, ""):
            event.article = page.article
            return bool(page.article)
        return not page.private

    def _settle_reader(self, event: Event, agent: Agent) -> None:
        if event.consent is False:
            event.reader = None
        event.user_agent = None
        if event.type == "view":
            event.device = event.device or agent.device or None
            event.os = event.os or agent.os or None
        event.referrer = self._referrers[event.referrer][:100] if event.referrer else None


def _check(event: Event) -> None:
    if event.type in ("shown", "click") and not event.list:
        raise _Faulty(f"a `{event.type}` event needs its list's id in `list`")
    if event.type == "goal" and not event.name:
        raise _Faulty("a goal needs a `name`")
    if event.type not in ("shown", "goal") and event.article in (None, "") and not event.url:
        raise _Faulty("a view needs an `article` or a `url`")
