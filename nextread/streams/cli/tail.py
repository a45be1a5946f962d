"""`nextread tail`."""

import sys
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from typer import Argument, Option

from nextread.streams.cli.options import BrokerOption, ConfigOption

_TIMES = ("ts", "from", "to", "published", "updated", "expires")
_ITEMS_SHOWN, _CHARACTERS_SHOWN = 5, 200


def command(
    topic: Annotated[
        str, Argument(metavar="TOPIC", help="Any topic. Ours may go by their plain names, such as recommendations.")
    ],
    broker: BrokerOption = None,
    config: ConfigOption = None,
    last: Annotated[int, Option("--last", "-n", metavar="N", min=0, help="How many of the latest records.")] = 20,
    everything: Annotated[bool, Option("--all", help="Print every record.")] = False,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on with new records, until Ctrl-C.")] = False,
    json: Annotated[bool, Option("--json", help="Print each record's whole value as a line of JSON.")] = False,
) -> None:
    """Print a topic readably."""
    import asyncio
    from contextlib import aclosing

    from nextread.streams.config.kafka import ROLES
    from nextread.streams.config.load import load_settings
    from nextread.streams.kafka.records import describe
    from nextread.streams.kafka.tail import tail
    from nextread.streams.kafka.topics import open_by_name

    kafka = load_settings(config, {"kafka.broker": broker}).kafka
    name = kafka.topic(topic) if topic in ROLES else topic
    partitions = open_by_name(kafka, name)
    read = describe if name in (kafka.topic("views"), kafka.topic("changelog")) else _parse

    async def show() -> int:
        count = 0
        async with aclosing(tail(kafka, name, partitions, last=None if everything else last, follow=follow)) as batches:
            async for records in batches:
                for record in records:
                    value = read(record.value)
                    print(msgspec.json.encode(value).decode() if json else _line(record, value))
                sys.stdout.flush()
                count += len(records)
        return count

    if not asyncio.run(show()) and last:
        print(f"`{name}` holds no records. --follow waits for them.", file=sys.stderr)


def _parse(value: bytes | None) -> Any:
    if value is None:
        return None
    try:
        return msgspec.json.decode(value)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return value.decode(errors="backslashreplace")


def _line(record: Any, value: Any) -> str:
    if value is None and record.value is None:
        text = f"tombstone of {_short(_parse(record.key))}"
    elif isinstance(value, dict):
        text = " ".join(f"{_short(name)}={_field(name, field)}" for name, field in value.items())
    else:
        text = _short(value)
    return f"{_time(record.timestamp)}  {record.partition}@{record.offset}  {text}"


def _field(name: str, value: Any) -> str:
    if name in _TIMES and isinstance(value, int):
        return _time(value)
    if isinstance(value, list):
        more = [f"+{len(value) - _ITEMS_SHOWN} more"] if len(value) > _ITEMS_SHOWN else []
        return f"[{', '.join([*map(_short, value[:_ITEMS_SHOWN]), *more])}]"
    return _short(value)


def _time(ms: int) -> str:
    """A number that is no time between 2001 and 2286 stays as it is, so that a wrong unit shows."""
    return f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%dT%H:%M:%SZ}" if 10**12 <= ms < 10**13 else str(ms)


def _short(value: Any) -> str:
    """One line that cannot steer the terminal."""
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1_000 else f"{value:.0f}"
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    if len(text) > _CHARACTERS_SHOWN:
        text = f"{text[:_CHARACTERS_SHOWN]}..."
    return text if text and text.isprintable() and " " not in text else repr(text)
