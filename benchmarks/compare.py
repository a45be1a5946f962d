"""nextread beside Kafka Streams, Quix Streams and Faust: the same views, job and broker, one after the other.

The job is sessions, an hour of transitions, and a top 20 for each view. CPU is that of the whole process and its
children, and never the broker's. The peers keep their counts in memory with no changelog, which favours them.
"""

import argparse
import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import uvloop
from pyarrow import csv

from benchmarks.contenders import OTHERS, PEERS, contender
from benchmarks.targets import show
from benchmarks.traffic import G1, encode, load_views
from benchmarks.trial import PARTITIONS, Sizes, Trial
from tests.support.broker import Broker
from tests.support.waiting import wait_until

ALL = ["transitions", "blend", "blend+1", "blend/snowplow", *OTHERS, "replay"]


def parse_arguments():
    parser = argparse.ArgumentParser("make bench ARGS=", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=ALL, help=f"any of {', '.join(ALL)}, or another model; +1 adds a worker")
    add("--backlog", type=int, default=100_000, help="views that wait at the start, for the hit rate (%(default)s)")
    add("--warm", type=int, default=1_000_000, help="views before the timing, for the JITs (%(default)s)")
    add("--timed", type=int, default=1_000_000, help="views for CPU and views/s, with a snapshot (%(default)s)")
    add("--seconds", type=int, default=20, help="at each steady rate, for latency; 0 skips it (%(default)s)")
    add("--idle", type=int, default=10, help="seconds of silence, for idle CPU; 0 skips it (%(default)s)")
    add("--g1", type=Path, default=G1, help="the folder of G1's clicks; without it, views are simulated")
    add("--partitions", type=int, default=PARTITIONS, help="of the input topic (%(default)s)")
    add("--times", type=int, default=1, help="so many times the readers, articles and views a day (%(default)s)")
    add("--json", type=Path, metavar="OUT.json", help="also write the results there")
    return parser.parse_args()


def through_kafka(names, views, sizes, scratch):
    values, results = encode(views), {}
    with Broker(tempfile.mkdtemp(dir=scratch), jvm=["-Xmx1g"]) as broker:
        for name in names:
            print(f"Running {name}", file=sys.stderr)
            broker.create("impressions", sizes.partitions)
            broker.create("recommendations", PARTITIONS)
            running = contender(name, Path(tempfile.mkdtemp(dir=scratch)))
            try:
                results[name] = uvloop.run(Trial(broker.address, running, views, values).run(sizes))
            finally:
                running.stop()
            broker.delete(*own_topics(broker))
            wait_until(lambda: not own_topics(broker))
            gc.collect()
    return results


def own_topics(broker):
    return [topic for topic in broker.topics() if not topic.startswith("__")]


def from_file(views, scratch):
    """plain.py gets only the three columns that it uses, which favours it."""
    print("Running replay", file=sys.stderr)
    full, bare, tiny = (scratch / f"{name}.csv" for name in ("full", "bare", "tiny"))
    for table, path in (
        (views, full),
        (views.select(["reader", "article", "ts"]), bare),
        (views.slice(0, 1_000), tiny),
    ):
        csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
    costs = {"plain.py": cost([PEERS / "plain.py", bare], len(views))}
    for model in ("transitions", "blend"):
        replay = ["-m", "nextread", "replay", "--model", model]
        cost([*replay, tiny], 1)  # compiles the kernels
        costs[f"replay {model}"] = cost([*replay, full], len(views))
    return costs


def cost(arguments, views):
    # By way of a small parent, since a child's peak memory starts at that of the process that forked it.
    script = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); "
    script += "print(*r.getrusage(r.RUSAGE_CHILDREN)[:3])"
    done = subprocess.run(
        [sys.executable, "-c", script, sys.executable, *arguments], check=True, stdout=subprocess.PIPE
    )
    user_s, system_s, peak = map(float, done.stdout.split())
    return {"cpu_us": (user_s + system_s) / views * 1e6, "memory_mb": peak / (1e6 if sys.platform == "darwin" else 1e3)}


def main():
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the broker and the contender end too
    sizes = Sizes(
        arguments.backlog, arguments.warm, arguments.timed, arguments.seconds, arguments.idle, arguments.partitions
    )
    views = load_views(arguments.g1, sizes.views, arguments.times)
    source = "G1" if arguments.g1.is_dir() else "a simulated newsroom"
    print(
        f"{len(views):,} views of {source}; {os.cpu_count()} cores, at a load of {os.getloadavg()[0]:.1f}.", flush=True
    )
    gc.disable()  # a pause here would count as the contender's latency
    names = [name for name in arguments.names if name != "replay"]
    with tempfile.TemporaryDirectory(prefix="nextread-bench-") as scratch:
        results = through_kafka(names, views, sizes, Path(scratch)) if names else {}
        replays = from_file(views, Path(scratch)) if "replay" in arguments.names else {}
    show(results, replays)
    if arguments.json:
        figures = {"kafka": {name: asdict(result) for name, result in results.items()}, "file": replays}
        arguments.json.write_text(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
