import importlib
import os
import subprocess
import sys
from pathlib import Path

import grimp
import numba

from nextread.kernels.cache import source_files

KERNEL = """
from nextread.kernels.jit import kernel
from .sums import (
    add,
)

@kernel
def run(value):
    return add(value)
"""
SUMS = """
from nextread.kernels.jit import inner
from theirs import constants

@inner
def add(value):
    return value + constants.STEP
"""


def test_a_kernel_is_compiled_again_when_anything_that_it_imports_changes_and_only_then(tmp_path):
    package = tmp_path / "theirs"
    package.mkdir()
    for name, source in {"__init__": "", "main": KERNEL, "sums": SUMS, "constants": "STEP = 1"}.items():
        (package / f"{name}.py").write_text(source)

    def result_and_cache_hits():
        script = "from theirs.main import run; print(run(1), sum(run.stats.cache_hits.values()))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path, env=environment).split()

    assert result_and_cache_hits() == [b"2", b"0"]
    (package / "unrelated.py").write_text("STEP = 3")
    assert result_and_cache_hits() == [b"2", b"1"]
    (package / "constants.py").write_text("STEP = 5")
    assert result_and_cache_hits() == [b"6", b"0"]


def test_every_import_of_the_project_is_followed():
    graph = grimp.build_graph("nextread", cache_dir=None)
    for module in ("nextread.streams.worker", "nextread.models.blend", "nextread.offline.replay"):
        importlib.import_module(module)
        upstream = {Path(importlib.util.find_spec(name).origin) for name in graph.find_upstream_modules(module)}
        assert len(upstream) > 10
        assert upstream <= source_files(module)


def test_the_users_own_numba_code_keeps_its_cache_folder():
    importlib.import_module("nextread.engine.step")
    assert os.environ.get("NUMBA_CACHE_DIR", "") == numba.config.CACHE_DIR
