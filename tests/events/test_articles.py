import json

import pytest

from nextread.config.formats import Mapping
from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.events.articles import ArticleReader, ArticleRecord, PartlyRead, article_record
from nextread.events.decode import Decoder
from nextread.events.records import BadRecord

decode_article = ArticleReader(Settings()).decode


def decode(**fields):
    return decode_article(None, json.dumps(fields).encode())


def test_a_missing_field_is_kept_and_a_null_one_cleared():
    record = decode(article=7, title=None, tags=["free", 3], published="2024-05-01T12:00:00Z", body="unused")
    assert record == ArticleRecord("default", "7", title=None, tags=("free", "3"), published=1_714_564_800_000)


@pytest.mark.parametrize("key", [b"daily/2024/storm", b'"daily/2024/storm"', b'\0\0\0\0\1"daily/2024/storm"'])
def test_a_tombstone_withdraws(key):
    assert decode_article(key, None) == ArticleRecord("daily", "2024/storm", recommendable=False)


@pytest.mark.parametrize("key", [None, b"storm", b"\xff/a"])
def test_a_tombstone_needs_its_key(key):
    with pytest.raises(BadRecord, match="site/article"):
        decode_article(key, None)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"expires": "tomorrow"}, "bad_time"),
        ({"published": 46095}, "bad_time"),  # a spreadsheet's date
        ({"updated": "01/02/2024"}, "bad_time"),
        ({"title": {}}, "bad_field"),
        ({"tags": list(range(201))}, "too_long"),
        ({"url": "x" * 5000}, "too_long"),
    ],
)
def test_a_faulty_field_is_reported_and_loses_neither_the_others_nor_a_withdrawal(fields, reason):
    with pytest.raises(PartlyRead) as raised:
        decode(article="storm", category="ads", **fields)
    assert raised.value.reason == reason
    assert raised.value.record == ArticleRecord("default", "storm", category="ads", unreadable=tuple(fields))
    assert decode(article="storm", recommendable=False, **fields).recommendable is False


def test_a_time_without_a_zone_is_in_the_formats():
    reader = ArticleReader(Settings(formats={"native": Mapping(time_zone="America/Chicago")}))
    record = reader.record({"article": "a", " Published": "2024-05-01 07:00", "updated": "0000-00-00 00:00:00"})
    assert (record.published, record.updated) == (1_714_564_800_000, None)


@pytest.mark.parametrize(
    ("sites", "fields", "site"),
    [
        (["daily"], {}, "daily"),
        (["daily"], {"site": "weekly"}, "weekly"),
        (["daily", "weekly"], {}, "default"),
        (["daily", "weekly"], {"site": "Weekly"}, "weekly"),
        (["daily", "weekly"], {"url": "https://www.weekly.example/a"}, "weekly"),
    ],
)
def test_records_and_views_find_the_same_site(sites, fields, site):
    settings = Settings(sites={name: Site(hosts=(f"{name}.example",)) for name in sites})
    decoder = Decoder(settings)
    event = json.dumps({"article": "a", "ts": 1_714_564_800_000, **fields}).encode()
    assert [decoder.decode_article(None, event).site] == decoder.decode([event]).views.column("site") == [site]


@pytest.mark.parametrize("published", ["2031-05-28T19:00:00 04:00", "1410-03-07 19:00", "2031-05-28 19:00 IST"])
def test_an_embargo_that_could_be_misread_is_unreadable(published):
    with pytest.raises(PartlyRead) as fault:
        article_record({"article": "a", "published": published})
    assert fault.value.record.unreadable == ("published",)


@pytest.mark.parametrize("published", [203105281900, "203105281900", 20310528190000])
def test_an_embargo_in_digits_alone_is_a_date(published):
    record = article_record({"article": "a", "published": published})
    assert record == article_record({"article": "a", "published": "2031-05-28T19:00Z"})
