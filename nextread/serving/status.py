"""The figures on the status page."""

from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType
from numpy.typing import NDArray

from nextread.config.settings import Settings
from nextread.durations import wall_clock_ms
from nextread.engine.catalogue import HeldBack
from nextread.engine.engine import Engine
from nextread.engine.metrics.accuracy import cutoffs
from nextread.engine.metrics.activity import Activity, RecentReject
from nextread.engine.metrics.experiments import ExperimentReport
from nextread.engine.metrics.traffic import SCORES, STEP_MS, STEPS, Recent
from nextread.serving.lists import PARAMETERS, article_named, first_model, implied_site, is_known
from nextread.serving.parameters import text

STORIES = 10
HEADLINES = 100  # the most read, among which a headline is looked up
MAX_POINTS = 90
POINT_STEPS = (1, 2, 3, 6, STEPS // MAX_POINTS)  # how many steps of the history a point may sum
MINUTE_STEPS = 60_000 // STEP_MS

STATUS_PARAMETERS = {"site": text("The site; by default the first that the config names, else the first seen.")}
SUCCESSOR_PARAMETERS = {
    "site": PARAMETERS["site"],
    "article": text("An id, a URL, or the headline of a much read article."),
}


class Story(msgspec.Struct):
    """An article, with how often it was read."""

    article: str
    title: str | None
    count: int


class Successors(msgspec.Struct):
    """Where readers went straight from `article`, with how often. Without `known`, the site has no such article."""

    article: str
    known: bool
    title: str | None
    stories: list[Story]


class Scores(msgspec.Struct):
    """One model's counts at each point. A cutoff past `top` is left out, and `hits@top` has the hits of whole lists."""

    model: str
    cases: list[int]
    hits5: list[int] | UnsetType = msgspec.field(name="hits@5", default=UNSET)
    hits20: list[int] | UnsetType = msgspec.field(name="hits@20", default=UNSET)
    hits_top: list[int] | UnsetType = msgspec.field(name="hits@top", default=UNSET)
    organic: "Scores | UnsetType" = UNSET  # the same without clicks on our own lists, if there are any


class Timeline(msgspec.Struct):
    """Up to three hours of event time over all workers. Point i covers `step_ms` from `from_ms + i * step_ms`."""

    from_ms: int
    step_ms: int
    views: list[int]
    clicks: list[int]
    views_a_minute: int
    models: list[Scores]


class Worker(msgspec.Struct):
    """This worker alone; counts run from `started_ms`."""

    started_ms: int
    ingesting: bool
    partitions: int
    lag: dict[str, int]
    alarms: dict[str, str]
    ignored: dict[str, int]
    rejected: dict[str, int]
    recent_rejects: list[RecentReject]

    def withhold_details(self) -> None:
        """A reject's detail may quote a reader's event."""
        withheld = "The editors' token does not show what an event held."
        self.recent_rejects = [msgspec.structs.replace(reject, detail=withheld) for reject in self.recent_rejects]


class Report(msgspec.Struct):
    """One site, and this worker. `timeline` is null before the first view, and past `http.site_labels`."""

    now_ms: int
    sites: list[str]
    site: str
    last_view_ms: int | None
    timeline: Timeline | None
    most_read: list[Story]
    held_back: list[HeldBack]
    windows_ms: dict[str, int]
    experiments: list[ExperimentReport]
    variant_models: dict[str, str | None]  # by variant of the site's experiment; a control has none
    top: int
    models: list[str]
    placements: list[str]
    sizes: dict[str, int]
    worker: Worker


class Status:
    """Makes the status page's reports from the engine and the worker's activity."""

    def __init__(self, settings: Settings, activity: Activity) -> None:
        self._settings = settings
        self._activity = activity

    def report(self, engine: Engine, query: dict[str, Any]) -> Report:
        clocks = engine.clocks()
        site = query.get("site") or next(
            (name for name in (*self._settings.sites, *clocks) if name in clocks), "default"
        )
        recent = self._activity.counted.recent(site, clocks[site]) if site in clocks else None
        return Report(
            now_ms=wall_clock_ms(),
            sites=sorted(clocks),
            site=site,
            last_view_ms=clocks.get(site),
            timeline=recent and _timeline(recent, first_model(self._settings, site), self._settings.top),
            most_read=_stories(engine, site, engine.most_read(site, STORIES)),
            held_back=engine.held_back(site),
            windows_ms={name: int(window) for name, window in engine.windows_ms().items()},
            experiments=engine.experiments.report(site),
            variant_models=self._variant_models(site),
            top=self._settings.top,
            models=engine.model_names,
            placements=list(self._settings.placements),
            sizes=engine.sizes(),
            worker=self._worker(),
        )

    def successors(self, engine: Engine, query: dict[str, Any]) -> Successors:
        site = query.get("site") or implied_site(self._settings, engine)
        given = query.get("article", "")
        article = engine.catalogue.resolve(site, article_named(self._settings, engine, site, given))
        if not is_known(engine, site, article):
            article = _with_headline(engine, site, given) or article
        stories = _stories(engine, site, engine.successors(site, article, STORIES))
        return Successors(
            article, is_known(engine, site, article), engine.catalogue.entry(site, article).title, stories
        )

    def _variant_models(self, site: str) -> dict[str, str | None]:
        experiment = self._settings.of_site(site).experiment
        variants = experiment.variants if experiment else {}
        placement = self._settings.placements.get(experiment.placement or "") if experiment else None
        own = (placement and placement.model) or first_model(self._settings, site)
        return {name: None if variant.control else variant.model or own for name, variant in variants.items()}

    def _worker(self) -> Worker:
        activity = self._activity
        return Worker(
            started_ms=activity.started_ms,
            ingesting=activity.ingesting,
            partitions=activity.partitions,
            lag=activity.lag,
            alarms=activity.alarms,
            ignored=activity.all_ignored(),
            rejected=activity.all_rejected(),
            recent_rejects=list(reversed(activity.recent_rejects)),
        )


def _stories(engine: Engine, site: str, counts: list[tuple[str, int]]) -> list[Story]:
    return [Story(article, engine.catalogue.entry(site, article).title, count) for article, count in counts]


def _with_headline(engine: Engine, site: str, headline: str) -> str | None:
    words = headline.casefold().split()
    stories = _stories(engine, site, engine.most_read(site, HEADLINES))
    return next((story.article for story in stories if story.title and story.title.casefold().split() == words), None)


def _scores(model: str, top: int, cases: list[int], hits_5: list[int], hits_20: list[int]) -> Scores:
    short, long = cutoffs(top)
    return Scores(
        model,
        cases,
        hits5=hits_5 if short == 5 else UNSET,
        hits20=hits_20 if long == 20 else UNSET,
        hits_top=UNSET if long == 20 else hits_20,
    )


def _timeline(recent: Recent, leading: str, top: int) -> Timeline:
    """Sum steps into points, from the first that has a view. The last point is still filling."""
    busy = recent.views.nonzero()[0]
    first = int(busy[0]) if len(busy) else STEPS - 1
    width = next(width for width in POINT_STEPS if width * MAX_POINTS >= STEPS - first)
    # Points start at round times, so that they keep their values from one report to the next.
    starts = np.arange(-(recent.from_ms // STEP_MS) % width, STEPS, width)
    starts = starts[starts > first - width]

    def points(counts: NDArray[np.int32]) -> Any:
        return np.add.reduceat(counts, starts, axis=-1).tolist()

    models = sorted(
        (model for model, counts in recent.scores.items() if counts.any()), key=lambda name: name != leading
    )
    scores = []
    for model in models:
        every, caused = np.split(recent.scores[model], [SCORES])
        scores.append(_scores(model, top, *points(every)))
        if caused.any():
            scores[-1].organic = _scores(model, top, *points(every - caused))
    last_minute = int(recent.views[-1 - MINUTE_STEPS : -1].sum())
    return Timeline(
        recent.from_ms + int(starts[0]) * STEP_MS,
        width * STEP_MS,
        points(recent.views),
        points(recent.clicks),
        last_minute,
        scores,
    )
