import logging
import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from nextread.config.kafka import Kafka
from tests.support import parallel

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# A test gets a marker by the fixtures that it uses, directly or not.
MARKED_BY = {
    "server": {"broker", "own_broker", "three_brokers", "secured", "released", "browser"},
    "slow": {"bounds_checked", "embedded"},
}
SLOW_FILES = ("cli/test_evaluate.py",)
# These import torch. Elsewhere, a test that needs it has the marker `comparators`, or an id that NEEDS_TORCH matches.
IMPORT_TORCH = ("offline/comparators/test_comparators.py",)
NEEDS_TORCH = re.compile(r"::test_a_comparator_|test_a_command_runs\[.*gru4rec")

settings.register_profile("steady", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("steady")


def pytest_configure(config):
    parallel.prepare(config)
    for name in [name for name in os.environ if name.startswith("NEXTREAD_")]:
        del os.environ[name]  # a developer's own settings could point a test at a real cluster


def pytest_ignore_collect(collection_path, config):
    """A marker alone would not do: to see it, pytest must import the file, and so torch."""
    if collection_path.as_posix().endswith(IMPORT_TORCH) and "not comparators" in config.option.markexpr:
        return True


def pytest_itemcollected(item):
    for marker, fixtures in MARKED_BY.items():
        if fixtures.intersection(item.fixturenames):
            item.add_marker(marker)
    if item.path.as_posix().endswith(SLOW_FILES):
        item.add_marker("slow")
    if item.path.as_posix().endswith(IMPORT_TORCH) or NEEDS_TORCH.search(item.nodeid):
        item.add_marker("comparators")


@pytest.hookimpl(trylast=True)  # after -k and -m have chosen
def pytest_collection_modifyitems(config, items):
    if any("broker" in item.fixturenames for item in items) and not os.environ.get("TEST_KAFKA_BROKER"):
        parallel.want_broker(config)
    if parallel.is_parallel(config):
        # The longest files go first, so that no process is left with one at the end. A file keeps its own order.
        longest = {item.path for item in items if {"bounds_checked", "own_broker"}.intersection(item.fixturenames)}
        long = {item.path for item in items if item.get_closest_marker("server")}
        items.sort(key=lambda item: (item.path not in longest, item.path not in long))


@pytest.fixture(scope="session", autouse=True)
def _start_early(request):
    if parallel.is_parallel(request.config):
        return  # or each process would start one
    if any("bounds_checked" in test.fixturenames for test in request.session.items):
        request.getfixturevalue("bounds_checked")


@pytest.fixture(autouse=True)
def _forget_log_level():
    """A command that runs in this process sets it."""
    yield
    logging.getLogger("nextread").setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def bounds_checked(pytestconfig, tmp_path_factory):
    """Numba checks bounds only when asked, so the engine's tests run again that way, with kernels of their own.

    Compiling those is slow, so it goes on beside the other tests. Gives the process and the file of its output.
    """
    tests = ["tests/engine/test_eviction.py", "tests/engine/readers/test_sessions.py", "tests/models/test_contract.py"]
    tests.append("tests/engine/test_odd_traffic.py")
    folder, environment = tmp_path_factory.mktemp("bounds"), {**os.environ, "NUMBA_BOUNDSCHECK": "1"}
    options = ["-qx", "-W", "error::pytest.PytestUnraisableExceptionWarning", f"--basetemp={folder / 'tests'}"]
    priority = [] if parallel.is_parallel(pytestconfig) else ["nice"]
    command = [*priority, sys.executable, "-m", "pytest", *options, *tests]
    with open(folder / "log", "w") as log, subprocess.Popen(command, env=environment, stdout=log, stderr=log) as run:
        yield run, folder / "log"
        run.kill()


@pytest.fixture(scope="session")
def broker(pytestconfig, tmp_path_factory):
    """The broker that all tests share; each keeps to its own `prefix`. TEST_KAFKA_BROKER names one that runs."""
    from tests.support.broker import Broker, Cluster

    if address := os.environ.get("TEST_KAFKA_BROKER"):
        cluster = Cluster(address)
        assert cluster.answers(), f"No broker answers at TEST_KAFKA_BROKER={address}; start it, or unset the variable."
        yield cluster
    elif address := parallel.shared_broker(pytestconfig):
        yield Cluster(address)
    else:
        with Broker(tmp_path_factory.mktemp("broker")) as started:
            yield started


@pytest.fixture
def own_broker(tmp_path_factory):
    """A broker that this test may `stop` and `start`."""
    from tests.support.broker import Broker

    with Broker(tmp_path_factory.mktemp("broker")) as started:
        yield started


@pytest.fixture(scope="module")
def three_brokers(tmp_path_factory):
    """A cluster of the module's own, whose brokers can be killed, frozen and fenced."""
    from tests.support.three_brokers import ThreeBrokers

    with ThreeBrokers(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture
def prefix(broker):
    """A new prefix for topics on `broker`, which are deleted after the test."""
    prefix = f"t{uuid.uuid4().hex[:8]}-"
    yield prefix
    broker.delete(*broker.topics(prefix))


@pytest.fixture
def kafka(broker, prefix, monkeypatch):
    """The settings of a new deployment on `broker`. They are in the environment too, so every command has them."""
    monkeypatch.setenv("NEXTREAD_KAFKA_BROKER", broker.address)
    monkeypatch.setenv("NEXTREAD_KAFKA_PREFIX", prefix)
    return Kafka(broker=broker.address, prefix=prefix)


@pytest.fixture
def embedded(tmp_path, monkeypatch):
    """A new deployment on the embedded log. Its folder is in the environment too, so every command has it."""
    from tests.support.embedded import Embedded

    with Embedded(tmp_path) as deployment:
        monkeypatch.setenv("NEXTREAD_KAFKA_DATA", str(deployment.data))
        yield deployment


@pytest.fixture(scope="session")
def nextread():
    """Runs the program to its end: `nextread("replay", path, "--json").stdout`. `code` is the exit code expected."""

    def run(*arguments, code=0, timeout=600, **options):
        command = [sys.executable, "-m", "nextread", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def data():
    """The folder of public logs and trackers' samples."""
    if not DATA.is_dir():
        pytest.skip("needs the public logs and samples in ../shared/data, which are not ours to distribute")
    return DATA
