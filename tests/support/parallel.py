"""Test runs in several processes (`-n`): they share one broker, and kernels are compiled beforehand."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

COMPILE_KERNELS = Path(__file__).parents[2] / "deploy" / "compile_kernels.py"
WANTED, ADDRESS = "broker-wanted", "broker-address"  # files in the shared folder


def is_parallel(config):
    """Whether this is one of several processes that run tests."""
    return hasattr(config, "workerinput")


def shared_broker(config):
    """The address of the broker that the main process started, if it did."""
    if is_parallel(config) and (file := Path(config.workerinput["shared"]) / ADDRESS).exists():
        return file.read_text()


def want_broker(config):
    """Only the other processes collect tests, so they tell the main one that it must start a broker."""
    if is_parallel(config):
        (Path(config.workerinput["shared"]) / WANTED).touch()


class Preparation:
    """Runs in the main process."""

    def __init__(self):
        self._running = ExitStack()
        self._folder = Path(self._running.enter_context(tempfile.TemporaryDirectory(prefix="nextread-tests-")))
        self._is_done = False

    def pytest_configure_node(self, node):
        node.workerinput["shared"] = str(self._folder)

    def pytest_xdist_node_collection_finished(self):
        """No test starts until this returns."""
        if self._is_done:
            return
        self._is_done = True
        # If a kernel does not compile, the tests that need it will say so.
        with subprocess.Popen([sys.executable, COMPILE_KERNELS]):
            if (self._folder / WANTED).exists():
                from tests.support.broker import Broker

                broker = self._running.enter_context(Broker(self._folder))
                (self._folder / ADDRESS).write_text(broker.address)

    def pytest_unconfigure(self):
        self._running.close()


def prepare(config):
    if config.getoption("numprocesses", None) and not is_parallel(config):
        config.pluginmanager.register(Preparation())
