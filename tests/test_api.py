import json
import re
import subprocess
import sys
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nextread
from nextread import Recommender, UserError
from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS, wall_clock_ms
from nextread.engine.snapshots import training_state
from nextread.offline.files import memory
from nextread.offline.simulation import START_MS, Newsroom
from tests.support.simulated import write_files

QUICK = {"models": ["transitions"]}
YEAR_2099 = 4_070_908_800_000
SHAPES = {
    "dicts": list,
    "generator": iter,
    "lines": lambda records: (json.dumps(record).encode() for record in records),
    "pandas": pd.DataFrame,
    "pandas categories": lambda records: pd.DataFrame(records).astype({"article": "category"}),
    "pandas rows": lambda records: (dict(row) for _, row in pd.DataFrame(records).iterrows()),
    "polars": pl.DataFrame,
    "polars categories": lambda records: pl.DataFrame(records).cast({"article": pl.Categorical}),
    "arrow": pa.Table.from_pylist,
}


@pytest.fixture(scope="module")
def traffic():
    return Newsroom(views_an_hour=800).advance(2 * HOUR_MS)


@pytest.fixture(scope="module")
def catalogue(traffic):
    return json.loads(msgspec.json.encode(traffic.articles))


@pytest.fixture(scope="module")
def replayed(traffic, tmp_path_factory):
    """The figures and the lists of a replay of files."""
    folder = tmp_path_factory.mktemp("replayed")
    views, articles = write_files(traffic, folder)
    figures = nextread.replay(views, articles=articles, lists=folder / "lists")
    return figures, [json.loads(line) for line in (folder / "lists").read_text().splitlines()]


def view(reader, article, minute=0, **fields):
    return {"reader": reader, "article": article, "ts": START_MS + minute * MINUTE_MS, **fields}


def items(answer):
    return [item["article"] for item in answer["items"]]


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_every_shape_gives_the_lists_and_figures_of_the_files(shape, traffic, catalogue, replayed, monkeypatch):
    monkeypatch.setattr(memory, "BATCH_ROWS", 500)
    figures, lists = replayed
    recommender = Recommender()
    recommender.update_articles(shape(catalogue))
    assert recommender.process(shape(traffic.events)) == lists
    assert recommender.counts() == figures["events"] | {"corrected": {}}
    assert nextread.replay(shape(traffic.events), articles=shape(catalogue)) == figures


@pytest.mark.parametrize("shape", [dict, lambda event: pa.Table.from_pylist([event])], ids=["dict", "table"])
def test_one_event_a_call_gives_the_same_lists(shape, traffic, catalogue, replayed):
    recommender = Recommender()
    recommender.update_articles(catalogue)
    assert [made for event in traffic.events for made in recommender.process(shape(event))] == replayed[1]


def test_a_batch_over_the_engines_limit_is_split(monkeypatch):
    monkeypatch.setattr("nextread.engine.engine.MAX_BATCH", memory.BATCH_ROWS)
    size = memory.BATCH_ROWS + 1
    table = pa.table({"article": np.arange(size) % 3, "ts": START_MS + np.arange(size)})
    assert len(Recommender(**QUICK).process(table)) == size


@pytest.mark.parametrize("shape", [list, pd.DataFrame, pl.DataFrame, pd.json_normalize])
def test_a_trackers_nested_events_are_read(shape):
    page = {"type": "page", "anonymousId": "ann", "timestamp": "2026-01-01T06:00:00Z"}
    events = [page | {"context": {"page": {"url": "https://daily.example/news/storm"}}}]
    [made] = Recommender(format="segment", **QUICK).process(shape(events))
    assert (made["reader"], made["after"], made["ts"]) == ("ann", "daily.example/news/storm", START_MS)


def test_the_values_of_data_frames_are_understood():
    at = datetime(2026, 1, 1, 6, tzinfo=UTC)
    times = [at, pd.Timestamp(at), np.datetime64("2026-01-01T06:00", "ns"), np.int64(START_MS), START_MS / 1000]
    readers = [None, pd.NA, float("nan"), np.float64("nan"), ""]
    articles = [7, np.int32(7), 7.0, "7", np.str_("7")]
    events = [
        dict(zip(("ts", "reader", "article"), row, strict=True)) for row in zip(times, readers, articles, strict=True)
    ]
    for given in (events, pd.DataFrame(events), pd.DataFrame(events).set_index("article")):
        lists = Recommender(**QUICK).process(given)
        assert [(made["ts"], made["reader"], made["after"]) for made in lists] == [(START_MS, None, "7")] * 5


def test_a_faulty_event_is_counted_and_logged_once_and_loses_no_other(caplog):
    recommender = Recommender(**QUICK)
    faulty = [view("ann", "a") | {"ts": "soon"}, view("ann", object()), view("\ud800", "a"), 7, None, {}]
    for reader in ("bob", "cy"):
        assert [made["reader"] for made in recommender.process([*faulty, view(reader, "storm")])] == [reader]
    counts = recommender.counts()
    assert (counts["read"], counts["views"], sum(counts["rejected"].values())) == (14, 2, 12)
    assert len(caplog.messages) == len(counts["rejected"])
    assert "record 1: the time 'soon' cannot be read" in caplog.text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Recommender(modles=["blend"]), "the keywords: `modles`: no such setting; did you mean `models`"),
        (lambda: Recommender(models=["newest"]), "no model 'newest'"),
        (lambda: Recommender(["blend"]), "Give settings as keywords"),
        (lambda: Recommender(**QUICK).process("views.csv"), "must be dicts"),
        (lambda: Recommender(**QUICK).process(pd.DataFrame({"item": [1], "ts": [2]})), "no column article"),
        (lambda: Recommender(**QUICK).update_articles([{"id": "a"}]), "no usable article"),
        (lambda: Recommender(**QUICK).recommend(n=0), "`n` must be a whole number from 1"),
        (lambda: Recommender(**QUICK).recommend(placement="side"), "`placement` must be one that the config names"),
        (lambda: Recommender(**QUICK).recommend(seen=range(101)), "`seen` may hold at most 100"),
        (lambda: Recommender(**QUICK).save("missing/folder/saved"), "Cannot write"),
        (lambda: Recommender.load("missing"), "Cannot read"),
        (lambda: Recommender.load(__file__), "was not written by"),
        (lambda: nextread.replay([view("ann", "a")], sample=10), "write it as 0.1"),
        (lambda: nextread.replay([view("ann", "a")], start=20260101), "is not a time"),
        (lambda: nextread.replay(["missing.csv"]), "no such file"),
    ],
)
def test_a_wrong_call_names_its_cause(call, message):
    with pytest.raises(UserError, match=re.escape(message)):
        call()


def test_recommend_takes_every_parameter_of_http_and_gives_its_answer():
    from nextread.serving.lists import FILTERS, PARAMETERS

    assert {*Recommender.recommend.__kwdefaults__, *FILTERS} == set(PARAMETERS)
    recommender = Recommender(**QUICK)
    recommender.update_articles({"article": "7", "title": "Seven"})
    recommender.process([view("ann", name, minute) for minute, name in enumerate(["a\\", "b,c", 7, "d"])])
    answer = recommender.recommend(article="b,c", n=np.int64(1), explain=True)
    assert list(answer) == ["id", "model", "variant", "items"]
    assert answer["items"][0]["title"] == "Seven"
    assert "went on to this" in answer["items"][0]["reason"]
    assert items(recommender.recommend(exclude=["a\\", "b,c", 7.0])) == ["d"]
    assert items(recommender.recommend(reader="ann")) == []


@pytest.mark.parametrize("place", [0, 1, 20, 40])
@pytest.mark.parametrize("batch", [1, 100])
@pytest.mark.parametrize("live", [False, True])
def test_a_view_from_the_far_future_changes_no_list(place, batch, live):
    start_ms = wall_clock_ms() - MINUTE_MS if live else START_MS
    events = [view(f"r{at // 2}", f"a{at % 5}") | {"ts": start_ms + at} for at in range(40)]
    dirty = [*events[:place], view("odd", "a1") | {"ts": YEAR_2099}, *events[place:]]
    recommender = Recommender(**QUICK)
    lists = [made for at in range(0, 41, batch) for made in recommender.process(dirty[at : at + batch])]
    assert [made["scores"] for made in lists] == [made["scores"] for made in Recommender(**QUICK).process(events)]
    assert recommender.counts()["rejected"] == {"bad_time": 1}
    assert nextread.replay(dirty, **QUICK)["events"]["rejected"] == {"bad_time": 1}


@pytest.mark.parametrize("live", [False, True])
def test_a_clock_that_runs_days_ahead_is_corrected(live):
    now_ms = wall_clock_ms()
    start_ms = now_ms - MINUTE_MS if live else START_MS
    recommender = Recommender(**QUICK)
    recommender.process([view("ann", name) | {"ts": start_ms + at} for at, name in enumerate("ab")])
    [made] = recommender.process(view("odd", "a") | {"ts": now_ms + 30 * DAY_MS})
    assert (made["items"], made["scores"]) == (["b"], [1])
    assert sum(recommender.counts()["corrected"].values()) == 1


def test_a_jump_that_the_next_views_deny_is_corrected_and_a_quiet_night_is_not():
    minutes = [0, 1, 9_000, 2, 3, 600, 601]
    lists = Recommender(**QUICK).process([view(f"r{at}", "a", minute) for at, minute in enumerate(minutes)])
    assert [(made["ts"] - START_MS) // MINUTE_MS for made in lists] == [0, 1, 1, 2, 3, 600, 601]


def test_a_simulation_that_is_set_in_the_future_keeps_its_times():
    events = [view("ann", f"a{at}") | {"ts": YEAR_2099 + at * MINUTE_MS} for at in range(5)]
    assert [made["ts"] for made in Recommender(**QUICK).process(events)] == [event["ts"] for event in events]
    assert nextread.replay(events, **QUICK)["events"]["views"] == 5


@pytest.mark.parametrize("model", ["blend", "intra-inter", "covisit", "session-knn"])
def test_lists_go_on_unchanged_after_a_load(model, traffic, catalogue, tmp_path):
    recommender = Recommender(models=[model], top=7, site={"max_age": "5h", "exclude_categories": ["sport"]})
    recommender.update_articles(catalogue)
    recommender.process([*traffic.events[:700], {}])
    recommender.save(tmp_path / "saved")
    loaded = Recommender.load(tmp_path / "saved")
    asked = {"reader": traffic.events[699]["reader"], "explain": True}
    assert loaded.recommend(**asked)["items"] == recommender.recommend(**asked)["items"] != []
    assert loaded.process(traffic.events[700:]) == recommender.process(traffic.events[700:])
    assert loaded.counts() == recommender.counts()


def test_another_version_of_blend_starts_from_the_weights(traffic, tmp_path, monkeypatch):
    recommender = Recommender()
    recommender.process(traffic.events)
    recommender.save(tmp_path / "saved")
    monkeypatch.setattr(training_state, "_code_version", lambda: "another")
    assert items(Recommender.load(tmp_path / "saved").recommend(n=3)) == items(recommender.recommend(n=3))


def test_a_saved_file_has_no_secret_and_survives_a_failed_save(tmp_path, monkeypatch):
    secret = "correct-horse-battery"
    sasl = {"mechanism": "PLAIN", "username": "ann", "password": secret}
    recommender = Recommender(http={"token": secret}, kafka={"sasl": sasl}, **QUICK)
    recommender.process(view(secret, "storm"))
    recommender.save(path := tmp_path / "saved")
    with zipfile.ZipFile(path) as archive:
        assert not any(secret.encode() in archive.read(name) for name in archive.namelist())
    whole = path.read_bytes()

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(UserError, match="No space"):
        recommender.save(path)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == {path: whole}

    path.write_bytes(whole[:-30])
    with pytest.raises(UserError, match="damaged"):
        Recommender.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("nextread.json", '{"version": 99}')
    with pytest.raises(UserError, match="upgrade"):
        Recommender.load(path)


def test_using_it_leaves_the_process_as_it_was():
    program = """if True:
        import gc, logging, signal, sys
        def process():
            return gc.isenabled(), gc.get_threshold(), logging.root.level, logging.root.handlers[:], [
                signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        before = process()
        import nextread
        assert "numpy" not in sys.modules
        recommender = nextread.Recommender(models=["transitions"])
        recommender.process([{"article": "a", "ts": "2026-01-01"}, {}])
        recommender.recommend()
        assert process() == before
        assert not {"pandas", "polars", "faust"} & set(sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "rejected as" in done.stderr


def test_the_manuals_examples_run_and_print_what_it_says(traffic, tmp_path, monkeypatch, capsys):
    write_files(traffic, tmp_path)
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[1] / "docs" / "python.md").read_text()
    examples = re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    assert examples
    names = {}
    for example in examples:
        exec(example, names)
        assert capsys.readouterr().out.splitlines() == re.findall(r"^# (.*)", example, re.MULTILINE)
