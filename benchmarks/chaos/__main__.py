"""Run faults on the embedded log, on one broker, on three, and with partitioned readers. Check each outcome."""

import argparse
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.chaos.embedded import EMBEDDED_FAULTS, disturb_embedded
from benchmarks.chaos.faults import CLUSTER_FAULTS, FAULTS, PARTITIONED_FAULTS
from benchmarks.chaos.outcome import GRACE_S
from benchmarks.chaos.run import disturb
from tests.support.broker import Broker
from tests.support.three_brokers import ThreeBrokers

ON_THREE = [*CLUSTER_FAULTS, "kill_ingester", "kill_while_refused"]
WHEN_PARTITIONED = [*FAULTS, *PARTITIONED_FAULTS]


def plan(options):
    """Each run's brokers, whether it is partitioned, and its faults. Those that are named make one run."""
    if options.faults:
        needed = 3 if set(options.faults) & set(CLUSTER_FAULTS) else 1
        return [(needed if options.brokers is None else options.brokers, options.partitioned, options.faults)]
    runs = [(0, False, EMBEDDED_FAULTS), (1, False, FAULTS), (3, False, ON_THREE), (1, True, WHEN_PARTITIONED)]
    if options.partitioned or options.brokers is not None:
        runs = [run for run in runs if options.brokers in (None, run[0]) and options.partitioned == run[1]]
    runs = [(brokers, partitioned, faults * options.passes) for brokers, partitioned, faults in runs]
    for *_, faults in runs:
        random.Random(options.seed).shuffle(faults)
    return runs


def main():
    known = {
        0: EMBEDDED_FAULTS,
        1: FAULTS,
        3: [*CLUSTER_FAULTS, *(fault for fault in FAULTS if fault != "restart_broker")],
    }
    parser = argparse.ArgumentParser(prog="make chaos", description=__doc__)
    names = ", ".join(dict.fromkeys(WHEN_PARTITIONED + CLUSTER_FAULTS + EMBEDDED_FAULTS))
    parser.add_argument("faults", nargs="*", help=f"by default, all in a seeded order: {names}")
    parser.add_argument("--brokers", type=int, choices=known, help="only the run on this many; 0 is the embedded log")
    parser.add_argument("--partitioned", action="store_true", help="only the run with `kafka.reader_copies = 2`")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--passes", type=int, default=2, help="how often each fault comes")
    parser.add_argument("--no-dedup", action="store_true", help="no de-duplication on Kafka, to see the check fail")
    options = parser.parse_args()
    if options.partitioned and options.brokers not in (None, 1):
        parser.error("--partitioned runs on one broker")
    differences = []
    for brokers, partitioned, faults in plan(options):
        if unknown := set(faults) - set(WHEN_PARTITIONED if partitioned else known[brokers]):
            parser.error(f"on {brokers} broker(s) there is no fault {', '.join(sorted(unknown))}")
        print(
            f"On {brokers} broker(s){', partitioned' * partitioned}:" if brokers else "On the embedded log:", flush=True
        )
        with tempfile.TemporaryDirectory(prefix="nextread-chaos-") as folder:
            if brokers:
                with (ThreeBrokers if brokers == 3 else Broker)(Path(folder)) as cluster:
                    found = disturb(
                        cluster,
                        "",
                        folder,
                        faults,
                        seed=options.seed,
                        dedup=not options.no_dedup,
                        partitioned=partitioned,
                    )
            else:
                found = disturb_embedded(folder, faults, seed=options.seed)
        print("\n".join(found) or "Exact: counts, cases, figures and lists are those of an undisturbed run.")
        if not found and set(faults) & set(CLUSTER_FAULTS):
            print(f"No stall in lists outlasted Kafka's own by more than {GRACE_S} s.")
        differences += found
    sys.exit(bool(differences))


if __name__ == "__main__":
    main()
