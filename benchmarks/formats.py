"""How fast each format is decoded, and what reading files costs in CPU and memory.

python benchmarks/formats.py           every preset, from records in memory; heartbeats; small batches
python benchmarks/formats.py --files   G1 in each kind of file, and ten times G1 in and out of order
"""

import argparse
import json
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute
from pyarrow import csv, parquet

from nextread.config.settings import Settings
from nextread.events.decode import Decoder
from nextread.offline.files import Log

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
TARGET_EVENTS_A_SECOND = 50_000
TARGET_BYTES_A_VIEW = 100
SAMPLES = [
    ("snowplow", "formats/snowplow-site.tsv"),
    ("snowplow", "formats/snowplow-enriched.tsv"),
    ("snowplow", "formats/snowplow-enriched.jsonl"),
    ("segment", "formats/segment-from-spec.jsonl"),
    ("rudderstack", "formats/rudderstack.jsonl"),
    ("ga4", "formats/ga4-bigquery.jsonl"),
    ("parsely", "formats/parsely-from-spec.jsonl"),
    ("plista", "plista/newsreel-2014-07-01.idomaar.txt"),
]
# What marks a page view in the samples, and what a heartbeat has in its place.
HEARTBEATS = {
    "snowplow": (b"\tpage_view\t", b"\tpage_ping\t"),
    "segment": (b'"type":"page"', b'"type":"track","event":"Heartbeat"'),
    "ga4": (b'"page_view"', b'"user_engagement"'),
    "parsely": (b'"pageview"', b'"heartbeat"'),
}


def decode_cost_us(format, make_records, batch):
    """The best of a few runs, since a machine is seldom quiet."""
    decoder, costs = Decoder(Settings(format=format)), []
    for run in range(7):
        records = list(make_records(random.Random(run)))
        began = time.process_time()
        for start in range(0, len(records), batch):
            decoder.decode(records[start : start + batch])
        costs.append((time.process_time() - began) / len(records) * 1e6)
    return min(costs)


def native_records(context, chance):
    for index in range(20_000):
        event = {"site": "daily", "reader": f"r{chance.randrange(10**6)}", "ts": 1_700_000_000_000 + index}
        event["article"] = f"a{int(chance.paretovariate(0.5)) % 30_000}"
        fields = ("device", "os", "region", "referrer") if context else ()
        yield json.dumps(event | {name: str(chance.randrange(9)) for name in fields}).encode()


def tracker_records(name, chance):
    """A sample's lines, repeated. One in ten has URLs, and one in 200 a user agent, that were never seen before."""
    for line in islice(cycle((DATA / name).read_bytes().splitlines()), 4_000):
        if chance.random() < 1 / 10:
            line = re.sub(rb"(https?://[\w.:]+/)", rb"\g<1>%d/" % chance.randrange(10**9), line)
        if chance.random() < 1 / 200:
            line = line.replace(b"Mozilla/5.0 (", b"Mozilla/5.0 (%d; " % chance.randrange(10**9))
        yield line


def presets():
    print(f"{'format':<13}{'records':<36}{'batch':>7}{'µs each':>9}{'events/s':>11}")
    rows = [
        ("native", f"{4 + 4 * context} fields", partial(native_records, context), batch)
        for context in (False, True)
        for batch in (20, 200, 20_000)
    ]
    rows += [(format, Path(name).name, partial(tracker_records, name), 2_000) for format, name in SAMPLES]
    slowest = 0.0
    for format, name, records, batch in rows:
        cost = decode_cost_us(format, records, batch)
        slowest = max(slowest, cost)
        print(f"{format:<13}{name:<36}{batch:>7,}{cost:>9.2f}{1e6 / cost:>11,.0f}")
    heartbeats()
    trickle()
    return 1e6 / slowest >= TARGET_EVENTS_A_SECOND


def with_heartbeats(format, name, beats, chance):
    """A sample's page views, each followed by copies of itself as heartbeats."""
    view, heartbeat = HEARTBEATS[format]
    views = [line for line in tracker_records(name, chance) if view in line]
    for line in views[:1_000]:
        yield line
        yield from (line.replace(view, heartbeat) for _ in range(beats))


def heartbeats():
    print(f"\n{'format':<13}{'µs a view, in batches of 2,000':<36}{'alone':>7}{'with 5 heartbeats':>20}")
    for format, name in SAMPLES:
        if format in HEARTBEATS and HEARTBEATS[format][0] in (DATA / name).read_bytes():
            alone, among = (
                (beats + 1) * decode_cost_us(format, partial(with_heartbeats, format, name, beats), 2_000)
                for beats in (0, 5)
            )
            print(f"{format:<13}{Path(name).name:<36}{alone:>7.1f}{among:>20.1f}")


def trickle():
    print(f"\n{'format':<13}{'µs a batch':<36}{'of 1':>7}{'of 5':>9}")
    snowplow = partial(with_heartbeats, *SAMPLES[0], 0)
    for format, records in [("native", partial(native_records, False)), ("snowplow", snowplow)]:
        few = partial(first_500, records)
        one, five = (batch * decode_cost_us(format, few, batch) for batch in (1, 5))
        print(f"{format:<49}{one:>7.1f}{five:>9.1f}")


def first_500(make_records, chance):
    return islice(make_records(chance), 500)


def read(format, paths):
    """Runs in a process of its own, so that the peak memory is this log's."""
    start = time.process_time()
    views = sum(map(len, Log(paths, Settings(format=format))))
    print(json.dumps([views, time.process_time() - start, peak_bytes()]))


def peak_bytes():
    """Linux's `ru_maxrss` starts from the parent's, and its `VmHWM` does not."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure(name, format, *paths):
    command = [sys.executable, __file__, "--read", format, *map(str, paths)]
    views, seconds, peak = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    print(f"{name:<34}{views:>12,}{seconds / views * 1e6:>9.2f}{peak / 1e6:>9.0f}{peak / views:>14.0f}", flush=True)
    return peak / views


def files(folder):
    days = sorted((DATA / "g1").glob("clicks-day-*"))
    names = {"user_id": "reader", "click_article_id": "article", "click_timestamp": "ts"}
    g1 = pa.concat_tables(map(csv.read_csv, days)).select(list(names)).rename_columns(names)
    print(f"{'files':<34}{'views':>12}{'µs each':>9}{'peak MB':>9}{'bytes a view':>14}")
    measure("G1 as published", "g1", *days)
    csv.write_csv(g1, folder / "g1.csv")
    parquet.write_table(g1, folder / "g1.parquet")
    with (folder / "g1.jsonl").open("w") as file:
        file.writelines(json.dumps(row) + "\n" for batch in g1.to_batches() for row in batch.to_pylist())
    for name in ("g1.csv", "g1.parquet", "g1.jsonl"):
        measure(f"native {name}", "native", folder / name)

    # Ten times the days, with readers and articles of their own.
    shifts = {"reader": 10**6, "article": 10**6, "ts": 8 * 86_400_000}
    large = {name: np.concatenate([g1[name].to_numpy() + by * i for i in range(10)]) for name, by in shifts.items()}
    orders = {"in order": large["ts"].argsort(), "shuffled": np.random.default_rng(1).permutation(len(large["ts"]))}
    sizes = []
    for name, order in orders.items():
        csv.write_csv(pa.table({column: values[order] for column, values in large.items()}), folder / "large.csv")
        sizes.append(measure(f"ten times G1, {name}", "native", folder / "large.csv"))
    return max(sizes) <= TARGET_BYTES_A_VIEW


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--files", action="store_true")
    parser.add_argument("--read", nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.read:
        return read(arguments.read[0], arguments.read[1:])
    if not DATA.is_dir():
        sys.exit("This needs the public logs and samples in ../shared/data.")
    with tempfile.TemporaryDirectory() as folder:
        if not (files(Path(folder)) if arguments.files else presets()):
            sys.exit("A target is missed.")


if __name__ == "__main__":
    main()
