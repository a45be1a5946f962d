import asyncio
import json

import pytest

from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.crawl.check import _site_of, as_text, check
from nextread.errors import UserError
from tests.support.news_site import NewsSite, answer


def checked(path, **rules):
    async def run():
        async with NewsSite() as site:
            site.publish("/storm", "Storm")
            site.publish("/sponsored/cars", "Cars")
            site.pages |= {
                "/sport": "<title>Sport</title>",
                "/down": 503,
                "/data": answer("{}", Content_Type="text/json"),
            }
            return as_text(await check(site.origin + path, Settings(sites={"daily": Site(**rules)})))

    return asyncio.run(run())


def test_a_feed_shows_its_stories_and_the_rules_that_hold_some_back():
    text = checked("/feed", exclude_urls=("/sponsored/",))
    assert text.startswith("RSS, for the site daily: 1 of its stories would be listed.")
    assert "title        Storm" in text
    assert "Not listed: it is in the feed, but a rule holds it back. The URL matches `exclude_urls`." in text


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/storm", "Would be listed: it is an article, since its og:type is article."),
        ("/sport", "Not listed: it does not call itself an article"),
        ("/missing", "Not listed: it answers 404."),
        ("/", "Not listed: it has no article's address"),
    ],
)
def test_a_page_gets_its_verdict(path, expected):
    assert expected in checked(path)


@pytest.mark.parametrize(("path", "expected"), [("/down", "answers 503"), ("/data", "neither a JSON Feed")])
def test_what_cannot_be_read_gets_one_message(path, expected):
    with pytest.raises(UserError, match=expected):
        checked(path)


def test_the_command_takes_a_url(nextread):
    async def run():
        async with NewsSite() as site:
            return await asyncio.to_thread(nextread, "check", site.publish("/storm", "Storm"), "--json")

    [finding] = json.loads(asyncio.run(run()).stdout)["findings"]
    assert (finding["listed"], finding["read"]["title"]) == (True, "Storm")


@pytest.mark.parametrize(("host", "name"), [("www.daily.example", "daily"), ("sport.daily.example", "sport")])
def test_a_page_is_judged_by_the_site_that_its_views_go_to(host, name):
    sites = {"daily": Site(hosts=("daily.example",)), "sport": Site(hosts=("sport.daily.example",))}
    assert _site_of(f"https://{host}/storm", Settings(sites=sites)) == (name, sites[name])
