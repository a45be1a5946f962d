"""How each contender is built, started and watched."""

import hashlib
import os
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.broker import free_port
from tests.support.jars import CACHE, jars
from tests.support.waiting import wait_until

PEERS = Path(__file__).with_name("peers")


class Contender:
    """Processes that read `impressions` and write `recommendations`. `folder` takes their files and their log."""

    share = 1.0  # of the views that are timed
    is_native = True  # whether it gets native events

    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def spawn(self, command, variables=None):
        with open(self.folder / "log", "a") as log:
            environment = os.environ | (variables or {})
            options = {"cwd": self.folder, "env": environment, "stdout": log, "stderr": log, "start_new_session": True}
            self.processes.append(psutil.Popen([str(word) for word in command], **options))

    def check(self):
        if any(process.poll() is not None for process in self.processes):
            raise SystemExit(f"A contender ended by itself:\n{(self.folder / 'log').read_text()[-4_000:]}")

    def cpu_s(self):
        """Of all threads and children, the ended ones too."""
        return self._sum(lambda process: sum(process.cpu_times()[:4]))

    def has_children(self):
        return any(process.children() for process in self.processes)

    def memory_mb(self):
        return self._sum(lambda process: process.memory_info().rss) / 1e6

    def before_peak(self, address):
        pass

    def snapshots(self):
        return None

    @contextmanager
    def paused(self):
        for process in self.processes:
            process.suspend()
        try:
            yield
        finally:
            for process in self.processes:
                process.resume()

    def stop(self, how=signal.SIGKILL):
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, how)
            process.wait()
        self.processes = []

    def _sum(self, measure):
        total = 0
        for process in [each for root in self.processes for each in (root, *root.children(recursive=True))]:
            with suppress(psutil.NoSuchProcess):
                total += measure(process)
        return total


class Nextread(Contender):
    """With default settings, but for the model."""

    def __init__(self, folder, model, workers):
        super().__init__(folder)
        self._model, self._ports = model, [free_port() for _ in range(workers)]

    def start(self, address, variables=None):
        for port in self._ports:
            arguments = ["run", "--broker", address, "--port", port, "--model", self._model]
            self.spawn([sys.executable, "-m", "nextread", *arguments], variables)
        wait_until(self._all_hold_partitions, timeout=600)

    def before_peak(self, address):
        """The peak must hold a snapshot, which by default is due far less often."""
        self.stop(signal.SIGTERM)
        self.start(address, {"NEXTREAD_KAFKA_SNAPSHOT_EVERY": "10s"})

    def snapshots(self):
        return sum(self._metric(port, 'nextread_incidents_total{kind="snapshot"}') for port in self._ports)

    def _all_hold_partitions(self):
        self.check()
        with suppress(OSError):
            return all(self._metric(port, "nextread_partitions") for port in self._ports)

    def _metric(self, port, name):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=60) as response:
            lines = response.read().decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))


class OnSnowplow(Nextread):
    share = 0.2  # each view is 8 kB on the broker
    is_native = False

    def start(self, address):
        super().start(address, {"NEXTREAD_FORMAT": "snowplow"})


class KafkaStreams(Contender):
    def start(self, address):
        libraries = f"{jars(PEERS / 'streams.pom.xml')}/*"
        subprocess.run(["javac", "-cp", libraries, "-d", self.folder, PEERS / "StreamsPeer.java"], check=True)
        self.spawn(["java", "-XX:-UseDynamicNumberOfCompilerThreads", "-cp", f"{libraries}:.", "StreamsPeer", address])

    def cpu_s(self):
        """Without the JIT compiler, which compiles anew at each rate, and which a long run would no longer pay for."""
        [java] = self.processes
        names = {int(task.name): (task / "comm").read_text() for task in Path(f"/proc/{java.pid}/task").iterdir()}
        compilers = [thread for thread in java.threads() if " Compiler" in names.get(thread.id, "")]
        return super().cpu_s() - sum(thread.user_time + thread.system_time for thread in compilers)


class Quix(Contender):
    def start(self, address):
        """In an environment of its own, so that its pins bind nothing of ours."""
        pins, uv = PEERS / "quix.txt", [sys.executable, "-m", "uv", "-q"]
        home = CACHE / f"quix-{hashlib.sha256(pins.read_bytes()).hexdigest()[:12]}"
        subprocess.run([*uv, "venv", "--allow-existing", "-p", sys.executable, home], check=True)
        subprocess.run([*uv, "pip", "install", "-p", home, "-r", pins], check=True)
        self.spawn([home / "bin" / "python", PEERS / "quix_peer.py", address])


class Faust(Contender):
    share = 0.1  # it is ten times slower, and has no JIT to warm

    def start(self, address):
        self.spawn([sys.executable, PEERS / "faust_peer.py", address])


OTHERS = {"kafka-streams": KafkaStreams, "quix": Quix, "faust": Faust}


def contender(name, folder):
    """A peer's name, or a model of ours; `blend+1` adds a second worker, and `blend/snowplow` reads that format."""
    if name in OTHERS:
        return OTHERS[name](folder)
    if name.endswith("/snowplow"):
        return OnSnowplow(folder, name.removesuffix("/snowplow"), 1)
    model, _, more = name.partition("+")
    return Nextread(folder, model, 1 + int(more or 0))
