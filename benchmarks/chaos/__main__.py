"""Run faults on the embedded log, on one broker and on three, and check the outcome of each run."""

import argparse
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.chaos.embedded import EMBEDDED_FAULTS, disturb_embedded
from benchmarks.chaos.faults import CLUSTER_FAULTS, FAULTS
from benchmarks.chaos.outcome import GRACE_S
from benchmarks.chaos.run import disturb
from tests.support.broker import Broker
from tests.support.three_brokers import ThreeBrokers

ON_THREE = [*CLUSTER_FAULTS, "kill_ingester", "kill_while_refused"]


def plan(options):
    """The faults for each size of cluster. Those that are named make one run, on three brokers if any needs them."""
    if options.faults:
        needed = 3 if set(options.faults) & set(CLUSTER_FAULTS) else 1
        return {needed if options.brokers is None else options.brokers: options.faults}
    runs = {0: EMBEDDED_FAULTS * options.passes, 1: FAULTS * options.passes, 3: ON_THREE * options.passes}
    for faults in runs.values():
        random.Random(options.seed).shuffle(faults)
    return {brokers: faults for brokers, faults in runs.items() if options.brokers in (None, brokers)}


def main():
    known = {
        0: EMBEDDED_FAULTS,
        1: FAULTS,
        3: [*CLUSTER_FAULTS, *(fault for fault in FAULTS if fault != "restart_broker")],
    }
    parser = argparse.ArgumentParser(prog="make chaos", description=__doc__)
    names = ", ".join(dict.fromkeys(FAULTS + CLUSTER_FAULTS + EMBEDDED_FAULTS))
    parser.add_argument("faults", nargs="*", help=f"by default, all in a seeded order: {names}")
    parser.add_argument("--brokers", type=int, choices=known, help="only the run on this many; 0 is the embedded log")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--passes", type=int, default=2, help="how often each fault comes")
    parser.add_argument("--no-dedup", action="store_true", help="no de-duplication on Kafka, to see the check fail")
    options = parser.parse_args()
    differences = []
    for brokers, faults in plan(options).items():
        if unknown := set(faults) - set(known[brokers]):
            parser.error(f"on {brokers} broker(s) there is no fault {', '.join(sorted(unknown))}")
        print(f"On {brokers} broker(s):" if brokers else "On the embedded log:", flush=True)
        with tempfile.TemporaryDirectory(prefix="nextread-chaos-") as folder:
            if brokers:
                with (ThreeBrokers if brokers == 3 else Broker)(Path(folder)) as cluster:
                    found = disturb(cluster, "", folder, faults, seed=options.seed, dedup=not options.no_dedup)
            else:
                found = disturb_embedded(folder, faults, seed=options.seed)
        print("\n".join(found) or "Exact: counts, cases, figures and lists are those of an undisturbed run.")
        if not found and set(faults) & set(CLUSTER_FAULTS):
            print(f"No stall in lists outlasted Kafka's own by more than {GRACE_S} s.")
        differences += found
    sys.exit(bool(differences))


if __name__ == "__main__":
    main()
