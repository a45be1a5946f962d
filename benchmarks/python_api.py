"""CPU a view of the Python interface, by the shape of its input: python -m benchmarks.python_api G1_FILE."""

import resource
import subprocess
import sys
import time

import pandas as pd
import pyarrow as pa

import nextread

SINGLE_CALLS = 10_000
COLUMNS = ["user_id", "click_article_id", "click_timestamp", "click_deviceGroup", "click_os", "click_region"]
TINY = "import nextread; nextread.Recommender().process({'article': 'a', 'ts': '2026-01-01'})"


def report(name, count, work, *arguments, **keywords):
    started = time.process_time()
    work(*arguments, **keywords)
    print(f"{name:<36}{(time.process_time() - started) / count * 1e6:8.1f} µs", flush=True)


def one_by_one(events):
    recommender = nextread.Recommender(format="g1")
    for event in events:
        recommender.process(event)


def ask(recommender, events):
    for event in events:
        recommender.recommend(reader=event["user_id"], article=event["click_article_id"])


def process_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(path):
    frame = pd.read_csv(path)[[*COLUMNS, "click_referrer_type"]].sort_values("click_timestamp", kind="stable")
    table = pa.table(frame)
    dicts = table.to_pylist()
    nextread.replay(frame[:1000], format="g1")  # loads the kernels
    warm = nextread.Recommender(format="g1")
    warm.process(dicts[:SINGLE_CALLS])
    ask(warm, dicts[:1])
    print(f"{len(frame):,} events")
    report("replay, file", len(frame), nextread.replay, path, format="g1")
    for name, events in (("dicts", dicts), ("pandas", frame), ("Arrow", table)):
        report(f"replay, {name}", len(frame), nextread.replay, events, format="g1")
        report(f"process, {name}", len(frame), nextread.Recommender(format="g1").process, events)
    report("process, one dict a call", SINGLE_CALLS, one_by_one, dicts[:SINGLE_CALLS])
    report("process, one pandas row a call", 1000, one_by_one, [frame[at : at + 1] for at in range(1000)])
    report("process, one Arrow row a call", 1000, one_by_one, [table.slice(at, 1) for at in range(1000)])
    report("recommend", SINGLE_CALLS, ask, warm, dicts[:SINGLE_CALLS])
    print(f"a new process, one event: {process_seconds('-c', TINY):.2f} s")
    print(f"nextread replay: {process_seconds('-m', 'nextread', 'replay', path, '--format', 'g1'):.2f} s")


if __name__ == "__main__":
    main(sys.argv[1])
