"""What the engine alone makes of events, to hold a deployment against."""

import msgspec

from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.engine.metrics.accuracy import Tally
from nextread.events.decode import Decoder


class Reference:
    """`events` are native and in time order."""

    def __init__(self, events, models=("transitions",)):
        settings = Settings(models=tuple(models))
        views = Decoder(settings).decode([msgspec.json.encode(event) for event in events]).views
        views.key_readers(0)
        engine, self.tally = Engine(settings), Tally()
        self.answers = engine.process(views)
        self.tally.add(self.answers.ranks[:, 0], self.answers.shown[:, 0])
        self.digest = engine.digest()

    def lists(self):
        return by_view(map(msgspec.json.decode, self.answers.records()[1]))


def by_view(records):
    """Records of `recommendations`, without what depends on the deployment's key."""
    return {view_of(record): (record["items"], record["scores"]) for record in records}


def view_of(record):
    return record["site"], record["reader"], record["after"], record["ts"]
