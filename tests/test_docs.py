"""The manual cannot drift: its configs load, its commands run, and its links lead somewhere."""

import json
import re
import shlex
import subprocess
import urllib.request
import uuid
from pathlib import Path

import pytest
import typer

from nextread.cli.app import app
from nextread.config.load import load_settings
from nextread.durations import HOUR_MS
from nextread.engine.engine import Engine
from nextread.events.decode import Decoder
from nextread.offline.evaluate.search import contenders
from nextread.offline.simulation import START_MS, Newsroom
from tests.support import settings_page
from tests.support.simulated import write_files
from tests.support.workers import Deployment

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
PROGRAM = typer.main.get_command(app)


def blocks(*languages):
    return [
        (page, text) for page in PAGES for language, text in BLOCK.findall(page.read_text()) if language in languages
    ]


def calls(program):
    """The words after `program` in each different line of the shell blocks that starts with it, up to a pipe."""
    start = re.compile(rf"^ *(?:\$ )?(?:\w+=\S+ )*(?:\.venv/bin/)?{program} (.*?)(?: [|>&].*)?$", re.MULTILINE)
    lines = [line for _, text in blocks("sh", "console") for line in start.findall(text.replace("\\\n", " "))]
    return [
        pytest.param(words, id=" ".join(words))
        for words in dict.fromkeys(tuple(shlex.split(line, comments=True)) for line in lines)
    ]


def check(settings):
    Decoder(settings)
    Engine(settings)


@pytest.fixture(scope="module")
def newsroom(broker, tmp_path_factory):
    """A worker that has had some traffic, and stand-ins for the files that the manual names."""
    folder = tmp_path_factory.mktemp("manual")
    traffic = Newsroom(views_an_hour=500).advance(2 * HOUR_MS)
    log, catalogue = write_files(traffic, folder)
    (folder / "readers.txt").write_text("r1\n")
    with Deployment(broker, f"t{uuid.uuid4().hex[:8]}-", folder) as deployment:
        deployment.start()
        deployment.send(traffic.events)
        deployment.records("metrics", at_least=1)
        yield deployment, {"files": [log], "articles": catalogue, "file": folder / "readers.txt"}
    broker.delete(*broker.topics(deployment.prefix))


def test_the_settings_reference_is_current():
    assert settings_page.PAGE.read_text() == settings_page.page(), "run `make settings`"


@pytest.mark.parametrize("text", [pytest.param(text, id=page.stem) for page, text in blocks("toml")])
def test_a_config_loads(text, tmp_path):
    (tmp_path / "nextread.toml").write_text(text)
    check(load_settings(tmp_path / "nextread.toml", {}))


@pytest.mark.parametrize("words", calls("nextread"))
def test_a_command_runs(words, newsroom, tmp_path, monkeypatch):
    """On our own files and broker. One that is slow, endless or needs a new deployment is checked up to its start."""
    (deployment, files), command = newsroom, PROGRAM.commands[words[0]]
    context = command.make_context(words[0], list(words[1:]))
    given = {name: value for name, value in context.params.items() if value}
    if words[0] == "evaluate":  # it also takes the offline comparators
        contenders(given.pop("models", ()), neural=False)
    check(load_settings(None, {key: given.get(key) for key in ("format", "models", "top")}))
    if words[0] in ("run", "demo", "evaluate", "restore") or "follow" in given:
        return
    stand_ins = files | {
        "site": "daily",
        "config": None,
        "format": None,
        "broker": None,
        "data": None,
        "start": str(START_MS + HOUR_MS),
    }
    context.params |= {name: value for name, value in stand_ins.items() if name in given}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEXTREAD_KAFKA_BROKER", deployment.broker.address)
    monkeypatch.setenv("NEXTREAD_KAFKA_PREFIX", deployment.prefix + (tmp_path.name if words[0] == "feed" else ""))
    if "speed" in given:
        context.params["speed"] = max(given["speed"], 7_200)
    with context:
        command.invoke(context)


@pytest.mark.parametrize("words", calls("curl"))
def test_a_request_is_answered(words, newsroom):
    [path] = [word.partition(":6066")[2] for word in words if ":6066" in word]
    body = words[words.index("--json") + 1].encode() if "--json" in words else None
    request = urllib.request.Request(newsroom[0].workers[0].url + path, body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=60) as response:
        assert response.status == 200
        if path.startswith("/v1/recommendations"):
            answer = json.load(response)
            assert all("items" in each for each in answer.get("lists", [answer]))


@pytest.mark.parametrize("words", calls("make"))
def test_a_make_target_exists(words):
    assert subprocess.run(["make", "--dry-run", *words], cwd=ROOT, capture_output=True).returncode == 0


def test_the_records_shown_have_the_fields_that_a_worker_writes(newsroom):
    deployment, _ = newsroom
    deployment.send([{"reader": "r1"}])
    shown = [list(json.loads(text)) for page, text in blocks("json") if page.name == "commands.md"]

    for topic in ("recommendations", "metrics", "rejected"):
        assert sorted(deployment.read(topic, at_least=1)[0]) in map(sorted, shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", BLOCK.sub("", path.read_text()), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
