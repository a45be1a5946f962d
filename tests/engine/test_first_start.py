import sys
from pathlib import Path

import pytest

from nextread.engine import first_start
from tests.support.engines import batch, engine_for, traffic


@pytest.fixture
def children(monkeypatch):
    started = []
    start = first_start._start_child
    monkeypatch.setattr(first_start, "_has_two_cores", lambda: True)
    monkeypatch.setattr(first_start, "_start_child", lambda: started.append(start()) or started[-1])
    return started


def test_no_process_is_started_once_the_kernels_are_cached(children):
    engine_for("blend").process(batch(traffic(0, 5)))
    children.clear()
    engine_for("blend")
    assert not children


def test_the_second_process_runs_the_step_to_its_end(children, monkeypatch):
    monkeypatch.setattr(first_start, "_is_first_start", lambda: True)
    monkeypatch.setattr(sys, "path", [*sys.path, Path("notebooks")])
    engine_for("transitions")
    assert not children
    engine_for("blend")
    assert [child.returncode for child in children] == [0]


def test_the_second_process_ends_when_the_first_gives_up(children, monkeypatch):
    monkeypatch.setattr(first_start, "_is_first_start", lambda: True)
    with pytest.raises(LookupError), first_start.compiling_step_meanwhile(("blend",)):
        raise LookupError
    assert [child.returncode for child in children] == [1]
