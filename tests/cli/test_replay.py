import json

import pytest

from nextread.durations import HOUR_MS
from nextread.offline.simulation import START_MS, Newsroom
from tests.support.simulated import write_files

MODELS = ("--model", "transitions:window=3h", "--model", "most-read")


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """The paths of three hours' views and of their catalogue."""
    return write_files(Newsroom(views_an_hour=1_000).advance(3 * HOUR_MS), tmp_path_factory.mktemp("log"))


def test_json_accounts_for_each_event_and_lists_start_at_from(nextread, log, tmp_path):
    views, lists = tmp_path / "views.jsonl", tmp_path / "lists.jsonl"
    views.write_text(log[0].read_text() + '{"article": "a", "ts": "soon"}\n')
    done = nextread(
        "replay", views, *MODELS, "--from", "2026-01-01T08:00+01:00", "--top", 7, "--lists", lists, "--json"
    )
    result, records = json.loads(done.stdout), [json.loads(line) for line in lists.read_text().splitlines()]
    events = result["events"]
    assert (
        events["read"] == len(views.read_text().splitlines()) == events["views"] + sum(events["ignored"].values()) + 1
    )
    assert events["rejected"] == {"bad_time": 1}
    assert "soon" in done.stderr
    assert list(result["models"]) == ["transitions:window=3h", "most-read"]
    assert result["models"]["transitions:window=3h"]["hr@5"] > result["models"]["most-read"]["hr@5"] > 0
    assert 0 <= records[0]["ts"] - (START_MS + HOUR_MS) < 60_000
    assert {(record["model"], len(record["items"])) for record in records} == {("transitions:window=3h", 7)}


def test_the_catalogue_and_the_config_rule_the_lists_and_an_experiment_is_shown(nextread, log, tmp_path):
    config, lists = tmp_path / "nextread.toml", tmp_path / "lists.jsonl"
    config.write_text("""
        [sites.daily]
        exclude_categories = ["sport"]
        experiment = {name = "[bold]trial", variants = {old = {model = "most-read"}, new = {}}}
    """)
    shown = nextread("replay", log[0], "--articles", log[1], "--config", config, "--lists", lists, *MODELS).stdout
    category = {record["article"]: record["category"] for record in map(json.loads, log[1].read_text().splitlines())}
    listed = {category[item] for line in lists.read_text().splitlines() for item in json.loads(line)["items"]}
    assert set(category.values()) - listed == {"sport"}
    for words in ("transitions:window=3h", "HR@20", "Experiment '[bold]trial' on 'daily'", "new against old", "95%"):
        assert words in shown


def test_a_report_is_written(nextread, log, tmp_path):
    nextread("replay", log[0], *MODELS, "--from", "2026-01-01T07:00Z", "--report", report := tmp_path / "report.html")
    assert all(words in report.read_text() for words in ("<svg", "transitions:window=3h"))


def test_an_empty_result_and_a_catalogue_of_another_site_are_explained(nextread, log, tmp_path):
    (articles := tmp_path / "articles.csv").write_text("article,category\na,sport\n")
    done = nextread("replay", log[0], *MODELS, "--articles", articles, "--from", "2030-01-01", "--sample", "10%")
    assert "comes before --from" in done.stderr
    assert "no article of the site 'daily'" in done.stderr
    assert "not_sampled" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--from", "yesterday"], "is not a time"),
        (["--from", "2026010"], "is not a time"),
        (["--model", "newest"], "no model 'newest'"),
        (["--articles", "missing.csv"], "missing.csv"),
        (["--freeze"], "give --from too"),
        (["--sample", "10"], "10% or 0.1"),
        (["--sample", "nan"], "10% or 0.1"),
        (["--site", "weekly"], "They have: daily"),
        (["--lists", "views.jsonl"], "name another"),
        (["--lists", "out", "--report", "out"], "name another"),
        (["--report", "missing/report.html"], "Cannot write"),
        (["--lists", "articles.jsonl", "missing.jsonl"], "missing.jsonl"),
    ],
)
def test_a_wrong_call_gets_one_message_and_harms_no_file(nextread, log, arguments, message):
    before = {path: path.read_bytes() for path in log[0].parent.iterdir()}
    assert message in nextread("replay", "views.jsonl", *MODELS, *arguments, code=2, cwd=log[0].parent).stderr
    assert {path: path.read_bytes() for path in log[0].parent.iterdir()} == before


def test_most_read_reproduces_its_figures_on_g1(nextread, data):
    days = sorted(data.glob("g1/clicks-day-*.csv.gz"))
    done = nextread("replay", *days, "--format", "g1", "--from", "2017-10-05T03:00Z", "--model", "most-read", "--json")
    figures = json.loads(done.stdout)["models"]["most-read"]
    assert figures["cases"] == 403_391
    # A window's old edge may be a thirtieth short, and 12 minutes less are worth 0.002 here.
    assert (figures["hr@5"], figures["hr@20"]) == pytest.approx((0.203, 0.459), abs=0.004)


def test_the_published_simulation_is_reproduced(nextread, data):
    published = {
        "most-read": (0.215, 0.319),
        "transitions:window=12h": (0.459, 0.686),
        "session-knn:window=12h": (0.613, 0.891),
    }
    protocol = ["--from", "2020-01-01T02:00Z", "--freeze", "--min-views", 2, "--json"]
    protocol += [word for model in published for word in ("--model", model)]
    runs = [json.loads(nextread("replay", run, *protocol).stdout)["models"] for run in data.glob("simulation/*.gz")]
    for model, figures in published.items():
        means = [sum(run[model][name] for run in runs) / 3 for name in ("hr@5", "hr@20")]
        assert means == pytest.approx(figures, abs=0.01 if "knn" in model else 0.003), model
