"""Shortens the first start on a machine: a second process compiles the engine while this one compiles `blend`.

The two take about equally long. Numba compiles one function at a time in a process, so a thread would not help.
"""

import inspect
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from nextread.engine import step
from nextread.kernels.cache import is_cached
from nextread.models.blend import Blend
from nextread.store.visit import Visit

# It ends when its input closes, so it never outlives the process that started it.
_COMPILE_STEP = """
import os, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.events.views import Views
Engine(Settings(models=("most-read",))).process(Views.of([{"article": "a", "ts": 1}]))
os._exit(0)
"""


@contextmanager
def compiling_step_meanwhile(models: tuple[str, ...]) -> Iterator[None]:
    """If the other process fails, nothing is lost: this one then compiles the step when it first needs it."""
    with ExitStack() as stack:
        child = None
        if any(model.partition(":")[0] == Blend.name for model in models) and _has_two_cores() and _is_first_start():
            with suppress(OSError):
                child = stack.enter_context(_start_child())
        yield
        if child:
            child.wait()


def _start_child() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _COMPILE_STEP],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )


def _has_two_cores() -> bool:
    return (len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1) > 1


def _is_first_start() -> bool:
    return not is_cached(inspect.unwrap(step.run)) and not is_cached(Blend.hooks.rank, Blend, Visit)
