import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from nextread.config.kafka import Kafka

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile("steady", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("steady")


def pytest_configure():
    for name in [name for name in os.environ if name.startswith("NEXTREAD_")]:
        del os.environ[name]  # a developer's own settings could point a test at a real cluster


@pytest.fixture(scope="session", autouse=True)
def _start_early(request):
    if any("bounds_checked" in test.fixturenames for test in request.session.items):
        request.getfixturevalue("bounds_checked")


@pytest.fixture(scope="session")
def bounds_checked(tmp_path_factory):
    """Numba checks bounds only when asked, so the engine's tests run again that way, with kernels of their own.

    Compiling those is slow, so it goes on beside the other tests. Gives the process and the file of its output.
    """
    tests = ["tests/engine/test_eviction.py", "tests/engine/readers/test_sessions.py", "tests/models/test_contract.py"]
    folder, environment = tmp_path_factory.mktemp("bounds"), {**os.environ, "NUMBA_BOUNDSCHECK": "1"}
    options = ["-qx", "-W", "error::pytest.PytestUnraisableExceptionWarning", f"--basetemp={folder / 'tests'}"]
    command = ["nice", sys.executable, "-m", "pytest", *options, *tests]
    with open(folder / "log", "w") as log, subprocess.Popen(command, env=environment, stdout=log, stderr=log) as run:
        yield run, folder / "log"
        run.kill()


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """The broker that all tests share; each keeps to its own `prefix`. TEST_KAFKA_BROKER names one that runs."""
    from tests.support.broker import Broker, Cluster

    if address := os.environ.get("TEST_KAFKA_BROKER"):
        cluster = Cluster(address)
        assert cluster.answers(), f"No broker answers at TEST_KAFKA_BROKER={address}; start it, or unset the variable."
        yield cluster
    else:
        with Broker(tmp_path_factory.mktemp("broker")) as started:
            yield started


@pytest.fixture
def own_broker(tmp_path_factory):
    """A broker that this test may `stop` and `start`."""
    from tests.support.broker import Broker

    with Broker(tmp_path_factory.mktemp("broker")) as started:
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
