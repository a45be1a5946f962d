import json

import pytest

from nextread.crawl import fields
from nextread.crawl.failure import Unreadable
from nextread.crawl.feeds import MAX_ENTRIES, parse_feed

URL = "https://daily.example/storm"
TITLE = "Sturm & Flut über Sylt"
IMAGE = "https://daily.example/storm.jpg"
TIME_MS = 1_714_557_600_000
RSS = f"""<rss version="2.0" xmlns:media="http://search.yahoo.com/mrss/"><channel><language>de</language><item>
<title><![CDATA[Sturm &#038; Flut über Sylt]]></title><link>/storm</link><category>Wetter</category>
<pubDate>Wed, 01 May 2024 12:00:00 +0200</pubDate><media:content url="{IMAGE}" medium="image"/>
<description>&lt;p&gt;Es &lt;b&gt;weht&lt;/b&gt;.&lt;/p&gt;&lt;script&gt;x()&lt;/script&gt;</description>
</item></channel></rss>"""
ATOM = f"""<feed xmlns="http://www.w3.org/2005/Atom" xml:lang="de"><entry><title>Sturm &amp; Flut über Sylt</title>
<link rel="enclosure" type="image/jpeg" href="{IMAGE}"/><link href="{URL}"/><category term="w" label="Wetter"/>
<published>2024-05-01T10:00:00Z</published><summary>Es weht.</summary></entry></feed>"""
NEWS_SITEMAP = f"""<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"
xmlns:n="http://www.google.com/schemas/sitemap-news/0.9" xmlns:i="http://www.google.com/schemas/sitemap-image/1.1">
<url><loc> {URL} </loc><n:news><n:publication><n:language>de</n:language></n:publication><n:keywords>Wetter</n:keywords>
<n:publication_date>2024-05-01T10:00:00Z</n:publication_date><n:title>Sturm &amp; Flut über Sylt</n:title></n:news>
<i:image><i:loc>{IMAGE}</i:loc></i:image></url></urlset>"""
ITEM = {"url": URL, "title": TITLE, "image": IMAGE, "tags": ["Wetter"], "date_published": "2024-05-01T10:00:00Z"}
JSON_FEED = json.dumps({"version": "https://jsonfeed.org/version/1.1", "items": [ITEM, {"id": "no link"}, 7]})
POST = {
    "link": URL,
    "status": "publish",
    "date": "2024-05-01T12:00:00",
    "date_gmt": "2024-05-01T10:00:00",
    "title": {"rendered": "Sturm &#038; Flut <em>über</em> Sylt"},
    "_embedded": {
        "wp:featuredmedia": [{"source_url": IMAGE}],
        "wp:term": [[{"taxonomy": "category", "name": "Nord"}], [{"taxonomy": "post_tag", "name": "Wetter"}]],
    },
}
WORDPRESS = json.dumps([POST, POST | {"status": "draft"}, POST | {"content": {"protected": True}}])


def parse(text, encoding="utf-8"):
    return parse_feed(text.encode(encoding), "https://daily.example/feed", "")


@pytest.mark.parametrize("start", ["", "\ufeff", "\r\n"])
@pytest.mark.parametrize(
    ("kind", "text"),
    {"RSS": RSS, "Atom": ATOM, "sitemap": NEWS_SITEMAP, "JSON Feed": JSON_FEED, "WordPress": WORDPRESS}.items(),
    ids=lambda value: value[:9],
)
def test_every_kind_of_feed_gives_the_same_story(kind, text, start):
    feed = parse(start + text)
    [story] = feed.stories
    assert feed.kind == kind
    assert (story.url, story.title, story.image, story.tags) == (URL, TITLE, IMAGE, ("Wetter",))
    assert story.published == TIME_MS


@pytest.mark.parametrize("encoding", ["iso-8859-1", "utf-16"])
@pytest.mark.parametrize("text", [RSS, NEWS_SITEMAP], ids=["rss", "sitemap"])
def test_a_declared_encoding_is_obeyed(text, encoding):
    assert parse(f'<?xml version="1.0" encoding="{encoding}"?>{text}', encoding).stories[0].title == TITLE


@pytest.mark.parametrize("text", [RSS, ATOM], ids=["rss", "atom"])
def test_a_description_is_plain_text(text):
    [story] = parse(text).stories
    assert (story.description, story.language) == ("Es weht.", "de")


@pytest.mark.parametrize("text", ["", "<html><p>Sorry", '{"code": "rest_no_route"}', "[{", "[1]"])
def test_what_is_no_feed_is_named_so(text):
    with pytest.raises(Unreadable, match="JSON"):
        parse(text)


@pytest.mark.parametrize("text", [RSS, NEWS_SITEMAP], ids=["rss", "sitemap"])
def test_a_feed_cannot_include_a_local_file(text, tmp_path):
    (file := tmp_path / "private").write_text("private")
    text = text.replace("<![CDATA[Sturm &#038; Flut über Sylt]]>", "Sylt").replace("Sylt", "Sylt &x;")
    [story] = parse(f'<!DOCTYPE r [<!ENTITY x SYSTEM "{file.as_uri()}">]>{text}').stories
    assert "private" not in story.title


def test_of_a_long_sitemap_the_newest_entries_are_kept():
    old = "".join(f"<url><loc>/{n}</loc><lastmod>2020-01-01</lastmod></url>" for n in range(MAX_ENTRIES + 5))
    feed = parse(f"<urlset><url><loc>{URL}</loc><lastmod>2024-05-01</lastmod></url>{old}</urlset>")
    assert (feed.stories, len(feed.addresses), feed.addresses[-1].url) == ([], MAX_ENTRIES, URL)


def test_a_local_time_with_no_zone_does_not_hold_a_story_back(monkeypatch):
    monkeypatch.setattr(fields, "wall_clock_ms", lambda: TIME_MS)
    assert fields.time_ms("2024-05-01T19:00:00") == TIME_MS
    assert fields.time_ms("2024-05-01T19:00:00Z") == TIME_MS + 9 * 3_600_000
