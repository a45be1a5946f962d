"""`forget`, `withdraw` and `rules`: sent on a topic, and confirmed by the leading worker's report in the changelog."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, closing, suppress
from typing import NamedTuple

import msgspec

from nextread.config.kafka import Kafka, Role
from nextread.config.settings import Settings
from nextread.engine.rules.commands import Command, key_of
from nextread.engine.rules.rule import Rule
from nextread.errors import UserError
from nextread.events.articles import ArticleRecord, article_key
from nextread.events.site_names import DEFAULT
from nextread.streams.log.interface import Log
from nextread.streams.log.opening import log_for_command
from nextread.streams.records import Changes, Entry, Forget, Part, Report, Rules, decode
from nextread.streams.tools.tail import all_bounds, read_from, take_all


class Takedown(NamedTuple):
    """A takedown that the workers took in."""

    record: ArticleRecord
    title: str | None  # None if they knew no such article, and empty if it had no title


def forget(settings: Settings, readers: list[str], site: str = "", timeout_s: float = 30) -> bool:
    """Erase readers. False means that the request is stored, but no worker has confirmed it in time."""
    commands = [Forget(reader, site) for reader in readers]
    return asyncio.run(_send(settings.kafka, "commands", b"", commands, timeout_s)) is not None


def withdraw(settings: Settings, site: str, article: str, timeout_s: float = 30) -> Takedown | None:
    """Take an article out of every list. None means what False does for `forget`."""
    record = ArticleRecord(site, article, recommendable=False)
    accepted = asyncio.run(_send(settings.kafka, "articles", article_key(record), [record], timeout_s))
    if accepted is None:
        return None
    takedowns = (
        Takedown(change, entry.withdrawn_titles.get(offset))
        for entry in accepted
        if isinstance(entry, Changes)
        for offset, _, change in entry.changes
        if _withdraws(change, record)
    )
    takedown = next(takedowns, None)
    if takedown is None:
        raise UserError(
            "The workers refused this takedown, so the article may still be listed. `nextread tail rejected` gives the "
            "reason. If it is `too_many_withdrawals`, raise `limits.withdrawals`, restart the workers, and try again."
        )
    return takedown


def send_about_rules(settings: Settings, command: Command, timeout_s: float = 30) -> list[Rule] | None:
    """Return the rules that the workers wrote down meanwhile, the latest last. None is as for `withdraw`."""
    accepted = asyncio.run(_send(settings.kafka, "articles", key_of(command), [command], timeout_s))
    if accepted is None:
        return None
    return [rule for entry in accepted if isinstance(entry, Rules) for rule in entry.rules]


def _withdraws(change: ArticleRecord, wanted: ArticleRecord) -> bool:
    """The workers spell the site as their config does, and take `default` for the site that it implies."""
    is_on_site = wanted.site.casefold() in (change.site.casefold(), DEFAULT)
    return is_on_site and change.article == wanted.article and change.recommendable is False


async def _send(
    kafka: Kafka, role: Role, key: bytes, commands: Sequence[msgspec.Struct], timeout_s: float
) -> list[Changes | Rules] | None:
    """Once the workers have read past the commands, return the changes that they took in meanwhile; else None."""
    topic = kafka.topic(role)
    with log_for_command(kafka) as log:
        partitions = (await log.open_topics({role: ("WRITE",), "changelog": ("READ",)}))[role]
        [changelog_end] = await log.ends(kafka.topic("changelog"), [0])
        _, before = await all_bounds(log, topic, partitions, uncommitted=True)
        await log.append(topic, list(map(msgspec.json.encode, commands)), keys=[key] * len(commands))
        _, after = await all_bounds(log, topic, partitions, uncommitted=True)
        waiting = {f"{topic}/{number}": end for number, end in enumerate(after) if end > before[number]}
        accepted: list[Changes | Rules] = []
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s), aclosing(_entries(log, kafka, changelog_end)) as entries:
                async for entry in entries:
                    if isinstance(entry, Changes | Rules):
                        accepted.append(entry)
                    elif isinstance(entry, Report):
                        done = {source.rpartition("/")[0]: offset for source, offset in entry.done.items()}
                        waiting = {name: end for name, end in waiting.items() if done.get(name, 0) < end}
                        if not waiting:
                            return accepted
    return None


async def _entries(log: Log, kafka: Kafka, start: int) -> AsyncGenerator[Part | Entry | None]:
    with closing(read_from(log, kafka.topic("changelog"), [start])) as reader:
        while True:
            await reader.poll()
            for record in take_all(reader):
                yield decode(record.value)
