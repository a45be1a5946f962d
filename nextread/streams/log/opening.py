"""The one place that knows which log a deployment is on."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from nextread.config.kafka import Kafka
from nextread.streams.alarms import Alarms, FatalAlarms
from nextread.streams.log.interface import Log
from nextread.streams.log.sqlite.log import SqliteLog


def new_log(kafka: Kafka, alarms: Alarms) -> Log:
    """It connects at its first use."""
    if kafka.data:
        return SqliteLog(kafka, Path(kafka.data).expanduser(), alarms)
    from nextread.streams.log.kafka.log import KafkaLog  # its clients are slow to import

    return KafkaLog(kafka, alarms)


@contextmanager
def log_for_command(kafka: Kafka) -> Iterator[Log]:
    """A log that gives up with a `UserError` where a worker's would ring an alarm and try on."""
    with closing(new_log(kafka, FatalAlarms())) as log:
        yield log
