import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextread.engine import step
from nextread.kernels import simd
from nextread.kernels.jit import kernel, mix
from nextread.kernels.pools import KeyIndex, add_key, find_key, remove_key
from tests.support.engines import batch, engine_for, traffic


@kernel
def toggle(index, value):
    slot = find_key(index, mix(value, 1))
    if slot:
        remove_key(index, slot)
        return -slot
    return add_key(index, mix(value, 1))


@given(st.lists(st.integers(0, 80), max_size=400))
def test_a_key_keeps_its_slot_while_the_index_grows_and_shrinks(values):
    index, slots = KeyIndex(100), {}
    for value in values:
        slot = toggle(index, value)
        if value in slots:
            assert slot == -slots.pop(value)
        else:
            assert 0 < slot not in slots.values()
            slots[value] = slot


@kernel
def apply_all(values, logs, powers):
    simd.store(logs, 0, simd.rough_log2(simd.load(values, 0)))
    simd.store(powers, 0, simd.exp2(0 - simd.load(values, 0)))
    return simd.total(simd.load(values, 0))


def test_the_quick_logarithm_and_power_are_as_near_as_they_say():
    values, (logs, powers) = np.geomspace(0.01, 50, 16, dtype=np.float32), np.zeros((2, 16), np.float32)
    assert apply_all(values, logs, powers) == pytest.approx(values.sum())
    assert logs == pytest.approx(np.log2(values), abs=0.09)
    assert powers == pytest.approx(np.exp2(-values), rel=0.003)


def test_one_compiled_step_serves_every_mix_of_models():
    for models in (("most-read",), ("blend", "session-knn")):
        engine_for(*models).process(batch(traffic(0, 50)))
    assert len(step.run.signatures) == 1


def test_no_kernel_reads_or_writes_outside_its_arrays(bounds_checked):
    run, log = bounds_checked
    assert run.wait() == 0, log.read_text()[-3000:]


def test_a_worker_has_loaded_every_kernel_before_its_first_view():
    script = """
import gc, numba
from nextread.config.kafka import Kafka
from nextread.config.settings import Settings
from nextread.streams.worker import load_kernels
from nextread.models.registry import model_classes
load_kernels(Settings(models=tuple(model_classes())))
load_kernels(Settings(format="snowplow", kafka=Kafka(reader_copies=2)))
kernels = [each for each in gc.get_objects() if isinstance(each, numba.core.registry.CPUDispatcher)]
print([each.__name__ for each in kernels if each.stats.cache_path and not each.signatures], len(kernels) > 100)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[] True\n", done.stderr


def test_a_cap_on_virtual_memory_is_named():
    program = (
        "import resource; from nextread.kernels.jit import reserve; "
        "resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30)); reserve(16 << 30, 'u1')"
    )
    last_line = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "UserError" in last_line
    assert "ulimit -v" in last_line
