"""The short form of `make chaos`."""

import json
from types import SimpleNamespace

import pytest

from benchmarks.chaos.embedded import disturb_embedded
from benchmarks.chaos.outcome import Outage, long_stalls
from benchmarks.chaos.run import disturb

FAULTS = ["pause", "add_partitions", "kill_while_refused", "restart_broker", "remake_input", "crash_in_snapshot"]


def test_counts_cases_and_lists_survive_faults(own_broker, tmp_path):
    assert disturb(own_broker, "", tmp_path, FAULTS, seed=1) == []


@pytest.mark.slow
def test_kills_leave_the_embedded_counts_exact_and_every_acknowledged_event_there(tmp_path):
    assert disturb_embedded(tmp_path, ["kill", "kill_in_snapshot"], seed=1) == []


def test_the_check_fails_without_dedup(broker, prefix, tmp_path):
    differences = disturb(broker, prefix, tmp_path, ["kill_while_refused"], seed=1, dedup=False)
    assert any("views over 20d: total" in difference for difference in differences)


@pytest.mark.parametrize(("listed_s", "too_long"), [(119.5, False), (120.5, True)])
def test_one_late_list_is_a_stall_even_while_others_flow(listed_s, too_long):
    events = [{"site": "s", "reader": "r", "article": "a", "ts": ts} for ts in range(3)]
    traffic = SimpleNamespace(events=events, offered_s=[101, 102, 200], waited_s=[0, 0, 0])
    # The second list is sent again much later, and the third is late for another reason.
    records = [
        SimpleNamespace(value=json.dumps(events[ts] | {"after": "a"}), timestamp=at_s * 1000)
        for ts, at_s in [(0, listed_s), (1, 103), (1, 140), (2, 300)]
    ]
    outage = Outage("broker 1 frozen", started_s=100, ended_s=150, failover_s=9)
    assert bool(long_stalls([outage], traffic, records)) == too_long
