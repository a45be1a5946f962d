"""Java libraries from Maven Central, fetched once for all checkouts."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nextread"


def _need(program):
    if not shutil.which(program):
        raise RuntimeError(
            f"`{program}` is missing. Kafka needs a Docker engine, or else Java 17 or newer and Maven: "
            "`apt install default-jdk-headless maven`, or `brew install openjdk maven`."
        )


def jars(pom):
    """The folder that holds the dependencies of `pom`."""
    _need("java")
    folder = CACHE / f"jars-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "jars.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            _need("mvn")
            partial = folder.with_suffix(".partial")
            fetch = ["mvn", "-q", "-B", "-f", pom, "dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
            subprocess.run(fetch, check=True)
            partial.rename(folder)
    return folder
