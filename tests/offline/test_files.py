import bz2
import csv
import gzip
import io
import json
import lzma
import tracemalloc
import zipfile
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from nextread.config.settings import Settings
from nextread.durations import wall_clock_ms
from nextread.errors import UserError
from nextread.events.articles import ArticleRecord
from nextread.events.decode import Decoder
from nextread.events.presets import SNOWPLOW
from nextread.events.texts import Texts
from nextread.events.views import VIEW, Views, reader_key
from nextread.offline.files import Log, blocks, read_articles, sort

NOON, HOUR = 1_714_564_800_000, 3_600_000
FIELDS = ("reader", "article", "ts", "title")
ROWS = [("7", "derby", NOON + 1, 'Café, "open"'), ("", "12", NOON, ""), ("8", "storm", NOON + 1, "Storm")]
IN_ORDER = [ROWS[1], ROWS[0], ROWS[2]]
EVENTS = [dict(zip(FIELDS, row, strict=True)) for row in ROWS]


def table(rows=ROWS, header=FIELDS, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue()


def lines(events=EVENTS):
    return "".join(json.dumps(event) + "\n" for event in events)


def zipped(text):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("views.csv", text)
    return content.getvalue()


def as_parquet(**columns):
    parquet.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


def rows_of(batches):
    views = Views.join([Views.of([]), *batches])
    return list(zip(*map(views.column, FIELDS[:2]), views.rows["ts"].tolist(), views.column("title"), strict=True))


@pytest.fixture
def write(tmp_path):
    def to_file(content, name="log"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return to_file


def _iso(ms):
    return datetime.fromtimestamp(ms / 1000, UTC)


SAVED = {
    "csv": table(),
    "semicolons": "sep=;\n" + table(delimiter=";"),
    "tabs": table(delimiter="\t"),
    "tabs with no quoting": table(delimiter="\t", quoting=csv.QUOTE_NONE, quotechar=None),
    "pipes and quotes": table(delimiter="|", quoting=csv.QUOTE_ALL),
    "old mac": table(lineterminator="\r"),
    "excel utf-8": table().encode("utf-8-sig"),
    "excel unicode": table(delimiter="\t").encode("utf-16"),
    "title and blank rows": "Views in May\n\n" + table([ROWS[0], (), ("",) * 4, *ROWS[1:]]).rstrip(),
    "loose header": table(header=(" Reader", "ARTICLE ", "Ts", "title")),
    "data frame": table([(row[0] and f"{row[0]}.0", row[1], f"{row[2]}.0", row[3]) for row in ROWS]),
    "warehouse": table([(row[0] or "\\N", row[1], _iso(row[2]), row[3]) for row in ROWS]),
    "json lines": "\ufeff" + lines().replace("\n", "\r\n\r\n"),
    "json array": json.dumps(EVENTS),
    "pretty json": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    "gzip": gzip.compress(table().encode()),
    "gzip in members": b"".join(gzip.compress(line.encode()) for line in lines().splitlines(keepends=True)),
    "bzip2": bz2.compress(lines().encode()),
    "xz": lzma.compress(table().encode()),
    "zstd": pa.compress(table().encode(), "zstd", asbytes=True),
    "zip": zipped(table()),
    "parquet": as_parquet(**{name: [event[name] for event in EVENTS] for name in FIELDS}),
    "typed parquet": as_parquet(
        reader=[7.0, None, 8.0],
        article=pa.array(["derby", "12", "storm"]).dictionary_encode(),
        ts=pa.array([row[2] * 10**6 + 5 for row in ROWS], pa.timestamp("ns")),
        title=pa.array([row[3] or None for row in ROWS], pa.large_string()),
    ),
}


@pytest.mark.parametrize("kind", SAVED)
def test_a_file_as_people_save_it_gives_the_same_views_and_the_same_records(write, kind):
    log = Log([write(SAVED[kind])], Settings())
    assert rows_of(log) == IN_ORDER
    assert (log.read, log.views, log.ignored, log.rejected) == (3, 3, {}, {})
    assert rows_of(Decoder(Settings()).decode(records.values).views for records in log.records()) == IN_ORDER


@pytest.mark.parametrize("kind", ["csv", "json lines", "json array", "excel unicode"])
def test_a_record_may_straddle_blocks(write, monkeypatch, kind):
    rows = [(f"r{index}", "storm", NOON + index, "é" * (index % 7)) for index in range(200)]
    events = [dict(zip(FIELDS, row, strict=True)) for row in rows]
    broken = table([(*row[:3], f"{row[3]}\n\n") for row in rows])
    content = {"csv": broken, "json lines": lines(events), "json array": json.dumps(events)}
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 101)
    assert rows_of(Log([write(content.get(kind, broken.encode("utf-16")))], Settings())) == rows


def test_a_title_may_open_a_quote_in_a_file_that_quotes_nothing(write):
    text = f'article\tts\ttitle\n1\t{NOON}\t"Never", he says\n2\t{NOON}\t"Open\n3\t{NOON}\tShut\n'
    assert [row[3] for row in rows_of(Log([write(text)], Settings()))] == ['"Never", he says', '"Open', "Shut"]


@pytest.mark.parametrize("after", [1, 500])
@pytest.mark.parametrize("faulty", [f'9,a,{NOON},"Open', f'9,"a,{NOON},Open'])
def test_an_open_quote_loses_only_its_own_row(write, faulty, after):
    rows = f'7,b,{NOON},"Two\nlines"\n{faulty}\n' + f'8,c,{NOON},A 5" nail\n8,c,{NOON},"a,""b"" c"\n' * after
    log = Log([write(f"reader,article,ts,title\n{rows}")], Settings())
    assert [row[3] for row in rows_of(log)] == ["Two lines", *['A 5" nail', 'a,"b" c'] * after]
    assert log.rejected == {"bad_row": 1}


def test_a_faulty_row_is_counted_and_loses_no_other(write, caplog):
    faulty = f"9,a\n9,a,soon,\n9,\xe9,{NOON},\n1.2E+15,a,{NOON},\n9,a,9999-01-01,\n9,a,0,\n9,,{NOON},\n"
    log = Log([write(table().encode() + faulty.encode("latin-1"))], Settings())
    assert rows_of(log) == IN_ORDER
    assert log.rejected == {"bad_row": 1, "bad_time": 3, "bad_field": 2, "no_article": 1}
    assert log.read == 10
    assert "'soon' cannot be read" in log.examples["bad_time"]
    assert "save the file as UTF-8" in caplog.text


def test_a_parquet_time_that_python_cannot_hold_is_rejected(write):
    log = Log(
        [write(as_parquet(article=[1, 2, 3], ts=pa.array([NOON, 2**60, -(2**60)], pa.timestamp("ms"))))], Settings()
    )
    log.load()
    assert (log.views, log.rejected) == (1, {"bad_time": 2})


def test_a_line_with_no_end_is_rejected_without_being_held(write):
    log = Log([write(gzip.compress((lines() + "x" * 60_000_000 + "\n" + lines()).encode(), 1))], Settings())
    tracemalloc.start()
    log.load()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (log.views, log.rejected) == (6, {"too_large": 1})
    assert peak < 30_000_000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table(header=("user", "item", "time", "name")), "no column article or url; its first line has 'user, item"),
        (table(header=("reader", "article", "time", "name")), "no column ts"),
        (table(header=("reader", "article", "ts", "article")), "two columns named article"),
        (table([("7", "storm", "01/02/2024", "")]), "'01/02/2024' could start with the day or the month.*date_order"),
        (table(header=("user_id", "click_article_id", "click_timestamp", "x")), "try --format g1"),
        (lines([{"action": "pageview", "url": "https://a.example/b", "ts_action": NOON}]), "try --format parsely"),
        (gzip.compress(table().encode())[:-12], "damaged or cut short"),
        (SAVED["gzip"][:12] + b"\xff" * 40, "damaged or cut short"),
        (SAVED["xz"][:-20], "damaged or cut short"),
        (SAVED["zstd"][:-5], "damaged or cut short"),
        (SAVED["parquet"][:-5], "cannot be read as Parquet"),
        (json.dumps(EVENTS)[:-5], "not valid JSON"),
        (bytes(range(256)) * 9, "not text"),
    ],
    ids=range(13),
)
def test_a_wrong_file_is_named_with_the_cause(write, content, message):
    with pytest.raises(UserError, match=f"log.*{message}"):
        Log([write(content)], Settings()).load()


def test_a_folder_is_read_with_ties_in_the_order_of_its_files_and_other_files_skipped(write, tmp_path, caplog):
    write(table(ROWS[2:]), "logs/b.csv")
    first = write(lines(EVENTS[:2]), "logs/a.jsonl")
    for name, content in {"_SUCCESS": "", ".a.crc": "x", "empty.csv": "", "README.md": "# Logs"}.items():
        write(content, f"logs/{name}")
    log = Log([tmp_path / "logs", first], Settings())
    assert rows_of(log) == rows_of(log) == IN_ORDER
    assert [message.count("README.md") for message in caplog.messages] == [1]
    with pytest.raises(UserError, match="no such file"):
        Log([tmp_path / "lgos"], Settings())


def test_a_snowplow_export_with_named_columns(write):
    header = ("EVENT", "DOMAIN_USERID", "PAGE_URL", "DERIVED_TSTAMP", "COLLECTOR_TSTAMP")
    header += ("CONTEXTS_COM_IAB_SNOWPLOW_SPIDERS_AND_ROBOTS_1",)
    view = ("page_view", "ann", "https://daily.example/storm", "", "2024-05-01 12:00:00.000 Z")
    rows = [(*view, ""), (*view, json.dumps([{"spiderOrRobot": True}], indent=2)), ("page_ping", *view[1:], "")]
    bare = "\t".join(dict(zip(map(str.lower, header), view, strict=False)).get(name, "") for name in SNOWPLOW.columns)
    log = Log([write(table(rows, header)), write(bare, "bare")], Settings(format="snowplow"))
    assert rows_of(log) == [("ann", "daily.example/storm", NOON, "")] * 2
    assert log.ignored == {"bot": 1, "not_view": 1}


def test_nested_parquet(write):
    params = [{"key": "page_location", "value": {"string_value": "https://daily.example/storm"}}]
    content = as_parquet(event_name=["page_view"], event_timestamp=[NOON * 1000], event_params=[params])
    assert rows_of(Log([write(content)], Settings(format="ga4"))) == [("", "daily.example/storm", NOON, "")]


def test_g1_is_fed_so_that_any_worker_keeps_reader_zero(write):
    path = write(f"user_id,session_size,click_article_id,click_timestamp,click_os\n0,2,5,{NOON},20\n")
    log = Log([path], Settings(format="g1"))
    [records], [views] = log.records(), log
    assert b"session" not in records.values[0]
    for format in ("native", "g1"):
        fed = Decoder(Settings(format=format)).decode(records.values).views
        assert (rows_of([fed]), fed.rows["context"].tolist()) == (
            [("0", "5", NOON, "")],
            views.rows["context"].tolist(),
        )


def test_a_sample_takes_whole_readers_and_a_site_only_its_own(write):
    events = [{"site": "ab"[i % 2], "reader": 1 + i % 2000, "article": i, "ts": NOON + i} for i in range(6000)]
    path = write(lines(events))
    log = Log([path], Settings(), site="a", sample=0.1)
    readers, counts = np.unique([row[0] for row in rows_of(log)], return_counts=True)
    assert 70 < len(readers) < 130
    assert set(counts) == {3}
    assert log.ignored == {"other_site": 3000, "not_sampled": 3000 - counts.sum()}
    assert sum(len(records.values) for records in log.records()) == counts.sum()
    with pytest.raises(UserError, match="They have: a, b"):
        Log([path], Settings(), site="c").load()


def test_readers_are_keyed_and_positions_unique(write):
    [views] = Log([write(table()), write(table(), "again")], Settings())
    assert views.rows["reader_key"].tolist() == [reader_key(reader, 0) for reader in views.column("reader")]
    assert len(set(views.rows["position"].tolist())) == 6


def test_changes_to_the_catalogue_come_at_their_time(write):
    view = {"type": "impression", "context": {"simple": {"27": 9, "25": 7}}}
    item = {"id": 7, "domainid": 9, "flag": 8, "updated_at": "2024-05-01T12:00:01Z"}
    log = Log(
        [write(lines([item, view | {"timestamp": NOON + 2000}, view | {"timestamp": NOON}]))], Settings(format="plista")
    )
    before, [change], after = log
    assert (before.rows["ts"].tolist(), change.recommendable, after.rows["ts"].tolist()) == (
        [NOON],
        False,
        [NOON + 2000],
    )


@pytest.mark.parametrize(("views", "step_ms"), [(10, 60_000), (5000, 1000)])
def test_strays_after_the_end_can_be_left_out(write, views, step_ms):
    rows = [("7", "storm", NOON + index * step_ms, "") for index in range(views)]
    strays = [("8", "derby", NOON + hours * HOUR, "") for hours in (16, 5000)]
    assert rows_of(Log([write(table(strays + rows))], Settings()).without_strays()) == rows
    assert rows_of(Log([write(table(rows))], Settings()).without_strays()) == rows


@given(st.lists(st.lists(st.integers(0, 40), max_size=300), max_size=8), st.integers(1, 600))
def test_the_sorter_gives_a_stable_sort(parts, run_rows):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"BATCH_ROWS": 16, "_RUN_ROWS": run_rows, "_FEWEST_IN_A_PIECE": 4}.items():
            patch.setattr(sort, name, value)
        sorter, times = sort.Sorter(), []
        for part in parts:
            rows = np.zeros(len(part), VIEW)
            rows["ts"], rows["position"] = part, np.arange(len(part)) + len(times)
            rows["article"] = np.arange(len(part)) + 1
            sorter.add(Views(rows, Texts.of(["", *map(str, rows["position"])])))
            times += part
        batches = list(sorter)
    assert [int(text) for views in batches for text in views.column("article")] == sorted(
        range(len(times)), key=times.__getitem__
    )
    assert all(0 < len(views) <= 16 and len(views.texts) == len(views) + 1 for views in batches)


def test_memory_does_not_grow_with_an_ordered_log(write, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(sort, "_RUN_ROWS", 2000)
    monkeypatch.setattr(sort, "BATCH_ROWS", 2000)
    peaks = []
    for views in (10, 10_000, 50_000):
        log = Log([write(table((index, index % 99, NOON + index // 9, "") for index in range(views)))], Settings())
        tracemalloc.start()
        assert sum(map(len, log)) == views
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]  # the first run pays for the imports


CATALOGUE = [
    ArticleRecord("default", "7", title="Storm", tags=("a", "b"), published=NOON, recommendable=True),
    ArticleRecord("default", "8", category="3", recommendable=False),
]


@pytest.mark.parametrize(
    "content",
    [
        "article_id,Title,category_id,tags,published,recommendable\n7,Storm,,a|b,2024-05-01 12:00,TRUE\n8,,3,,,0\n",
        f'{{"article":7,"title":"Storm","tags":["a","b"],"published":{NOON},"recommendable":true}}\n'
        '{"article":8,"category":3,"recommendable":false}',
        as_parquet(
            article=[7, 8],
            title=["Storm", None],
            category=[None, 3],
            tags=[["a", "b"], None],
            published=[_iso(NOON), None],
            recommendable=[True, False],
        ),
    ],
    ids=["csv", "json", "parquet"],
)
def test_a_catalogue_from_any_kind_of_file(write, content):
    assert list(read_articles(write(content), Settings())) == CATALOGUE


def test_a_faulty_field_is_marked_and_a_faulty_catalogue_refused(write, caplog):
    records = read_articles(write("article,published\n7,\n8,soon\n"), Settings())
    assert list(records) == [ArticleRecord("default", "7"), ArticleRecord("default", "8", unreadable=("published",))]
    assert "a fault in 1 of" in caplog.text
    damaged = "article,title\n6,Über\n".encode() + b"7,Caf\xe9\n"
    for content, message in [("id,title\n7,Storm\n", "no column article"), (damaged, "UTF-8")]:
        with pytest.raises(UserError, match=message):
            list(read_articles(write(content), Settings()))


def test_no_view_from_the_future_precedes_live_ones(write):
    """As in a log that was written in a local time ahead of UTC."""
    now_ms = wall_clock_ms()
    rows = [("7", "storm", now_ms + minutes * 60_000, "") for minutes in range(-105, 100, 10)]
    assert rows_of(Log([write(table(rows))], Settings()).without_strays()) == [row for row in rows if row[2] < now_ms]
    assert rows_of(Log([write(table(rows))], Settings())) == rows
