"""The hit rate of several workers beside that of one, on G1: `python -m benchmarks.shared_learning`.

The workers are engines in one process. Each takes its partitions' views, and gets the others' commits and examples as
late as it would at a steady rate. G1 has about 3 views a second, so a faster rate makes each delay that much longer.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

from benchmarks.g1 import G1, g1_log
from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.engine.metrics.accuracy import Tally
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.events.views import Views
from nextread.streams.ingest.rounds import route
from nextread.streams.processor import COMMIT_EVERY_S, SHARE_EVERY_S
from nextread.streams.records import pack_body

PARTITIONS = 16
ON_THE_WAY_S = 0.05  # from a record's writing until the others have read it


def work(views, workers, rate, *, share=True):
    """Return the tally, and what commits and examples cost."""
    engines = [Engine(Settings(models=("blend",))) for _ in range(workers)]
    tally, costs = Tally(), Counter()
    commit_views, share_views, way_views = (round(rate * s) for s in (COMMIT_EVERY_S, SHARE_EVERY_S, ON_THE_WAY_S))
    commits, chunks = [], []

    def process(some):
        owners = some.rows["partition"] % workers
        results = [engine.process(some.take(owners == number)) for number, engine in enumerate(engines)]
        for result in results:
            tally.add(result.ranks[:, 0], result.shown[:, 0])
        return [result.replicated() for result in results]

    for start in range(0, len(views), commit_views):
        early = process(views.take(slice(start, start + way_views)))
        for number, engine in enumerate(engines):
            if others := commits[:number] + commits[number + 1 :]:
                engine.apply(ReplicatedBatch.join(others))
            started = time.process_time()
            for chunk in (chunk for sender, chunk in chunks if sender != number):
                engine.learn_examples(chunk)
            costs["seconds"] += time.process_time() - started
        late = process(views.take(slice(start + way_views, start + commit_views)))
        commits = [ReplicatedBatch.join(pair) for pair in zip(early, late, strict=True)]
        costs["commit bytes"] += sum(len(pack_body([], commit.pack(), [])) for commit in commits)
        started = time.process_time()
        is_due = share and workers > 1 and start % share_views == 0
        chunks = [(number, chunk) for number, engine in enumerate(engines) if is_due for chunk in engine.new_examples()]
        costs["seconds"] += time.process_time() - started
        costs["example bytes"] += sum(len(chunk) for _, chunk in chunks)
    return tally, costs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--views", type=int, default=300_000)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--rates", type=int, nargs="+", default=[200, 2_000], help="views a second")
    parser.add_argument("--data", type=Path, default=G1, help="the folder of G1's clicks")
    options = parser.parse_args()
    views = Views.join(list(g1_log(options.data, days=options.views // 160_000 + 2))).take(slice(options.views))
    views.key_readers(0)
    route(views, PARTITIONS)
    print("| Workers | Views/s | Examples | HR@5 | HR@20 | Bytes a view: commits | examples | CPU µs a view, each |")
    runs = [(options.workers, rate, share) for rate in options.rates for share in (False, True)]
    for workers, rate, share in [(1, 50_000, False), *runs]:
        tally, costs = work(views, workers, rate, share=share)
        print(
            f"| {workers} | {f'{rate:,}' if workers > 1 else 'any'} | {'shared' if share else 'own'} |",
            *(f"{tally.hit_rate(top):.4f} |" for top in (5, 20)),
            *(f"{costs[kind] / len(views):.0f} |" for kind in ("commit bytes", "example bytes")),
            f"{costs['seconds'] / len(views) / workers * 1e6:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
