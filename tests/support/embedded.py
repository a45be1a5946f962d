"""A real worker on the embedded log. It starts sooner than one on Kafka, and needs no server."""

import time
from contextlib import closing
from pathlib import Path

import msgspec

from nextread.config.kafka import ROLES, Kafka
from nextread.config.settings import Settings
from nextread.streams.log.partition import Record
from nextread.streams.log.sqlite.database import Database, pack
from nextread.streams.log.sqlite.folder import Folder
from tests.support.waiting import wait_until
from tests.support.workers import Deployment, clean_environment


class Embedded(Deployment):
    """A `Deployment` in the folder `data`, with one worker at a time. Each topic has one partition."""

    def __init__(self, folder, *, config="", models=("transitions",)):
        self.folder, self.data, self.prefix = Path(folder), Path(folder) / "data", ""
        self.config, self.models, self.workers = config, models, []
        self.environment = clean_environment() | {"NEXTREAD_KAFKA_DATA": str(self.data)}
        self.environment["NEXTREAD_HTTP_COLLECT"] = "false"  # or it would read pages from a test's made-up `hosts`
        Folder(self.data).make()
        with self.database() as database:
            database.create(ROLES)

    @property
    def settings(self):
        return Settings(models=tuple(self.models), kafka=Kafka(data=str(self.data)))

    def database(self):
        return closing(Database(Folder(self.data).database))

    def expire(self, role, keep=0):
        with self.database() as database:
            while not database.trim_some(role, self.count(role) - keep):
                pass

    def send(self, events, role="impressions", *, key=None, at_ms=None):
        values = [msgspec.json.encode(event) if isinstance(event, dict) else event for event in events]
        if at_ms:
            stamped = zip(values, events, strict=True)
            batches = [batch for value, event in stamped for batch in pack(role, [value], None, at_ms(event))]
        else:
            batches = pack(role, values, key and [key.encode()] * len(values), time.time_ns() // 1_000_000)
        with self.database() as database:
            database.append(batches)

    def ends(self, role):
        with self.database() as database:
            return {0: database.topics()[role].end}

    def records(self, role, *, at_least=0, timeout=120):
        wait_until(lambda: self.count(role) >= at_least, timeout=timeout, what=f"{at_least} records on {role}")
        found = []
        with self.database() as database:
            topic = database.topics()[role]
            while some := database.fetch(topic, found[-1].offset + 1 if found else 0):
                columns = zip(some.offsets, some.times_ms, some.keys, some.values, strict=True)
                found += [Record(role, 0, *fields, ()) for fields in columns]
        return found
