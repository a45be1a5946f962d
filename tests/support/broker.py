"""A real single-node Kafka on loopback: in a container where a Docker engine answers, else on the local Java.

`python -m tests.support.broker` keeps one running; name it in TEST_KAFKA_BROKER to save each test run the start.
"""

import functools
import itertools
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from docker.errors import DockerException
from testcontainers.core.container import DockerContainer
from testcontainers.core.docker_client import DockerClient

from tests.support.cluster import Cluster
from tests.support.jars import jars
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

IMAGE = "apache/kafka:4.1.1"
FRUGAL_JVM = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")
SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "OPEN",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1_000,
    "log.cleaner.dedupe.buffer.size": 4_000_000,
    "log.initial.task.delay.ms": 1_000,
    "log.retention.check.interval.ms": 5_000,
    "log.segment.delete.delay.ms": 1_000,
    "num.network.threads": 2,
    "num.io.threads": 4,
}


def _ports():
    """Below the system's range for outgoing connections, any of which could take a port before its server starts."""
    first = 10_000 + os.getpid() % 100 * 200  # so that test processes keep out of each other's way
    return itertools.cycle([*range(first, 30_000), *range(10_000, first)])


_PORTS = _ports()


def free_port():
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


@functools.cache
def docker_answers():
    try:
        return DockerClient().client.ping()
    except (DockerException, OSError):
        return False


class Broker(Cluster):
    """`address` is open to all. `stop` and `start` keep the ports and the data, which lie in `folder`.

    `listeners` adds more, as name: security protocol; `addresses` has theirs. `settings` are the broker's own,
    and `format_with` are arguments of `kafka-storage format`, such as `--add-scram`. The listeners named in `proxied`
    are reached through `proxies`: with `proxied=["OPEN"]`, `proxies["OPEN"].delay_s = 0.3` delays every answer.
    """

    LISTENERS = {"OPEN": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}

    def __init__(self, folder, *, settings=None, listeners=None, proxied=(), format_with=(), jvm=FRUGAL_JVM):
        self.folder, self.log = Path(folder), Path(folder) / "broker.log"
        self._protocols = self.LISTENERS | (listeners or {})
        self._ports = {name: free_port() for name in self._protocols}
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in self._ports.items()}
        self.proxies = {name: Proxy(self._ports[name]) for name in proxied}
        self.addresses |= {name: proxy.address for name, proxy in self.proxies.items()}
        self.settings, self._format_with, self._jvm = SETTINGS | (settings or {}), format_with, jvm
        self._process = self._container = None
        super().__init__(self.addresses.get("OPEN"))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop(kill=True)
        for proxy in self.proxies.values():
            proxy.close()

    def start(self):
        self.launch()
        self.wait_until_up()

    def launch(self):
        self.log.write_text("")
        if docker_answers():
            self._start_container()
        else:
            self._start_java()

    def wait_until_up(self):
        try:
            wait_until(self._is_up, timeout=300)
        except BaseException:
            self.stop(kill=True)
            raise

    def stop(self, *, kill=False):
        if self._container:
            self._container.get_wrapped_container().stop(timeout=0 if kill else 120)
            self._container.stop()
        elif self._process and self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL if kill else signal.SIGTERM)
            self._process.wait()
        self._process = self._container = None

    def _start_java(self):
        script = self._script("127.0.0.1", jars(Path(__file__).with_name("kafka.pom.xml")))
        self._process = subprocess.Popen(["sh", "-c", script], stdin=subprocess.DEVNULL, start_new_session=True)

    def _start_container(self):
        self._container = DockerContainer(
            IMAGE,
            command=[self._script("0.0.0.0", "/opt/kafka/libs")],
            volumes=[(str(self.folder), str(self.folder), "rw")],
            entrypoint=["sh", "-c"],
            user=f"{os.getuid()}:{os.getgid()}",
        )
        # `with_bind_ports` would open them on every interface.
        self._container.ports = {str(port): ("127.0.0.1", port) for port in self._ports.values()}
        self._container.start()

    def _script(self, bind, libraries):
        """Write the broker's settings, and return the shell line that formats its storage once and runs it."""
        settings = {
            "listeners": ",".join(f"{name}://{bind}:{port}" for name, port in self._ports.items()),
            "advertised.listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in self._protocols.items()),
            "controller.quorum.voters": f"1@{self.addresses.get('CONTROLLER')}",
            "log.dirs": self.folder / "data",
            **self.settings,
        }
        properties = self.folder / "server.properties"
        properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items() if value is not None))
        java = ["java", *self._jvm, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{libraries}/*"]
        script = f"exec {shlex.join([*java, 'kafka.Kafka', str(properties)])}"
        if not (self.folder / "data").exists():
            storage = ["kafka.tools.StorageTool", "format", "-t", "bmV4dHJlYWQtdGVzdHMtMQ", "-c", str(properties)]
            script = f"{shlex.join([*java, *storage, *self._format_with])} && {script}"
        return f"exec >{shlex.quote(str(self.log))} 2>&1; {script}"

    def _is_up(self):
        if self._container:
            self._container.reload()
        if self._container.status == "exited" if self._container else self._process.poll() is not None:
            raise RuntimeError(f"The broker ended as it started:\n{self.log.read_text()[-3_000:]}")
        return self.answers()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with tempfile.TemporaryDirectory(prefix="nextread-broker-") as scratch, Broker(scratch) as running:
        print(f"export TEST_KAFKA_BROKER={running.address}", flush=True)
        signal.pause()
