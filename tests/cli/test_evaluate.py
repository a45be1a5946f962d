import json
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import closing, contextmanager

import psutil
import pytest
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from nextread.config.load import load_settings
from nextread.durations import HOUR_MS
from nextread.models.registry import model_classes
from nextread.offline.simulation import Newsroom
from tests.support.simulated import write_files
from tests.support.waiting import wait_until

MARKUP = "</svg><b>$\\x$ & 新闻"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    traffic = Newsroom(1, views_an_hour=500).advance(20 * HOUR_MS)
    renamed = traffic.articles[0].category
    traffic.articles[:] = [
        replace(each, category=MARKUP) if each.category == renamed else each for each in traffic.articles
    ]
    views, articles = write_files(traffic, tmp_path_factory.mktemp("log"))
    return views, "--articles", articles


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return tmp_path_factory.mktemp("report") / "report.html"


@pytest.fixture(scope="module")
def results(nextread, files, report):
    return json.loads(nextread("evaluate", *files, "--periods", 40, "--json", "--report", report).stdout)


@contextmanager
def opened(path):
    """The page in Chromium at a phone's width. It may ask for nothing else, and must not scroll sideways."""
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=shutil.which("chromium"))) as browser,
    ):
        page, requests = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.set_default_timeout(120_000)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        yield page
        assert requests == [path.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def titles(page):
    return [figure.get_attribute("aria-label") for figure in page.locator("[role=img]:has(svg path)").all()]


def test_by_default_every_streaming_model_is_compared_on_the_same_cases(results):
    assert results["models"].keys() == results["frozen"].keys() >= model_classes().keys()
    rows = [*results["models"].values(), *results["frozen"].values()]
    assert {row["cases"] for row in rows} == {results["protocol"]["test"]["cases"]}
    assert all(row["cpu_us"] > 0 and len(row["by_period"]) == len(results["period_starts"]) for row in rows)
    assert results["models"][results["winner"]]["hr@5"] > results["models"]["most-read"]["hr@5"]
    assert list(results["sweeps"]["intra-inter"]) == ["window", "inter_window", "recent", "alpha", "periods"]


def test_events_are_counted_as_replay_counts_them_and_the_config_loads(nextread, files, results, tmp_path):
    (config := tmp_path / "nextread.toml").write_text(results["config"])
    replayed = json.loads(nextread("replay", *files, "--config", config, "--json").stdout)
    assert replayed["events"] == results["events"]
    assert list(replayed["models"]) == [results["models"][results["winner"]]["chosen"]]


def test_the_table_ends_with_the_config_and_one_job_gives_the_same(nextread, files, results, tmp_path):
    arguments = "--periods", 40, "--jobs", 1, "--site", "daily", "--model", "transitions", "--model", "most-read"
    done, row = nextread("evaluate", *files, *arguments), results["models"]["transitions"]
    lines = [line.split()[:3] for line in done.stdout.splitlines()]
    assert [row["chosen"], f"{row['mean']:.4f}", f"{row['hr@5']:.3f}"] in lines
    assert "2 of 2 done" in done.stderr
    (config := tmp_path / "nextread.toml").write_text("\n".join(done.stdout.splitlines()[-2:]))
    assert list(tomllib.loads(config.read_text())) == ["sites"]
    assert load_settings(config, {}).of_site("daily").models[0].startswith(("transitions:", "most-read:"))


def test_the_report_shows_the_results_and_keeps_text_as_text(results, report):
    with opened(report) as page:
        assert page.locator("#config").inner_text() == results["config"]
        for table in ("models", "frozen"):
            cells = page.locator(f"#{table} td b").all_inner_texts()
            assert cells == [cell for name, row in results[table].items() for cell in (name, f"{row['mean']:.4f}")]
        assert set(titles(page)) >= {
            *("Precision in each period", "The range over the periods", "Accuracy against CPU"),
            *(
                "The window",
                "The window between sessions",
                "Alpha",
                "The number of periods",
                "By the length of the list",
            ),
            *("By position in the session", "By the article's age", "By category", "New and returning readers"),
        }
        assert page.locator("svg:visible text").all_text_contents().count(MARKUP) == 2
        assert page.locator("#models tr:has(mark) b").first.inner_text() == results["winner"]
        for media, width in ("print", 700), ("screen", 390):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            parts = page.locator(".accuracy td:visible, svg:visible")
            assert parts.evaluate_all("all => Math.max(...all.map(one => one.getBoundingClientRect().right))") <= width
        assert MARKUP in page.locator("#groups td").all_text_contents()


def test_a_replays_report_agrees_with_its_figures(nextread, files, tmp_path):
    arguments = "--model", "transitions", "--model", "most-read", "--json", "--report", tmp_path / "replay.html"
    figures = json.loads(nextread("replay", *files, *arguments).stdout)["models"]
    with opened(tmp_path / "replay.html") as page:
        for name, row in figures.items():
            cells = page.locator("#models tr", has_text=name).locator("td").all_inner_texts()
            assert cells[4:6] == [f"{row['hr@5']:.3f}", f"{row['hr@20']:.3f}"]
        cells = page.locator("#groups td").all_text_contents()
        readers = [int(cells[cells.index(group) + 1].replace(",", "")) for group in ("new", "returning")]
        assert sum(readers) == figures["most-read"]["cases"]
        assert {"Precision in each period", "By category"} <= set(titles(page))


def test_a_comparator_alone_gets_a_table_and_a_report(nextread, files, tmp_path):
    done = nextread("evaluate", *files, "--periods", 10, "--model", "mf:epochs=1", "--report", tmp_path / "mf.html")
    assert "mf:epochs=1,rate=" in done.stdout
    assert "models = " not in done.stdout
    assert "Frozen during each period" in (tmp_path / "mf.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("--report", "/nowhere/report.html"), "Cannot write"), (("--sample", "0.3%"), "too short|nothing to predict")],
)
def test_a_wrong_call_gets_one_message(nextread, files, arguments, message):
    done = nextread("evaluate", *files, *arguments, code=2)
    assert any(part in done.stderr for part in message.split("|"))
    assert not done.stdout


@pytest.mark.parametrize("victim", ["program", "worker"])
def test_a_kill_leaves_no_process_behind(files, victim):
    command = [sys.executable, "-m", "nextread", "evaluate", *files, "--periods", "10000", "--jobs", "2"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as program:
        wait_until(lambda: len(psutil.Process(program.pid).children()) >= 2, timeout=600)
        workers = psutil.Process(program.pid).children()
        (program if victim == "program" else workers[0]).send_signal(signal.SIGKILL)
        errors = program.communicate(timeout=120)[1]  # returns once every process has let go of the pipe
    assert victim == "program" or (program.returncode, "--jobs" in errors) == (2, True)
    assert "Traceback" not in errors
