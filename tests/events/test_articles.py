import json

import pytest

from nextread.events.articles import ArticleRecord, decode_article
from nextread.events.records import BadRecord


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
def test_a_faulty_field_rejects_the_record_but_never_a_withdrawal(fields, reason):
    with pytest.raises(BadRecord) as raised:
        decode(article="storm", **fields)
    assert raised.value.reason == reason
    assert decode(article="storm", recommendable=False, **fields) == ArticleRecord(
        "default", "storm", recommendable=False
    )
