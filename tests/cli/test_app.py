import os
import subprocess
import sys

import pytest

from tests.support.broker import free_port

HEAVY = {"aiohttp", "aiokafka", "faust", "kafka", "matplotlib", "numba", "numpy", "pyarrow", "rich", "scipy", "torch"}


def test_help_lists_the_commands_and_loads_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "nextread", "--help"], capture_output=True, text=True
    )

    loaded = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & HEAVY
    listed = {line.split()[0] for line in done.stdout.partition("Commands:\n")[2].splitlines()}
    assert listed >= {"demo", "run", "replay", "evaluate", "feed", "check", "tail", "forget", "withdraw"}


def test_help_cuts_no_summary_short(nextread):
    commands = nextread("--help").stdout.partition("Commands:")[2]
    assert "differences are real." in " ".join(commands.split())
    assert "..." not in commands


def test_results_are_utf8_in_any_locale(nextread, tmp_path):
    (tmp_path / "views.csv").write_text("reader,article,ts\nann,café,2026-03-14T09:00Z\n", "utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert '"café"' in nextread("check", tmp_path / "views.csv", "--json", env=ascii_only, encoding="utf-8").stdout


def test_a_wrong_flag_gets_the_near_one(nextread):
    assert "--follow" in nextread("tail", "metrics", "--folow", code=2).stderr


@pytest.mark.parametrize(
    "command", [["run", "--port", "0"], ["tail", "metrics"], ["forget", "ann"], ["withdraw", "a1"]]
)
def test_an_unreachable_broker_gets_one_message(nextread, command):
    address = f"127.0.0.1:{free_port()}"

    done = nextread(*command, "--broker", address, code=2)

    assert done.stdout == ""
    [message] = [line for line in done.stderr.splitlines() if " INFO " not in line]
    assert message.startswith(f"Error: Cannot use the broker at {address}: connection refused.")
