"""G1's clicks, waiting with no keys in four partitions, through Kafka and through the engine alone."""

import argparse
import tempfile
import time
from pathlib import Path

from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.engine.metrics.accuracy import Tally
from nextread.engine.outcomes import are_listed
from nextread.events.decode import Decoder
from nextread.offline.files import Log
from tests.support.broker import Broker
from tests.support.waiting import wait_until
from tests.support.workers import Deployment

G1 = Path(__file__).resolve().parents[2] / "shared" / "data" / "g1"


def g1_log(folder, days=8):
    return Log(sorted(folder.glob("clicks*.csv*"))[:days], Settings(format="g1"))


def first_events(log, count):
    """The first `count` records in time order, as `nextread feed` would send them."""
    values = []
    for records in log.records():
        values += records.values
        if len(values) >= count:
            break
    return values[:count]


def catch_up(deployment, values):
    """Start a worker on a backlog of `values`. Return it once it has counted them all, with what that cost."""
    deployment.create("impressions", 4)
    deployment.send(values, partitions=4)
    worker = deployment.start()
    cpu_s, started = worker.cpu_s(), time.monotonic()
    wait_until(lambda: worker.metric("nextread_views_total"))
    while worker.metric("nextread_lag_records"):
        time.sleep(0.5)
    costs = {"CPU µs a view": (worker.cpu_s() - cpu_s) / len(values) * 1e6, "seconds": time.monotonic() - started}
    deployment.settle(timeout=600)
    return worker, costs


def keep_up(deployment, values, rate):
    """The same for two workers that get `rate` views a second."""
    deployment.create("impressions", 4)
    worker, _ = deployment.start(), deployment.start()
    step, started = rate // 20, time.monotonic()
    for start in range(0, len(values), step):
        time.sleep(max(started + start / rate - time.monotonic(), 0))
        deployment.send(values[start : start + step], partitions=4)
    deployment.settle(timeout=600)
    return worker, {"seconds": time.monotonic() - started}


def through_kafka(deployment, folder, count, rate=None):
    """Return the figures of a deployment and of the engine alone, on the first `count` views."""
    values = first_events(g1_log(folder, days=count // 160_000 + 2), count)
    worker, costs = keep_up(deployment, values, rate) if rate else catch_up(deployment, values)
    cases = deployment.total()
    figures = {"lists": deployment.count("recommendations"), "cases": cases}
    figures |= {f"hr@{top}": deployment.total(f"hits@{top}") / cases for top in (5, 20)}
    return figures | costs | {"memory MB": worker.memory_mb()}, alone(values, deployment.models)


def alone(values, models):
    settings, tally, lists = Settings(models=tuple(models)), Tally(), 0
    engine, decoder = Engine(settings), Decoder(settings)
    for start in range(0, len(values), 10_000):
        views = decoder.decode(values[start : start + 10_000]).views
        views.key_readers(0)
        answers = engine.process(views)
        tally.add(answers.ranks[:, 0], answers.shown[:, 0])
        lists += int((are_listed(answers.outcomes["verdict"])).sum())
    return {"lists": lists, "cases": tally.cases, "hr@5": tally.hit_rate(5), "hr@20": tally.hit_rate(20)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="blend")
    parser.add_argument("--views", type=int, default=2_000_000, help="by default, all eight days")
    parser.add_argument("--rate", type=int, help="send this many views a second to two workers, in place of a backlog")
    parser.add_argument("--data", type=Path, default=G1, help="the folder of G1's clicks")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="nextread-g1-") as folder,
        Broker(folder) as broker,
        Deployment(broker, "", folder, models=(options.model,)) as deployment,
    ):
        kafka, replay = through_kafka(deployment, options.data, options.views, options.rate)
    print(f"{'':16}{'through Kafka':>16}{'engine alone':>16}")
    for name, value in kafka.items():
        shown = (
            f"{each:,.4f}" if isinstance(each, float) else f"{each:,}" for each in (value, replay.get(name)) if each
        )
        print(f"{name:16}" + "".join(f"{each:>16}" for each in shown))


if __name__ == "__main__":
    main()
