"""Plays a site and its readers against a running deployment: sends their events, and shows them their lists."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import ExitStack, closing
from typing import Any, Protocol

import msgspec

from nextread.config.kafka import Kafka, Role
from nextread.durations import wall_clock_ms
from nextread.events.articles import ArticleRecord
from nextread.streams.log.interface import Log, Rights
from nextread.streams.log.opening import log_for_command
from nextread.streams.tools.sender import Sender
from nextread.streams.tools.tail import all_bounds, read_from, take_all

_TICK_S = 0.05
_LONGEST_STEP_MS = 20_000  # less than any reader stays on a page, so each sees their list
_LISTS_WAIT_S = 1.0


class Stretch(Protocol):
    """What happened on the site in some time."""

    articles: list[ArticleRecord]
    events: list[dict[str, Any]]


class Audience(Protocol):
    """A simulated site and its readers."""

    now_ms: int

    def advance(self, duration_ms: int) -> Stretch: ...
    def show_records(self, records: Iterable[bytes]) -> None: ...


async def play(kafka: Kafka, audience: Audience, caught_up: Callable[[], Awaitable[None]] | None = None) -> None:
    """Run in real time until cancelled. An audience that starts in the past first goes as fast as its lists come."""
    rights: Rights = {"impressions": ("WRITE",), "clicks": ("WRITE",), "articles": ("WRITE",)}
    if kafka.recommendations:
        rights = {**rights, "recommendations": ("READ",)}
    with log_for_command(kafka) as log, ExitStack() as stack:
        partitions = await log.open_topics(rights, create=True)
        sender = Sender(log, kafka, partitions)
        lists = None
        if kafka.recommendations:
            _, ends = await all_bounds(log, kafka.topic("recommendations"), partitions["recommendations"])
            lists = stack.enter_context(closing(read_from(log, kafka.topic("recommendations"), ends)))
        while True:
            behind_ms = wall_clock_ms() - audience.now_ms
            is_behind = behind_ms > _LONGEST_STEP_MS
            stretch = audience.advance(max(0, min(behind_ms, _LONGEST_STEP_MS)))
            await sender.articles(stretch.articles)
            await _send(log, kafka, stretch.events)
            if lists:
                has_views = any("type" not in event for event in stretch.events)
                await lists.poll(_LISTS_WAIT_S if is_behind and has_views else 0)
                audience.show_records(record.value or b"" for record in take_all(lists))
            if caught_up and not is_behind:
                await caught_up()
                caught_up = None
            await asyncio.sleep(0 if is_behind else _TICK_S)


async def _send(log: Log, kafka: Kafka, events: list[dict[str, Any]]) -> None:
    by_role: dict[Role, list[dict[str, Any]]] = {"impressions": [], "clicks": []}
    for event in events:
        by_role["clicks" if "list" in event or "type" in event else "impressions"].append(event)
    for role, own in by_role.items():
        keys = [event["reader"].encode() for event in own]
        await log.append(kafka.topic(role), list(map(msgspec.json.encode, own)), keys=keys)
