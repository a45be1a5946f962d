"""Blocks seen, clicks and goals over HTTP, in Prometheus and on the status page."""

import csv
import io
import time

import pytest
from playwright.sync_api import expect

from nextread.durations import HOUR_MS
from nextread.engine.metrics.figures import Counts, Period, SiteHour, count_figures
from nextread.engine.outcomes import Verdict
from nextread.offline.simulation import SHORTEST_READ_MS, Newsroom
from nextread.serving.figures import Figures
from tests.support.simulated import views_of

HOSTILE = ["=1+1", "+cmd", "-2", "@SUM(A1)", " \t=1", "a;=1", "a\n=1", '<img src=x>",=é']


@pytest.fixture(scope="module")
def daily(served_for_module):
    experiment = {"name": "autumn", "variants": {"theirs": {"control": True}, "ours": {}}}
    daily = served_for_module(site={"experiment": experiment})
    newsroom = Newsroom(start_ms=int(time.time() * 1000) - 3 * HOUR_MS)
    daily.events, daily.organic = [], [0, 0]
    for _ in range(3 * HOUR_MS // SHORTEST_READ_MS):
        traffic = newsroom.advance(SHORTEST_READ_MS)
        daily.call(daily.engine.update_articles, traffic.articles)
        if traffic.events:
            result = daily.process(views_of(traffic.events))
            figures = count_figures(result, daily.settings)
            daily.call(daily.activity.own.add_figures, figures)
            daily.call(daily.activity.figures.add, figures, 1)
            newsroom.show_records(result.records()[1])
            daily.events += traffic.events
            ours = [event.get("list", "").startswith("ours") for event in traffic.events]
            for rank, verdict, is_ours in zip(result.ranks[:, 0], result.outcomes["verdict"], ours, strict=True):
                if verdict == Verdict.VIEW and rank >= 0 and not is_ours:
                    daily.organic = [daily.organic[0] + 1, daily.organic[1] + (1 <= rank <= 5)]
    daily.shown = sum(event.get("type") == "shown" for event in daily.events)
    daily.goals = sum(event.get("type") == "goal" for event in daily.events)
    daily.clicks = sum("list" in event and "type" not in event for event in daily.events)
    return daily


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))


@pytest.mark.parametrize("stretch", [{}, {"hours": 168}, {"days": 90}])
def test_the_tables_the_points_and_the_csv_all_add_up_to_the_events(daily, stretch):
    wanted = [daily.shown, daily.clicks, daily.goals]
    assert min(wanted) > 50
    report = daily.get("/v1/figures", site="daily", **stretch).json
    blocks = [
        row for row in rows_of(daily.get("/v1/figures.csv", site="daily", **stretch).text) if row["kind"] == "block"
    ]
    points = [dict(zip(Counts.__struct_fields__, point, strict=True)) for point in report["points"]]
    for rows in report["tables"]["placements"], report["tables"]["variants"], blocks, points:
        assert [sum(int(row[name]) for row in rows) for name in ("shown", "clicks", "goals")] == wanted


def test_prometheus_and_the_status_have_the_figures_and_the_organic_accuracy(daily):
    samples = daily.samples()
    for name, wanted in ("blocks_seen", daily.shown), ("block_clicks", daily.clicks), ("goals", daily.goals):
        assert sum(value for key, value in samples.items() if key[0] == f"nextread_{name}_total") == wanted
    cases = samples["nextread_organic_cases_total", "transitions", "daily"]
    assert [cases, samples["nextread_organic_hits_total", "transitions", "daily", "5"]] == daily.organic
    assert cases < samples["nextread_cases_total", "transitions", "daily"]
    scores = daily.get("/v1/status").json["timeline"]["models"][0]
    assert sum(scores["organic"]["hits@5"]) < sum(scores["hits@5"])


def test_one_articles_figures(daily):
    [(article, readers)] = daily.call(daily.engine.most_read, "daily", 1)
    figures = daily.call(Figures(daily.settings, daily.activity).of_article, daily.engine, "daily", article)
    ours = [event for event in daily.events if event.get("list", "").startswith("ours")]
    assert figures.readers == readers
    assert figures.listed.shown == sum(article in event.get("items", ()) for event in ours) > 0
    assert figures.listed.clicks == sum(article == event["article"] for event in ours if "type" not in event)


@pytest.mark.parametrize("query", [{"hours": 169}, {"days": 91}, {"days": 1, "hours": 1}])
def test_a_stretch_that_is_not_kept_is_refused(daily, query):
    assert daily.get("/v1/figures.csv", site="daily", **query).status == 400


def test_no_cell_starts_a_formula_and_no_name_becomes_markup(served, page):
    server = served(http={"token": "correct-horse-battery"})
    server.read({"ann": "a"})
    goals = {("box", "default", name): 1 for name in HOSTILE}
    period = Period({("box", "default", 0): Counts(5, 1, 1)}, {name: Counts(1) for name in HOSTILE}, goals)
    server.call(server.activity.figures.add, [SiteHour("default", server.now_ms // HOUR_MS, period)], 1)
    assert server.get("/v1/figures.csv").status == 401
    page.goto(f"{server.server.url}/#token=correct-horse-battery")
    expect(page.locator("#breakdowns")).to_contain_text(HOSTILE[-1])
    expect(page.locator("#totals")).to_contain_text("Click-throughtoo few")
    with page.expect_download() as download:
        page.get_by_label("Download as CSV").click()
    text = download.value.path().read_bytes().decode("utf-8-sig")
    assert HOSTILE[-1] in [row["goal"].replace("'", "") for row in rows_of(text)]
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) for cell in row]
        assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))] == []


@pytest.mark.parametrize("width", [390, 1280])
def test_the_page_shows_the_figures_within_its_width(daily, page, width, tmp_path):
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(daily.server.url)
    expect(page.locator("#totals b")).to_have_text(
        [f"{daily.shown:,}", f"{daily.clicks:,}", f"{daily.clicks / daily.shown:.1%}", f"{daily.goals:,}"]
    )
    expect(page.locator("#models")).to_contain_text("organic")
    expect(page.locator(".variant").last).to_contain_text("Goals a reader")
    page.screenshot(path=tmp_path / "page.png", full_page=True)
    page.select_option("#range", "days=90")
    expect(page.locator("#shown-note")).to_contain_text("by day")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
