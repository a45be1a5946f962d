"""`make fresh-install`: what a user installs works away from the checkout, with the newest dependencies allowed.

It takes minutes, so its name keeps it out of `make test`. Both ways install the last commit.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.workers import Deployment

ROOT = Path(__file__).resolve().parents[1]


def from_git(folder):
    commit = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD"], text=True).strip()
    return f"git+{ROOT.as_uri()}@{commit}"


def from_wheel(folder):
    subprocess.run(["git", "clone", "-q", ROOT, folder / "clone"], check=True)
    subprocess.run([sys.executable, "-m", "uv", "build", "-q", "-o", folder / "dist", folder / "clone"], check=True)
    [wheel] = (folder / "dist").glob("*.whl")
    return wheel


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_the_demo_and_a_worker_run(source, broker, prefix, tmp_path, monkeypatch):
    programs = tmp_path / "venv" / "bin"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "pip", "install", "-q", source(tmp_path)], check=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setattr(sys, "executable", os.fspath(programs / "python"))  # which workers are started with

    assert "most-read" in subprocess.check_output([programs / "nextread", "demo"], text=True)
    with Deployment(broker, prefix, tmp_path, models=()) as deployment:
        worker = deployment.start(program=[programs / "nextread"])
        deployment.send([{"reader": "ann", "article": "storm"}, {"reader": "bob", "article": "derby"}])

        assert ["storm"] in [each["items"] for each in deployment.read("recommendations", at_least=2)]
        assert "<html" in worker.get("/")
        assert worker.get("/static/status.js")
        worker.stop()
