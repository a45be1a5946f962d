"""What titles add to `blend`'s CPU a view: `python -m benchmarks.texts`.

Two engines get the same views in turn, batch by batch, and only one has titles in its catalogue. The first third of
the views is not timed. Where a log has no titles, each article gets eight made-up words with Zipf's frequencies.
"""

import argparse
import gc
import sys
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.corners import BATCH, Shape, cpu_s, show_target
from benchmarks.g1 import G1, g1_log
from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.events.articles import ArticleRecord
from nextread.events.views import Views
from nextread.offline.files import Log, read_articles

VOCABULARY = 50_000
WORDS = 8


def with_made_up_titles(articles):
    """`articles` are pairs of a site and an id."""
    random = np.random.default_rng(0)
    letters = random.integers(ord("a"), ord("z") + 1, (VOCABULARY, 10), np.uint8)
    words = [
        row[:size].tobytes().decode() for row, size in zip(letters, random.integers(3, 11, VOCABULARY), strict=True)
    ]
    ranks = (VOCABULARY ** random.random((len(articles), WORDS))).astype(int).tolist()
    titles = (" ".join(words[rank] for rank in row) for row in ranks)
    return [ArticleRecord(*pair, title=title) for pair, title in zip(articles, titles, strict=True)]


def viewed(batches):
    return sorted(
        {pair for views in batches for pair in zip(views.column("site"), views.column("article"), strict=True)}
    )


def in_batches(log):
    parts = [batch for batch in log.without_strays() if isinstance(batch, Views)]
    return [views.take(slice(at, at + BATCH)) for views in parts for at in range(0, len(views), BATCH)]


def g1(data):
    batches = in_batches(g1_log(data / "g1", days=2))
    return [], batches, with_made_up_titles(viewed(batches))


def caixin(data):
    batches = in_batches(Log([data / "caixin" / "views.csv.gz"], Settings()))
    return [], batches, list(read_articles(data / "caixin" / "articles.csv.gz", Settings()))


def million(data):
    """Half of the views go to the million articles in turn, and each has been read before the clock starts."""
    batches = Shape(views_a_day=2_000_000, archive=1_000_000).batches()
    counted = list(islice(batches, 2_000_000 // BATCH))
    timed = list(islice(batches, 150))
    return counted, timed, with_made_up_titles(viewed(counted + timed))


CASES = {"g1": g1, "caixin": caixin, "million": million}


def measure(counted, batches, records):
    """Return the µs a view without titles, and with them."""
    plain, titled = Engine(Settings()), Engine(Settings())
    plain.update_articles(ArticleRecord(record.site, record.article) for record in records)
    titled.update_articles(records)
    for views in counted:
        plain.learn(views)
        titled.learn(views)
    gc.freeze()  # as a worker does
    costs = np.array([[cpu_s(engine.process, views) for engine in (plain, titled)] for views in batches])
    first = len(batches) // 3
    return 1e6 * costs[first:].sum(axis=0) / sum(map(len, batches[first:]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), help="all by default")
    parser.add_argument("--data", type=Path, default=G1.parent, help="the folder with g1/ and caixin/")
    arguments = parser.parse_args()
    met = []
    for name in arguments.cases:
        plain_us, titled_us = measure(*CASES[name](arguments.data))
        met.append(show_target(f"{name}: {titled_us:.1f} µs against {plain_us:.1f}, x", titled_us / plain_us, 1.2))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
