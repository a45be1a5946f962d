import json

import pytest

from nextread.crawl.pages import parse_page, says_noindex
from nextread.events.page_records import PageRecord


def parse(html, encoding="utf-8", content_type="text/html"):
    return parse_page(html.encode(encoding), "https://daily.example/a/storm", content_type)


def json_ld(*nodes):
    return f'<script type="application/ld+json">{json.dumps({"@graph": nodes})}</script>'


OPEN_GRAPH = """<meta property="og:type" content="article"><meta property="og:title" content="Storm - The Daily">
<meta property="og:site_name" content="The Daily"><meta property="og:description" content="It blows">
<meta property="og:image" content="/s.jpg"><meta property="article:section" content="North">
<meta property="article:tag" content="wind"><meta property="article:tag" content="sea">
<meta property="article:published_time" content="2024-05-01T10:00:00Z"><meta property="og:locale" content="en_GB">"""
ARTICLE = {
    "@type": ["NewsArticle"],
    "headline": "Storm",
    "description": "It blows",
    "image": {"@id": "#picture"},
    "articleSection": ["North"],
    "keywords": "wind, sea",
    "inLanguage": "en-GB",
    "datePublished": "2024-05-01T12:00:00+02:00",
}


@pytest.mark.parametrize("head", [OPEN_GRAPH, json_ld(ARTICLE, {"@id": "#picture", "url": "/s.jpg"})], ids=["og", "ld"])
def test_open_graph_and_json_ld_give_the_same_record(head):
    page = parse(f'<title>Other</title><link rel="Canonical" href="../storm">{head}')
    assert page.evidence
    assert page.record == PageRecord(
        "https://daily.example/a/storm",
        title="Storm",
        description="It blows",
        image="https://daily.example/s.jpg",
        category="North",
        tags=("wind", "sea"),
        language="en-gb",
        published=1_714_557_600_000,
        canonical="https://daily.example/storm",
    )


@pytest.mark.parametrize(
    "html",
    [
        "",
        '<meta property="og:type" content="website"><h1>Sport</h1><article><h2>Derby</h2><time></time></article>',
        OPEN_GRAPH + json_ld({"@type": "CollectionPage"}),
        json_ld(ARTICLE, ARTICLE | {"headline": "Derby"}),
        json_ld({"@type": "ItemList", "itemListElement": [ARTICLE]}),
        '<script type="application/ld+json">{"@type": "NewsArticle",</script>',
    ],
    ids=["empty", "website", "collection", "teasers", "nested", "broken"],
)
def test_a_section_page_does_not_pass_for_an_article(html):
    assert not parse(html).evidence


@pytest.mark.parametrize(
    ("head", "encoding", "content_type"),
    [
        ("", "utf-8", "text/html"),
        ("", "utf-16", "text/html"),
        ("", "cp1251", "text/html; charset=windows-1251"),
        ('<meta charset="koi8-r">', "koi8-r", ""),
        ('<?xml version="1.0" encoding="utf-8"?>', "utf-8", "application/xhtml+xml"),
    ],
)
def test_a_title_is_read_in_the_pages_encoding(head, encoding, content_type):
    assert parse(f"{head}<title>Шторм</title>", encoding, content_type).record.title == "Шторм"


def test_only_web_addresses_become_links():
    record = parse('<link rel="canonical" href="javascript:x()"><meta name="og:image" content="data:,x">').record
    assert (record.canonical, record.image) == ("", None)


@pytest.mark.parametrize(
    ("directives", "expected"),
    [
        ("noindex", True),
        ("follow, NOINDEX", True),
        ("noindex nofollow", True),
        ("none", True),
        ("max-snippet:-1, noindex", True),
        ("nextread: noindex", True),
        ("index, max-image-preview:none", False),
        ("noimageindex", False),
        ("otherbot: nofollow, noindex", False),
    ],
)
def test_robots_directives(directives, expected):
    assert says_noindex(directives) is expected
