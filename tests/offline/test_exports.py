"""Files as warehouses and spreadsheets export them."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from nextread.config.formats import Mapping
from nextread.config.settings import Settings
from nextread.events.decode import Decoder
from nextread.events.views import Views
from nextread.offline.files import Log, blocks, read_articles

NOON = 1_714_564_800_000
URL = "https://daily.example/storm"


@pytest.fixture
def write(tmp_path):
    def to_file(text, encoding="utf-8"):
        (tmp_path / "export").write_bytes(text.encode(encoding))
        return tmp_path / "export"

    return to_file


def views_of(given, **settings):
    return Views.join([Views.of([]), *Log(given, Settings(**settings))])


def noon_of(month, day):
    return int(datetime(2024, month, day, 12, tzinfo=UTC).timestamp() * 1000)


@pytest.mark.parametrize("case", [str.lower, str.upper])
@pytest.mark.parametrize("kind", ["csv", "json"])
def test_segments_pages_table_is_read_with_its_bots_and_its_consent(write, case, kind):
    header = "id anonymous_id received_at url title context_user_agent context_consent_category_preferences_analytics"
    names = case(header).split()
    rows = [
        ["m1", "r1", "2024-05-01 12:00:00 UTC", URL, "Storm", "Mozilla/5.0", "true"],
        ["m2", "r2", "2024-05-01 12:00:01 UTC", URL, "Storm", "Mozilla/5.0", "false"],
        ["m3", "r3", "2024-05-01 12:00:02 UTC", URL, "Storm", "Googlebot/2.1", ""],
    ]
    lines = map(",".join, [names, *rows])
    if kind == "json":
        lines = (json.dumps(dict(zip(names, row, strict=True))) for row in rows)
    log = Log([write("\n".join(lines))], Settings(format="segment"))
    fed = [value for records in log.records() for value in records.values]
    for views in (Views.join(list(log)), Decoder(Settings(format="segment")).decode(fed).views):
        assert views.column("reader") == ["r1", ""]
        assert views.column("title") == ["Storm", "Storm"]
        assert views.rows["ts"].tolist() == [NOON, NOON + 1000]


def test_segments_tracks_table_holds_no_views(write):
    text = f"anonymous_id,timestamp,event,url,context_page_url\nr1,{NOON},scrolled,{URL},{URL}\n"
    assert not len(views_of([write(text)], format="segment"))


def test_a_flat_ga4_table_is_read_in_the_order_of_its_batches(write):
    header = "EVENT_TIMESTAMP,EVENT_NAME,USER_PSEUDO_ID,PAGE_LOCATION,BATCH_EVENT_INDEX\n"
    rows = "".join(f"{NOON}000,page_view,12.170,{URL}-{index},{index}\n" for index in (10, 2, 0))
    views = views_of([write(header + rows)], format="ga4")
    assert views.column("article") == [f"daily.example/storm-{index}" for index in (0, 2, 10)]
    assert views.column("reader") == ["12.170"] * 3
    assert len(set(views.rows["event"].tolist())) == 3


def test_a_decimal_id_keeps_all_its_digits():
    ids = [10**30 + 1, 10**30 + 2]
    table = pa.table({"ARTICLE": pa.array(map(Decimal, ids), pa.decimal128(38, 2)), "TS": [NOON, NOON]})
    assert views_of(table).column("article") == list(map(str, ids))


@pytest.mark.parametrize("spelling", ["{day}/{month}/2024 12:00", "{month:02}-{day:02}-24 12:00 PM"])
def test_one_day_past_the_twelfth_shows_the_order_of_a_files_dates(write, monkeypatch, spelling):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)
    days = [(5, 30), *((6, day) for day in range(1, 12))]
    text = "article,ts\n" + "".join(f"a,{spelling.format(month=month, day=day)}\n" for month, day in days)
    assert views_of([write(text)]).rows["ts"].tolist() == [noon_of(*day) for day in days]


@pytest.mark.parametrize("cell", ["45413.5", "45413,5000001", "20240501120000"])
def test_a_date_that_was_saved_as_a_number_is_read(write, cell):
    assert views_of([write(f"article;ts\na;{cell}\n")]).rows["ts"].tolist() == [NOON]


def test_a_cell_that_stands_for_no_id_is_no_article(write):
    text = f"article,url,ts\n#N/A,{URL},{NOON}\nundefined,,{NOON}\n0,,{NOON}\n"
    assert views_of([write(text)]).column("article") == ["daily.example/storm", "0"]


def test_date_order_decides_where_the_file_does_not(write):
    formats = {"native": Mapping(date_order="day_first")}
    assert views_of([write("article,ts\na,01/02/2024 12:00\n")], formats=formats).rows["ts"] == [noon_of(2, 1)]


def test_a_catalogues_dates_share_one_order(write):
    (record,) = read_articles(write("article,published,expires\na,01/02/2024 12:00,13/02/2024 12:00\n"), Settings())
    assert (record.published, record.expires) == (noon_of(2, 1), noon_of(2, 13))


@pytest.mark.parametrize(
    ("encoding", "title"),
    [
        ("cp1252", "Grève à Orléans \u2013 les élèves dehors"),
        ("cp1252", "Eleição em São Tomé"),
        ("cp1250", "Śnieżyca sparaliżowała Łódź"),
        ("cp1251", "Метель накрыла столицу"),
        ("cp932", "大阪で地震がありました"),
    ],
)
def test_a_table_in_a_windows_code_page_is_read(write, encoding, title):
    assert [each.title for each in read_articles(write(f"article;title\r\n1;{title}\r\n", encoding), Settings())] == [
        title
    ]
    assert views_of([write(f"article;ts;title\r\n1;{NOON};{title}\r\n", encoding)]).column("title") == [title]
