"""The status page, in Chromium."""

import re
import time

import pytest
from playwright.sync_api import expect

from nextread.durations import DAY_MS, HOUR_MS
from nextread.offline.simulation import Newsroom
from tests.support.simulated import views_of

MARKUP = '<img src=x onerror="document.title=1"><b>Storm</b> & "flood"'
TOKEN = "correct-horse-battery"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def daily(served_for_module):
    experiment = {"name": "autumn", "variants": {"popular": {"model": "most-read"}, "onward": {}}}
    daily = served_for_module(site={"experiment": experiment}, placements={"box": {"model": "most-read", "top": 2}})
    traffic = Newsroom(start_ms=int(time.time() * 1000) - HOUR_MS).advance(HOUR_MS - 120_000)
    daily.call(daily.engine.update_articles, traffic.articles)
    daily.answers = daily.process(views_of(traffic.events))
    return daily


def test_the_page_shows_the_engines_figures(daily, page):
    page.goto(daily.server.url)
    for cutoff in 5, 20:
        page.get_by_text(f"Top {cutoff}", exact=True).click()
        rates = [((ranks > 0) & (ranks <= cutoff)).sum() / (ranks >= 0).sum() for ranks in daily.answers.ranks.T]
        expect(page.locator("#models b")).to_have_text([f"{rate:.1%}" for rate in rates])
    expect(page.locator("#accuracy path.line")).to_have_count(2)
    expect(page.locator("#figures")).to_contain_text(f"{len(daily.answers.records()[0]):,} in the last hour")
    most_read = daily.call(daily.engine.most_read, "daily", 10)
    expect(page.locator("#most-read small")).to_have_text([f"{count:,}" for _, count in most_read])
    expect(page.locator("#most-read-window")).to_contain_text(re.compile(r"in the last (\d+ )?hours?\."))
    models = {"popular": "most-read", "onward": "transitions"}
    [experiment] = daily.call(daily.engine.experiments.report)
    for row, variant in zip(page.locator(".variant").all(), experiment.variants, strict=True):
        expect(row).to_contain_text(
            f"{variant.name}{models[variant.name]}Readers{variant.readers:,}Views{variant.views:,}"
        )
    difference = experiment.variants[1].views_per_session_difference
    interval = f"{difference.low:+.2f} to {difference.high:+.2f} views".replace("-", "\N{MINUS SIGN}")
    expect(page.locator(".variant").last).to_contain_text(interval)
    page.locator("#traffic").hover()
    expect(page.locator("#traffic .reading")).to_have_count(2)


def test_choosing_a_story_shows_where_its_readers_go_and_a_list_with_reasons(daily, page):
    def titles(articles):
        return [daily.engine.catalogue.entry("daily", article).title for article in articles]

    article, _ = daily.call(daily.engine.most_read, "daily", 10)[2]
    page.goto(daily.server.url)
    page.locator("#most-read button").nth(2).click()
    expect(page.locator("#origin b")).to_have_text(titles([article]))
    expect(page.locator("#successors .title")).to_have_text(
        titles(dict(daily.call(daily.engine.successors, "daily", article, 10)))
    )
    expect(page.locator("#list .title")).to_have_text(titles(daily.listed(site="daily", article=article, n=6)))
    expect(page.locator("#list .reason").first).to_contain_text("went on to this")

    page.locator("summary").click()
    page.locator("[name=placement]").select_option("box")
    page.locator("#try button").click()
    expect(page.locator("#list li")).to_have_count(2)
    page.locator("[name=seen]").fill("a," * 200)
    page.locator("#try button").click()
    expect(page.locator("#list")).to_contain_text("seen may hold at most 100")


def test_the_page_updates_itself_from_empty_to_gone_and_keeps_what_is_typed(served, page):
    server = served()
    page.goto(server.server.url)
    expect(page.locator("#most-read")).to_have_text("Nothing has been read yet.")
    page.locator("#find input").fill("half typ")
    server.read({"ann": ["storm", "flood"], "bob": ["storm"]}, site="daily")
    server.activity.alarms["broker_away"] = "The broker does not answer."
    server.activity.lag["input"] = 1234
    expect(page.locator("#most-read .title")).to_have_text(["storm", "flood"])
    expect(page.locator("#alarms")).to_have_text("The broker does not answer.")
    expect(page.locator("#figures")).to_contain_text("lag: 1,234 records")
    expect(page.locator("#find input")).to_have_value("half typ")
    expect(page.locator("#find input")).to_be_focused()

    server.publish("flood", site="daily", recommendable=False)
    expect(page.locator("#held-back")).to_contain_text("1 withdrawn. ")

    server.read({"ann": ["derby"]}, site="sport")
    page.locator("#site").select_option("sport")
    expect(page.locator("#most-read .title")).to_have_text(["derby"])
    server.wait(server.server.close())
    expect(page.locator("#state")).to_contain_text("No answer since")


def test_users_text_stays_text_and_fits_a_phone(served, daily, page):
    server, long = served(), "w" * 250
    server.publish("storm", site=MARKUP, title=MARKUP)
    server.read({"ann": ["storm", long], "bob": ["storm", MARKUP]}, site=MARKUP)
    server.activity.reject("bad_json", MARKUP + long, long)
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(server.server.url)
    for part in "#site", "#most-read", "#origin", "#successors", "#list", "#rejects":
        expect(page.locator(part)).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 340

    page.goto(daily.server.url)
    expect(page.locator("#list .reason")).to_have_count(6)
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_locked_page_asks_for_the_token_or_takes_it_from_a_link(served, page):
    server = served(http={"token": TOKEN})
    server.read({"ann": ["storm"]})
    assert page.goto(server.server.url).status == 401
    for token, shown in ("wrong", "not the one"), (TOKEN, "storm"):
        page.locator("#token").fill(token)
        page.locator("#unlock button").click()
        expect(page.get_by_text(shown).first).to_be_visible()

    linked = page.context.new_page()
    linked.goto(f"{server.server.url}/#token={TOKEN}")
    expect(linked.locator("#most-read .title")).to_have_text("storm")
    assert TOKEN not in linked.url


@pytest.mark.parametrize("stray", ["\N{RIGHT DOUBLE QUOTATION MARK}", "%20", "%", ")"])
def test_a_token_link_with_a_stray_character_does_not_stick(served, page, stray):
    server = served(http={"token": TOKEN})
    server.read({"ann": ["storm"]})
    page.goto(f"{server.server.url}/#token={TOKEN}{stray}")
    if stray in "%)":  # which a token may hold
        expect(page.locator("#unlock")).to_be_visible()
        assert page.evaluate("sessionStorage.length") == 0
        page.goto(f"{server.server.url}/#token={TOKEN}")
    expect(page.locator("#most-read .title")).to_have_text("storm")


def test_what_is_typed_resolves_or_is_called_unknown(served, page):
    server = served(top=3)
    server.publish("storm", title="Storm hits coast", url="https://www.daily.example/storm")
    server.read({"ann": ["storm", "flood"], "bob": ["derby"]})
    page.goto(server.server.url)
    expect(page.locator("#cutoff")).to_have_text("Top 3")
    expect(page.locator("#list .title")).to_have_count(2)
    for typed in "www.daily.example/storm", " storm HITS coast", "https://daily.example/storm/":
        page.locator("#find input").fill("st0rm")
        page.locator("#find button").click()
        for panel in "#successors", "#list":
            expect(page.locator(panel)).to_contain_text("“st0rm” is unknown")
        page.locator("#find input").fill(typed)
        page.locator("#find button").click()
        expect(page.locator("#successors .title")).to_have_text(["flood"])
        expect(page.locator("#list .title")).to_have_text(["flood", "derby"])

    page.locator("summary").click()
    page.locator("[name=reader]").fill(" ann ")
    page.locator("#try button").click()
    expect(page.locator("#list .title")).to_have_text(["derby"])


def test_old_figures_are_dated_and_an_outage_leaves_no_trace(served, page):
    server = served()
    server.read({"ann": ["storm", "flood"]}, site="daily")
    server.now_ms -= 2 * DAY_MS
    server.read({"ann": ["derby", "final"], "bob": ["derby", "final"]}, site="sport")
    page.goto(f"{server.server.url}/?site=sport")
    for note in "#origin", "#listing":
        expect(page.locator(note)).to_contain_text(re.compile(r"(up to|back from) \d+ \w+ \d{4}"))
    assert "in the last" not in " ".join(page.locator("#figures, #models, .note").all_inner_texts())

    page.locator("#site").select_option("daily")
    expect(page.locator("#figures")).to_contain_text("in the last hour")
    expect(page.locator("#list .title")).to_have_count(1)
    page.route("**/v1/*", lambda route: route.abort())
    page.locator("#try button").click()
    expect(page.locator("#list")).to_have_text("The worker does not answer.")
    expect(page.locator("#figures")).to_contain_text("no figures since")
    expect(page.locator("#figures")).not_to_contain_text(re.compile("no lag|in the last"))
    page.unroute("**/v1/*")
    expect(page.locator("#list .title")).to_have_count(1)
    expect(page.locator("#figures")).to_contain_text("no lag")


def test_the_focus_stays_with_its_story_when_the_ranking_changes(served, page):
    server = served()
    server.read({"ann": ["storm", "flood"], "bob": ["storm"]})
    page.goto(server.server.url)
    page.locator("#most-read [data-article=flood]").focus()
    server.read({reader: ["flood"] for reader in "xyz"})
    expect(page.locator("#most-read .title")).to_have_text(["flood", "storm"])
    expect(page.locator("#most-read [data-article=flood]")).to_be_focused()
