"""An engine with a key, as a worker has, and a replica that follows it."""

from itertools import count

import numpy as np

from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.engine.requests import Request
from nextread.events.kinds import Kind
from nextread.events.views import Views
from tests.support.engines import view

KEY = 0x1234_5678_9ABC_DEF


def shown(minute, reader, list_id, items, **fields):
    return view(minute, reader, "", kind=Kind.SHOWN, list=list_id, items=items, **fields)


def click(minute, reader, list_id, article, **fields):
    return view(minute, reader, article, kind=Kind.CLICK, list=list_id, **fields)


def goal(minute, reader, name, **fields):
    return view(minute, reader, "", kind=Kind.GOAL, goal=name, **fields)


class Live:
    def __init__(self, model="most-read", *, key=KEY, **settings):
        self.settings = Settings(models=(model,), **settings)
        self.key = key
        self.engine = Engine(self.settings, key=key)
        self.replica = Engine(self.settings, key=key)
        self.batch = None  # the last, as the replica got it
        self._serials = count(1)

    def send(self, *events):
        views = Views.of(events)
        views.key_readers(self.key)
        views.rows["position"] = np.fromiter(self._serials, np.uint64, len(views))
        result = self.engine.process(views)
        self.batch = ReplicatedBatch.unpack(result.replicated().pack())
        self.replica.apply(self.batch)
        return result

    def ask(self, **request):
        """The id and the articles of a list on request."""
        listing = self.engine.recommend(Request(serial=next(self._serials), **request))
        return listing.id, [item.article for item in listing.items]

    def restart(self):
        restored = Engine(self.settings, key=self.key)
        restored.restore(self.engine.snapshot())
        for chunk in self.engine.save_weights():
            restored.load_weights(chunk)
        self.engine = restored
