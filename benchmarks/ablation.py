"""What each part of `blend` earns on G1, and how it does on little data: the tables of docs/models.md."""

import argparse
from pathlib import Path

import numpy as np

import nextread
from nextread.config.settings import Settings
from nextread.durations import DAY_MS, HOUR_MS
from nextread.engine.engine import Engine
from nextread.events.views import Views
from nextread.offline.files import Log, read_articles
from nextread.offline.replay import Replay, Scoring
from nextread.store.windows import Relation

START_MS = 1_506_826_800_000
SCORED_FROM_MS = 1_507_172_400_000
RANKED_BY_WINDOW = ("most-read", "transitions", "intra-inter", "covisit")
PLAIN = (
    *(f"{name}:window={window}" for name in RANKED_BY_WINDOW for window in ("1h", "3h", "12h", "2d")),
    "session-knn",
)
BASELINE_WINDOWS = ("2m", "5m", "15m", "30m", "1h", "3h", "12h")
BASELINES = {
    **{name: [f"{name}:window={window}" for window in BASELINE_WINDOWS] for name in ("most-read", "transitions")},
    **{name: [f"{name}:window={window}" for window in ("30m", "1h", "3h")] for name in ("covisit", "intra-inter")},
    "session-knn": ["session-knn"],
}
OTHER_SITES = {  # the folders beside G1's, and where the last third of each log starts
    "caixin": "2014-03-16T15:28:41Z",
    "deskdrop": "2016-08-29T11:03:45Z",
    "wikispeedia": "2013-02-11T21:03:05Z",
}
PARTS = {
    "`blend`": (),
    "without categories": ("categories",),
    "without context": ("context",),
    "without earlier sessions": ("history",),
    "without all three: article ids alone": ("categories", "context", "history"),
    "without embeddings": ("embeddings",),
    "without lifts": ("lifts",),
}


def stripped(batches, without):
    sessions = Engine(Settings(models=("most-read",)))
    for batch in batches:
        views = Views(batch.rows.copy(), batch.texts)
        if "context" in without:
            views.rows["context"] = 0
        if "history" in without:  # each session becomes a reader of its own; a reload belongs to none, and stays out
            outcomes = sessions.learn(views).outcomes
            views.rows["reader_key"] += outcomes["session_ms"].astype(np.uint64)
            views = views.take(outcomes["session_ms"] > 0)
        yield views


def figures(batches, articles, models=("blend",), from_ms=0, without=()):
    engine = Engine(Settings(models=models))
    if "categories" not in without:
        engine.update_articles(articles)
    if "embeddings" in without:  # with no noise to start from, the vectors stay zero
        engine._state.models[0].embeddings.noise[:] = 0
    if "lifts" in without:
        for table in engine._state.counts.tables.values():
            table.relations &= ~(1 << Relation.CONTEXT | 1 << Relation.PATH)
    replay = Replay(engine, Scoring(from_ms=from_ms))
    for views in stripped(batches, without):
        replay.add(views)
    return replay.result({}, {}).models


def small_logs(files):
    """Each as its name and its batches."""

    def between(log, start_ms, length_ms):
        batches = [views.take((views.rows["ts"] - start_ms) // length_ms == 0) for views in log]
        return [views for views in batches if len(views)]

    sample = list(Log(files, Settings(format="g1"), sample=0.01))
    whole = Log(files[:1], Settings(format="g1"))
    yield "G1's first hour", between(whole, START_MS, HOUR_MS)
    yield "1% of G1's readers, the third day", between(sample, START_MS + 2 * DAY_MS, DAY_MS)
    yield "1% of G1's readers, all eight days", sample


def against_plain(batches, articles):
    """Return the cases, then `blend`'s hit rates at 5 and 20, then the best of the plain models' at each."""
    ours, *plain = figures(batches, articles, ("blend", *PLAIN)).values()
    names = ("hr@5", "hr@20")
    return ours["cases"], [ours[name] for name in names], [max(each[name] for each in plain) for name in names]


def other_sites(folder):
    """Each log's name and `blend`'s figures on it: without titles, and with them where it has any."""
    for name, start in OTHER_SITES.items():
        views = folder / name / "views.csv.gz"
        yield name, nextread.replay(views, start=start)["models"]["blend"]
        if (titles := views.with_name("articles.csv.gz")).exists():
            yield f"{name}, with titles", nextread.replay(views, articles=titles, start=start)["models"]["blend"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data/g1"))
    folder = parser.parse_args().data
    files = sorted(folder.glob("clicks-*"))
    settings = Settings(format="g1")
    articles = list(read_articles(folder / "categories.csv.gz", settings))
    print("| Log | Cases | `blend` HR@5 | HR@20 | Best plain HR@5 | HR@20 |\n|---|---|---|---|---|---|")
    for name, batches in small_logs(files):
        cases, ours, plain = against_plain(batches, articles)
        print(f"| {name} | {cases:,} |", *(f"{value:.3f} |" for value in (*ours, *plain)), flush=True)
    print("\n| Log | Cases | HR@5 | HR@20 |\n|---|---|---|---|")
    for name, found in other_sites(folder.parent):
        print(f"| {name} | {found['cases']:,} | {found['hr@5']:.3f} | {found['hr@20']:.3f} |", flush=True)
    batches = list(Log(files, settings))
    names = ("hr@5", "hr@20", "mrr@20", "coverage")
    print("\n| Model | HR@5 | HR@20 | MRR@20 | Coverage |\n|---|---|---|---|---|")
    for title, without in PARTS.items():
        found = figures(batches, articles, from_ms=SCORED_FROM_MS, without=without)["blend"]
        print(f"| {title} |", *(f"{found[name]:.4f} |" for name in names), flush=True)
    for models in BASELINES.values():
        tried = figures(batches, articles, tuple(models), SCORED_FROM_MS)
        best = max(tried, key=lambda model: tried[model]["hr@5"])
        print(f"| `{best}` |", *(f"{tried[best][name]:.4f} |" for name in names), flush=True)


if __name__ == "__main__":
    main()
