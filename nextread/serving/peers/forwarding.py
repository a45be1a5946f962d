"""Both ends of a forwarded list. The holder makes the whole list, since a stored reader is also proof of consent."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import web

from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.serving import lists
from nextread.serving.admission import Admission
from nextread.serving.lists import Recommendations
from nextread.serving.parameters import FROM_SERVERS, read_body
from nextread.serving.peers.client import PeerClient, Unanswered
from nextread.serving.peers.group import Group
from nextread.serving.peers.messages import Answer, NotAuthentic, Question, cipher_of
from nextread.serving.replies import Refusal, reply

Query = dict[str, Any]  # `lists.PARAMETERS`, as read
TIMEOUT_S = 0.2  # for each holder, while a page waits
ATTEMPTS = 2


class Forwarding:
    """Gets lists from the holders of their readers, and makes lists for the workers that ask.

    `forwarded` counts the lists that needed a holder: "answered", or "unanswered" and so made without the history.
    """

    def __init__(
        self,
        settings: Settings,
        group: Group,
        engine: Callable[[], Engine],
        admission: Admission,
        forwarded: Counter[str],
    ) -> None:
        self._settings = settings
        self._group = group
        self._engine = engine
        self._admission = admission
        self._forwarded = forwarded
        self._lists = lists.Lists(settings)
        self._client = PeerClient(settings, group)
        self._probing = asyncio.create_task(self._client.probe_often()) if settings.kafka.is_partitioned else None

    async def close(self) -> None:
        if self._probing:
            self._probing.cancel()
            await asyncio.wait([self._probing])
        await self._client.close()

    async def make(self, query: Query, *, history: bool) -> Recommendations:
        """One list, for a page that waits."""
        if self._holders(query, history):
            [made] = await self.ask_holders([query], history=history, timeout_s=TIMEOUT_S)
            if made:
                return made
        return await self._admission.run(partial(self.make_here, query, history=history))

    async def ask_holders(
        self, queries: Sequence[Query], *, history: bool, timeout_s: float
    ) -> list[Recommendations | None]:
        """Return each query's list, or None where it is left to `make_here`."""
        made: list[Recommendations | None] = [None] * len(queries)
        holders = [self._holders(query, history) or () for query in queries]
        order = self._client.in_order({address for addresses in holders for address in addresses})
        turns = [[address for address in order if address in addresses] for addresses in holders]

        async def ask(address: str, places: list[int]) -> None:
            question = Question(self._group.address, [queries[place] for place in places], history)
            with suppress(Unanswered):
                answer = await self._client.ask(address, question, timeout_s)
                for place, each in zip(places, answer.lists, strict=True):
                    made[place] = each
                    self._forwarded["answered"] += each is not None

        for attempt in range(ATTEMPTS):
            shares = defaultdict(list)
            for place, addresses in enumerate(turns):
                if made[place] is None and attempt < len(addresses):
                    shares[addresses[attempt]].append(place)
            await asyncio.gather(*(ask(address, places) for address, places in shares.items()))
        return made

    def make_here(self, query: Query, *, history: bool) -> Recommendations:
        made = self._lists.make(self._engine(), query, history=history)
        self._forwarded["unanswered"] += self._holders(query, history) is not None
        return made

    async def answer(self, request: web.BaseRequest) -> web.Response:
        """Answer another worker. It needs no token, since only a worker can seal a question."""
        self._engine()  # refuses until the key is known
        sealed = await read_body(request, FROM_SERVERS)
        cipher = cipher_of(self._group.key, self._group.name)
        try:
            question = cipher.open_question(sealed)
        except NotAuthentic:
            raise Refusal(403, "Only the workers of this deployment may ask here.") from None
        if question.queries:
            answer = Answer(await self._admission.run(partial(self._make_all, question)))
        else:
            answer = Answer(cannot_reach=self._client.lasting_outage(question.sender))
        return reply(cipher.seal_answer(answer, sealed), "application/octet-stream")

    def _holders(self, query: Query, history: bool) -> list[str] | None:
        """None if this worker has all that the list needs."""
        if "reader" not in query:
            return None
        site = self._lists.site_of(self._engine(), query)
        if history or self._settings.of_site(site).require_consent:
            return self._group.holders_of(self._lists.reader_of(query))
        return None

    def _make_all(self, question: Question) -> list[Recommendations | None]:
        return [self._make_if_able(query, question.history) for query in question.queries]

    def _make_if_able(self, query: Query, history: bool) -> Recommendations | None:
        """The asker may have an older view of the holders, another config or a newer version. Nothing is passed on."""
        if self._holders(query, history) is None and query.keys() <= lists.PARAMETERS.keys():
            with suppress(Refusal):
                return self._lists.make(self._engine(), query, history=history)
        return None
