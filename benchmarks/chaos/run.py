"""One run: a deployment, its traffic, some faults and the checks."""

import random
import time

from benchmarks.chaos.faults import Chaos, ClusterChaos, PartitionedChaos
from benchmarks.chaos.outcome import COMMON, compare, long_stalls
from tests.support.three_brokers import ThreeBrokers
from tests.support.workers import Deployment


def disturb(broker, prefix, folder, faults, *, seed, dedup=True, partitioned=False):
    """Run `faults` under traffic, and return how the outcome differs from an undisturbed run's."""
    kind = PartitionedChaos if partitioned else ClusterChaos if isinstance(broker, ThreeBrokers) else Chaos
    with Deployment(broker, prefix, folder, config=kind.config, models=(COMMON,)) as deployment:
        chaos = kind(deployment, seed, dedup)
        pauses = random.Random(seed)
        for _ in range(kind.most - 1):
            chaos.join_or_leave()
        chaos.workers[0].in_group()
        chaos.traffic.start()
        for fault in faults:
            time.sleep(pauses.uniform(0.5, 2.5))
            print(f"{time.strftime('%T')} {fault}, after {len(chaos.traffic.events):,} events", flush=True)
            getattr(chaos, fault)()
        time.sleep(1)
        assert chaos.traffic.is_alive()
        chaos.traffic.ended.set()
        chaos.traffic.join()
        differences = compare(deployment, chaos.traffic.events)
        if chaos.outages:
            differences += long_stalls(chaos.outages, chaos.traffic, deployment.records("recommendations"))
        differences += [f"a worker ended:\n{each.log}" for each in chaos.workers if each.process.poll() is not None]
        differences += [f"a worker logged:\n{each.log}" for each in deployment.workers if "Traceback" in each.log]
        return differences + [f"a gap:\n{each.log}" for each in deployment.workers if "Alarm gap" in each.log]
