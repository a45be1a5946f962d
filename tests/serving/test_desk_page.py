"""An editor's jobs at the desk, in Chromium, against one real worker on each log. Each test has a site of its own."""

import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.embedded import Embedded
from tests.support.waiting import wait_until
from tests.support.workers import Deployment

READER = "a-token-that-only-reads"
EDITOR = "a-token-that-may-write"
CONFIG = f"""
[http]
token = "{READER}"
editor_token = "{EDITOR}"

[placements.sidebar]
top = 3
"""
MARKUP = '<img src=x onerror="document.title=1"><b>Storm</b> & "flood"'
TRIP = "Ten hilarious school trip fails"
CRASH = "Two dead in motorway crash"
CHESS = "Chess club turns one hundred"
STORIES = {  # the most read first
    "trip": (TRIP, "Life", ["light"]),
    "crash": (CRASH, "News", ["tragedy"]),
    "markup": (MARKUP, "<i>Weather</i>", ["<b>wet</b>"]),
    "derby": ("Derby won in stoppage time", "Sport", []),
    "budget": ("Council rejects budget", "News", []),
    "coach": ("United part with their coach", "Sport", []),
    "bakery": ("Bakery opens on the quay", "Life", ["light"]),
    "chess": (CHESS, "Life", []),
}

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def deployment(request, broker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    options = {"config": CONFIG, "models": ("most-read",)}
    prefix = f"t{uuid.uuid4().hex[:8]}-"
    on_kafka = request.param == "kafka"
    with Deployment(broker, prefix, folder, **options) if on_kafka else Embedded(folder, **options) as deployment:
        deployment.start()
        yield deployment
    broker.delete(*broker.topics(prefix))


class Desk:
    """The desk of a new site, beside the lists that its readers get."""

    def __init__(self, deployment, page):
        self.deployment = deployment
        self.page = page
        self.url = deployment.workers[0].url
        self.site = uuid.uuid4().hex[:8]
        self.dialog = page.get_by_role("dialog")
        records = [
            {
                "article": name,
                "title": title,
                "category": category,
                "tags": tags,
                "url": f"https://daily.example/{name}",
            }
            for name, (title, category, tags) in STORIES.items()
        ]
        self.send(records, "articles")
        wait_until(lambda: len(self.listed(n=20)) == len(STORIES), what="the records")
        readers = [(name, reader) for place, name in enumerate(STORIES) for reader in range(20 - 2 * place)]
        self.send([{"article": name, "reader": f"{name}{reader}"} for name, reader in readers], "impressions")
        wait_until(lambda: self.get("story", article="chess")["figures"]["readers"] == 6, what="the views")

    def send(self, records, role):
        now = {} if role == "articles" else {"ts": int(time.time() * 1000)}
        records = [{"site": self.site, **now, **record} for record in records]
        with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
            pool.submit(self.deployment.send, records, role).result()

    def get(self, path, **query):
        query = urlencode({"site": self.site, **query})
        return self.page.request.get(
            f"{self.url}/v1/{path}?{query}", headers={"Authorization": f"Bearer {READER}"}
        ).json()

    def listed(self, **query):
        return [item["article"] for item in self.get("recommendations", **{"n": 5, **query})["items"]]

    def open(self, story="", token=EDITOR):
        self.page.goto(f"{self.url}/desk?site={self.site}&story={story}#token={token}")

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def choose(self, label, words, title):
        self.page.get_by_role("combobox", name=label, exact=True).fill(words)
        self.page.get_by_role("option", name=title).click()

    def confirm(self, answer):
        self.dialog.get_by_role("button", name=answer).click()
        expect(self.dialog).to_be_hidden()

    def apply(self):
        self.dialog.get_by_label("Your name").fill("Ann")
        self.confirm("Apply")

    def expect_titles(self, within, articles):
        expect(self.page.locator(f"{within} .title")).to_have_text([STORIES[article][0] for article in articles])


@pytest.fixture
def page(page_for_module):
    page_for_module.set_viewport_size({"width": 1280, "height": 720})
    return page_for_module


@pytest.fixture
def desk(deployment, page):
    return Desk(deployment, page)


def test_a_story_is_found_and_its_record_readers_and_lists_are_shown_as_text(desk, page):
    page.goto(f"{desk.url}/?site={desk.site}#token={EDITOR}")
    expect(page.locator("#state")).to_have_text("Live")
    page.get_by_role("link", name="Desk").click()
    desk.expect_titles("#found", STORIES)
    search = page.get_by_role("searchbox")
    search.fill("MOTORW dead")
    desk.expect_titles("#found", ["crash"])
    search.fill("nothing like it")
    expect(page.locator("#found-note")).to_contain_text("No headline has these words")
    search.fill("http://www.daily.example/markup?utm_source=mail")
    search.press("Enter")

    expect(page.locator("#headline")).to_have_text(MARKUP)
    expect(page.locator("#record")).to_contain_text("Category<i>Weather</i>Tags<b>wet</b>")
    expect(page.locator("#record a")).to_have_attribute("href", "https://daily.example/markup")
    expect(page.locator("#story-figures b")).to_have_text(["16", "0", "0", "\N{EN DASH}"])
    expect(page.locator("#spots-note")).to_contain_text("In 16 of the 16 lists")
    page.get_by_role("button", name=f"Place 2 under {CRASH} in sidebar").click()
    desk.expect_titles("#list", ["trip", "markup", "derby"])
    expect(page.locator("#why")).to_contain_text("It is at place 2.")
    desk.press("Pin")
    expect(page.locator("#ruling-words")).to_contain_text(MARKUP)
    desk.apply()
    expect(page.locator("#rules")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0


def test_a_pin_is_previewed_applied_counted_and_ended(desk, page):
    desk.open("chess")
    expect(page.locator("#why")).to_contain_text("It ranks at place 8, and the list ends at 5.")
    desk.press("Pin")
    page.get_by_label("At place").fill("2")
    page.get_by_label("Ends").select_option("In 2 hours")
    pinned = ["trip", "chess", "crash", "markup", "derby"]
    desk.expect_titles("#preview .after", pinned)
    desk.expect_titles("#preview .before", list(STORIES)[:5])
    assert desk.listed() == list(STORIES)[:5]
    desk.apply()
    desk.expect_titles("#list .after", pinned)
    desk.expect_titles("#list .before", list(STORIES)[:5])
    [rule] = desk.get("rules")["rules"]
    assert rule["until"] - rule["made"] == 2 * 3_600_000

    lists = {f"r{number}": desk.get("recommendations", n=5, reader=f"r{number}")["id"] for number in range(100)}
    shown = [{"type": "shown", "reader": reader, "list": id, "items": pinned} for reader, id in lists.items()]
    clicks = [{"reader": reader, "list": id, "article": "chess"} for reader, id in lists.items()]
    desk.send(shown + clicks[:25], "clicks")
    wait_until(lambda: desk.get("story", article="chess")["figures"]["listed"]["clicks"] == 25, what="the clicks")
    page.reload()
    expect(page.locator("#rules li")).to_contain_text(f"Pin “{CHESS}” at place 2 in every listMade by Ann")
    expect(page.locator("#rules .figure")).to_have_text(["100lists changed", "25.0%25 clicks"])
    expect(page.locator("#story-figures b")).to_contain_text(["100", "25", "25.0%"])

    desk.press("End")
    desk.dialog.get_by_label("Your name").fill("Bo")
    desk.confirm("End the rule")
    expect(page.locator("#rules")).to_contain_text("No rule is in force")
    page.get_by_label("Which rules").select_option("Ended")
    expect(page.locator("#rules")).to_contain_text("Ended by Bo")
    assert desk.get("rules")["rules"] == []


def test_a_tag_is_blocked_under_another_and_the_desk_says_so(desk, page):
    desk.open("crash")
    desk.press("New rule")
    desk.dialog.get_by_label("Which stories").select_option("A tag")
    desk.dialog.get_by_label("Tag", exact=True).fill("tradgedy")
    expect(page.locator("#preview-note")).to_contain_text("Check its spelling")
    desk.dialog.get_by_label("Tag", exact=True).fill("tragedy")
    desk.dialog.get_by_label("Where").select_option("Under a tag")
    desk.dialog.get_by_label("The page's tag").fill("light")
    expect(page.locator("#preview-page")).to_have_value(TRIP)
    desk.expect_titles("#preview .out", ["crash"])
    desk.apply()
    assert "crash" not in desk.listed(article="trip")
    assert "crash" in desk.listed(article="derby")
    expect(page.locator("#story-rules")).to_contain_text("Block stories tagged “tragedy” under")
    desk.choose("Under the story", "hilarious", TRIP)
    expect(page.locator("#why")).to_contain_text(
        f"Why is “{CRASH}” not listed here?A rule blocks it.Block stories tagged “tragedy” under stories tagged “light”"
    )


def test_a_category_is_boosted_in_one_placement_and_a_story_is_buried_until_a_set_time(desk, page):
    desk.open("derby")
    desk.press("Boost")
    desk.dialog.get_by_label("Which stories").select_option("A category")
    desk.dialog.get_by_label("In placement").select_option("sidebar")
    desk.dialog.get_by_label("Strength").select_option("5")
    desk.expect_titles("#preview .after", ["derby", "coach", "trip"])
    desk.apply()
    assert desk.listed(placement="sidebar", n=3) == ["derby", "coach", "trip"]
    assert desk.listed() == list(STORIES)[:5]

    desk.press("Bury")
    desk.dialog.get_by_label("Ends").select_option("At a set time")
    desk.dialog.get_by_label("End time").fill("2020-01-01T06:00")
    desk.dialog.get_by_role("button", name="Apply").click()
    expect(desk.dialog.get_by_role("alert")).to_contain_text("already passed")
    desk.dialog.get_by_label("End time").fill(time.strftime("%Y-%m-%dT%H:%M", time.localtime(time.time() + 7_200)))
    desk.apply()
    expect(page.locator("#why")).to_contain_text("A rule buries it")
    assert desk.get("rules")["rules"][0]["until"] == pytest.approx(1000 * (time.time() + 7_200), abs=300_000)


def test_a_story_is_withdrawn_and_restored_on_a_phone(desk, page):
    def fits():
        return page.evaluate(
            "[...document.querySelectorAll('html, dialog')].every(e => e.scrollWidth <= e.clientWidth)"
        )

    page.set_viewport_size({"width": 390, "height": 844})
    desk.open()
    page.locator("#found").get_by_role("button", name=CRASH).click()
    expect(page.locator("#headline")).to_be_in_viewport()
    desk.press("Block")
    desk.expect_titles("#preview .out", ["crash"])
    assert fits()
    story = desk.dialog.get_by_label("Story", exact=True)
    story.fill("typed over, but not chosen")
    desk.dialog.get_by_label("Your name").fill("Ann")
    expect(story).to_be_empty()
    desk.press("Apply")  # which makes no rule
    desk.press("Cancel")
    desk.press("Withdraw")
    desk.expect_titles("#consequence .out", ["crash"])
    assert fits()
    desk.confirm("Withdraw")
    assert "crash" not in desk.listed(n=20)
    expect(page.locator("#why")).to_contain_text("It has been withdrawn")
    expect(page.locator("#spots-note")).to_contain_text("In none of")
    desk.press("Restore")
    desk.confirm("Restore")
    assert "crash" in desk.listed()
    expect(page.locator("#list .after li", has_text=CRASH)).to_contain_text("new")
    assert desk.get("rules", all=True)["rules"] == []


def test_a_story_is_blocked_under_another_by_keyboard_alone(desk, page):
    def tab_to(target):
        for _ in range(30):
            if target.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab does not reach {target}")

    desk.open()
    desk.expect_titles("#found", STORIES)
    tab_to(page.get_by_role("searchbox"))
    page.keyboard.type("crash\n")
    expect(page.locator("#headline")).to_be_focused()
    block = page.get_by_role("button", name="Block", exact=True)
    tab_to(block)
    page.keyboard.press("Enter")
    tab_to(desk.dialog.get_by_label("Where"))
    page.keyboard.press("ArrowDown")
    tab_to(desk.dialog.get_by_label("The page's story"))
    page.keyboard.type("sto")
    desk.expect_titles("#under [role=listbox]", ["derby", "markup"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    tab_to(desk.dialog.get_by_label("Your name"))
    page.keyboard.type("Ann\n")
    expect(page.locator("#rules")).to_contain_text(f"Block “{CRASH}” under “{MARKUP}”")
    expect(block).to_be_focused()
    assert "crash" not in desk.listed(article="markup")


def test_only_the_editors_token_changes_anything_and_only_from_the_desks_own_origin(desk, page, served):
    desk.open("crash", token="a-wrong-token")
    expect(page.locator("#refusal")).to_contain_text("That is not the token")
    expect(page.locator("main")).to_be_hidden()
    page.get_by_label("Editors' token").fill(READER)
    desk.press("Open")
    expect(page.locator("#state")).to_have_text("Read only")
    expect(page.locator("#actions button:enabled")).to_have_count(0)
    page.locator("#withdraw").evaluate("button => { button.disabled = false; button.click(); }")
    desk.dialog.get_by_role("button", name="Withdraw").click()
    expect(desk.dialog.get_by_role("alert")).to_contain_text("may only read")
    desk.press("Cancel")
    page.get_by_label("Editors' token").fill(EDITOR)
    desk.press("Open")
    expect(page.locator("#actions button:enabled")).to_have_count(5)

    page.goto(f"{served().server.url}/healthz")  # another port is another origin
    write = """([url, options]) => fetch(url, { method: "POST", ...options }).then(() => "sent", () => "stopped")"""
    headers = {"Authorization": f"Bearer {EDITOR}", "Content-Type": "application/json"}
    for path, record in ("rules", {"action": "block"}), ("articles", {"recommendable": False}):
        url = f"{desk.url}/v1/{path}"
        body = json.dumps({"site": desk.site, "article": "crash", **record})
        assert page.evaluate(write, [url, {"body": body, "headers": headers}]) == "stopped"
        page.evaluate(write, [url, {"body": body, "mode": "no-cors"}])  # which the browser sends without asking
        assert f'path="/v1/{path}",status="403"' in desk.deployment.workers[0].get("/metrics")
    assert "crash" in desk.listed()
