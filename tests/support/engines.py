"""Short ways to feed an engine and read its lists."""

import json

import numpy as np

from nextread.config.settings import Settings
from nextread.durations import MINUTE_MS
from nextread.engine.engine import Engine
from nextread.engine.requests import Request
from nextread.events.views import Views

START_MS = 1_798_797_600_000


def engine_for(*models, wall_clock=None, **settings):
    return Engine(Settings(models=models or ("transitions",), **settings), wall_clock=wall_clock)


def view(minute, reader, article, **fields):
    return {"ts": START_MS + round(minute * MINUTE_MS), "reader": reader, "article": article, **fields}


def visits(minute, **sessions):
    """`visits(0, ann="abc")`: each reader reads their articles a second apart."""
    return [view(minute + at / 60, reader, each) for reader, read in sessions.items() for at, each in enumerate(read)]


def batch(records):
    views = Views.of(records)
    views.key_readers(0)
    views.rows["position"] = np.arange(len(views))
    return views


def lists_of(result, model=None):
    return [json.loads(record) for record in result.records(model)[1]]


def lists(engine, records):
    return lists_of(engine.process(batch(records)))


def scores(engine, **request):
    """The articles that the model itself chose, without the fills."""
    return {item.article: item.score for item in engine.recommend(Request(**request)).items if item.score}


def items(engine, **request):
    return [item.article for item in engine.recommend(Request(**request)).items]


def traffic(seed, count, *, readers=60, articles=50, minutes=240, sites=("default",)):
    """Views in time order, with habits that a model can learn."""
    random, last, records = np.random.default_rng(seed), {}, []
    for minute in np.sort(random.uniform(0, minutes, count)):
        reader, site = int(random.integers(readers)), sites[random.integers(len(sites))]
        follows = reader in last and random.random() < 0.6
        last[reader] = (last[reader] + random.integers(1, 4) if follows else random.zipf(1.3)) % articles
        context = {"device": f"d{reader % 3}", "category": f"c{last[reader] % 5}", "site": site}
        records.append(view(minute, f"r{reader}", f"a{last[reader]}", **context))
    return records
