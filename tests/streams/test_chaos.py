"""The short form of `make chaos`."""

from benchmarks.chaos import disturb

FAULTS = ["pause", "add_partitions", "kill_while_refused", "restart_broker", "remake_input", "crash_in_snapshot"]


def test_counts_cases_and_lists_survive_faults(own_broker, tmp_path):
    assert disturb(own_broker, "", tmp_path, FAULTS, seed=1) == []


def test_the_check_fails_without_marks(broker, prefix, tmp_path):
    differences = disturb(broker, prefix, tmp_path, ["kill_while_refused"], seed=1, marks=False)
    assert any("views over 20d: total" in difference for difference in differences)
