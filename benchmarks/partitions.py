"""What a worker needs for its share of many readers, with the default model: `python -m benchmarks.partitions`.

One engine counts a week of one partition's traffic, and its readers are copied to the other partitions. New processes
then load the shared snapshot and some partitions, as a starting worker does once it has fetched them.
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import cramjam
import msgspec

from benchmarks.corners import BATCH, Shape, show_target
from benchmarks.memory import resident_mb
from nextread.config.kafka import Kafka
from nextread.config.limits import MOST_READERS, Limits
from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.engine.snapshots.chunks import from_chunks, to_chunks
from nextread.streams.changelog.placement import plan
from nextread.streams.changelog.snapshots import compress
from nextread.streams.ingest.rounds import route
from nextread.streams.records import pack_body

PARTITIONS = 16
SETTINGS = Settings(kafka=Kafka(reader_copies=2), limits=Limits(readers=MOST_READERS // 10))
MOST_PERCENT = {1: 100, 4: 60, 8: 30}  # of the readers, by the number of workers
WARM_BATCHES, TIMED_BATCHES = 300, 100


def new_engine(*, divided=True):
    engine = Engine(SETTINGS)
    engine.warm_up()
    if divided:
        engine.partitions.divide(PARTITIONS)
    return engine


def routed(shape):
    for views in shape.batches():
        route(views, PARTITIONS)
        yield views


def copied(chunks, partition):
    """Partition 0's snapshot as that of another, whose readers have other keys."""
    salt = partition * 0x9E3779B97F4A7C15 % 2**63
    for kind, fields in from_chunks(chunks):
        if kind != "partition":
            fields["keys"] ^= salt
            fields["rows"]["partition"] = partition
        if kind == "keyed":
            fields["rows"]["reader"] ^= salt
        yield kind, fields


def build(readers, folder):
    """Readers come within the week for which they are remembered."""
    engine, own = new_engine(), readers // PARTITIONS
    for views in Shape(views_a_day=own // 2, session=(1, 3), returning=0.3).batches():
        engine.learn(views)
        if (sizes := engine.sizes())["readers"] >= own:
            break
    first = list(engine.partitions.save(0))
    for name in ("shared", *range(PARTITIONS)):
        chunks = engine.snapshot(range(PARTITIONS)) if name == "shared" else to_chunks(copied(first, name))
        (folder / str(name)).write_bytes(msgspec.msgpack.encode(list(map(compress, chunks))))
    shared_mb = (folder / "shared").stat().st_size / 1e6
    apart_mb = sum(file.stat().st_size for file in folder.iterdir()) / 1e6 - shared_mb
    total = sizes["readers"] * PARTITIONS
    print(f"{total:,} readers in {apart_mb:,.0f} MB of snapshots, and {sizes['cells']:,} cells in {shared_mb:,.0f} MB")
    return total


def start(folder, share):
    """Return the readers held; then the resident MB and the seconds of CPU, for the shared state and for the share."""

    def chunks(name):
        return (bytes(cramjam.zstd.decompress(each)) for each in msgspec.msgpack.decode((folder / name).read_bytes()))

    engine = new_engine()
    started = time.process_time()
    engine.restore(chunks("shared"))
    shared_mb = resident_mb()
    restored = time.process_time()
    for partition in share:
        for _ in engine.partitions.load(partition, chunks(str(partition))):
            pass
    return engine.sizes()["readers"], shared_mb, resident_mb(), restored - started, time.process_time() - restored


def replicate():
    """What a view costs a worker that did not process it, on traffic like G1's, in the same process."""
    whole, owner = new_engine(divided=False), new_engine()
    owner.partitions.carry_trails()
    replicas = {"by default": new_engine(divided=False)}
    for held in (PARTITIONS, PARTITIONS // 2, 0):
        replicas[f"holding {held} of {PARTITIONS} partitions"] = replica = new_engine()
        replica.partitions.absent = set(range(held, PARTITIONS))
    seconds, sizes = dict.fromkeys([whole, owner, *replicas.values()], 0.0), {whole: 0, owner: 0}
    filling, follow_s = new_engine(), 0.0
    for number, views in enumerate(islice(routed(Shape()), WARM_BATCHES + TIMED_BATCHES)):
        is_timed, packed = number >= WARM_BATCHES, {}
        for engine in (whole, owner):
            started = time.process_time()
            packed[engine] = (engine.process if is_timed else engine.learn)(views).replicated().pack()
            sizes[engine] += is_timed * len(pack_body([], packed[engine], []))
            seconds[engine] += is_timed * (time.process_time() - started)
        for name, replica in replicas.items():
            started = time.process_time()
            replica.apply(ReplicatedBatch.unpack(packed[whole if name == "by default" else owner]))
            seconds[replica] += is_timed * (time.process_time() - started)
        started = time.process_time()
        batch = ReplicatedBatch.unpack(packed[owner])
        filling.follow(batch.take(batch.views.rows["partition"] == 0), 0)
        follow_s += is_timed * (time.process_time() - started)
    count = TIMED_BATCHES * BATCH
    print(f"Following one partition in a fill: {follow_s / count * 1e6:.2f} µs for each view of all partitions")
    for name, engine in (("by default", whole), ("with trails", owner)):
        print(f"Processing {name}: {seconds[engine] / count * 1e6:.1f} µs, {sizes[engine] / count:.0f} bytes of commit")
    for name, replica in replicas.items():
        print(f"Counting {name}: {seconds[replica] / count * 1e6:.1f} µs a view")


def shares(pool, readers):
    met = True
    with tempfile.TemporaryDirectory(prefix="nextread-partitions-") as name:
        total = pool.submit(build, readers, Path(name)).result()
        for workers, most in MOST_PERCENT.items():
            planned = plan({}, {f"w{number}": [] for number in range(workers)}, PARTITIONS, 2)
            share = max(planned.values(), key=len)
            held, shared_mb, all_mb, shared_s, share_s = pool.submit(start, Path(name), share).result()
            print(f"One worker of {workers}: {shared_mb:,.0f} MB and {shared_s:.1f} s for the shared state, ", end="")
            print(f"{all_mb - shared_mb:,.0f} MB and {share_s:.1f} s for its readers")
            met &= show_target("  % of the readers", 100 * held / total, most)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("shares", "views"))
    parser.add_argument("--readers", type=int, default=20_000_000, help="in all partitions (%(default)s)")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # each in a process of its own
        if arguments.only != "shares":
            pool.submit(replicate).result()
        sys.exit(arguments.only != "views" and not shares(pool, arguments.readers))


if __name__ == "__main__":
    main()
