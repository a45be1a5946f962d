"""librdkafka's messages, turned into columns."""

from collections.abc import Iterator
from itertools import compress, groupby
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, Message

from nextread.streams.log.partition import Records, longs

_Message: Any = Message  # its methods are typed to return None too, as they do for a message that was never sent
# Called directly, Python 3.11 would soon stop checking for the error that `headers` sets but does not raise.
_checked_headers = methodcaller("headers")


class Run(NamedTuple):
    """Consecutive records of one partition, and the event that follows them: its end, an error, or none."""

    topic: str
    number: int
    records: Records
    event: Message | None


def to_runs(messages: list[Message], *, headers: bool) -> Iterator[Run]:
    for topic, of_topic in groupby(messages, _Message.topic):
        for number, of_partition in groupby(of_topic, _Message.partition):
            run = list(of_partition)
            start = 0
            for row in compress(range(len(run)), map(_Message.error, run)):
                yield Run(topic, number, _to_columns(run[start:row], headers), run[row])
                start = row + 1
            if start < len(run):
                yield Run(topic, number, _to_columns(run[start:], headers), None)


def _to_columns(messages: list[Message], headers: bool) -> Records:
    return Records(
        longs(list(map(_Message.offset, messages))),
        longs(list(map(itemgetter(1), map(_Message.timestamp, messages)))),
        list(map(_Message.key, messages)),
        list(map(_Message.value, messages)),
        list(map(_headers, messages)) if headers else [],
    )


def _headers(message: Message) -> Any:
    try:
        return _checked_headers(message)
    except (UnicodeDecodeError, SystemError):  # a name that is not UTF-8
        return None


def error_code(message: Message) -> int:
    error = message.error()
    return KafkaError.NO_ERROR if error is None else error.code()


def is_unreadable(message: Message) -> bool:
    """Whether this reports a batch that can never be unpacked."""
    return error_code(message) == KafkaError._BAD_COMPRESSION
