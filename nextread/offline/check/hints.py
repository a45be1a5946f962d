"""The likely mistakes behind a report that looks wrong."""

from collections.abc import Iterator

from nextread.config.settings import Settings
from nextread.events.format import Format
from nextread.offline.check.report import Report

_ENOUGH = 20  # views or events, below which a share says little


def hints(report: Report, settings: Settings) -> list[str]:
    paths = Format(settings).paths
    where = {name: " or ".join(paths[name] or paths["id_parts"] * (name == "id")) or "nowhere" for name in paths}
    found = list(_of_events(report, where))
    if report.events.views:
        found += [*_of_readers(report, settings, where), *_of_articles(report, settings, where)]
    return found


def _of_events(report: Report, where: dict[str, str]) -> Iterator[str]:
    events = report.events
    pages = events.views + sum(events.ignored.values()) - events.ignored.get("not_view", 0)
    if not events.read:
        yield "there are no events"
    elif not pages and not events.rejected:
        yield f"no event is a page view: does `views` of the format {report.format} name your kind of event?"
    for reason, count in events.rejected.items():
        if count > events.read / 20:
            yield f"{count / events.read:.0%} of the events are rejected as {reason}: mend them at their source"
    causes = {
        "bot": f"are bots': is {where['user_agent']} the reader's user agent, and not a server's?",
        "duplicate": f"repeat an event id: is {where['id']} unique to each event?",
        "reload": "repeat the reader's last article: do heartbeats count as views?",
        "not_article": "are not of articles: do the site's `hosts` and `article_pattern` fit its URLs? "
        "An app's screens need a URL or an `article`",
    }
    for reason, cause in causes.items():
        count = events.ignored.get(reason, 0)
        if count > pages / 2 and (pages >= _ENOUGH or not events.views):
            yield f"{count / pages:.0%} of the page views {cause}"
    if events.ignored.get("front_page") and not events.views:
        yield "only the front page is viewed: if a parameter tells articles apart, add it to `id_parameters`"
    if events.views >= _ENOUGH and report.first == report.last:
        yield f"all views are within one second: is {where['ts']} the time of the event?"


def _of_readers(report: Report, settings: Settings, where: dict[str, str]) -> Iterator[str]:
    views = report.events.views
    known = report.shares["reader"]
    if known < 0.5:
        some = f"only {known:.0%} of the views have" if known else "no view has"
        if any(settings.of_site(site).require_consent for site in report.sites):
            yield f"{some} a reader, and `require_consent` is on: does the format's `allowed` fit your consent signal?"
        else:
            yield f"{some} a reader: is the reader id set in {where['reader']}, or does `refused` fit too many?"
    if report.readers >= 3 and report.busiest_reader_views == 1:
        yield f"every reader has one view: is the reader id set? It is read from {where['reader']}, and must last"
    elif report.sessions >= _ENOUGH and report.session_lengths["1"] == report.sessions:
        yield f"every session has one view: is {where['ts']} the time of each event, and is this a sample of the rows?"
    if views >= 5 * _ENOUGH and report.busiest_reader_views > views / 4:
        share = report.busiest_reader_views / views
        yield f"one reader has {share:.0%} of the views: if that id stands for nobody, add it to `placeholders`"


def _of_articles(report: Report, settings: Settings, where: dict[str, str]) -> Iterator[str]:
    views = report.events.views
    by_url = report.shares["known_by_url"] > 0.5
    source = where["url" if by_url else "article"]
    if views >= 5 * _ENOUGH and report.articles > 0.95 * views:
        yield f"nearly every view is of another article: does {source} hold something that changes with each view?"
    if views >= _ENOUGH and report.articles == 1:
        yield f"all views are of one article: does {source} tell articles apart?"
    for article in report.most_read:
        if by_url and len(article.titles) >= 5:
            yield f"{article.article} has many titles: if a parameter tells its pages apart, add it to `id_parameters`"
    if by_url and not any(settings.of_site(site).article_pattern for site in report.sites):
        yield "section and tag pages are only guessed: set `article_pattern` under [site] to say what an article is"
    if by_url and len(report.sites) > 1 and not settings.sites:
        yield "sites never share lists: to make several hosts one site, list them in `hosts` under [sites.NAME]"
    if unused := settings.sites.keys() - report.sites.keys():
        yield f"the config has the site {min(unused)!r}, but no view does; the largest is {next(iter(report.sites))!r}"
    if report.catalogue and report.catalogue.keys().isdisjoint(report.sites):
        yield f"the catalogue is of the site {min(report.catalogue)!r}, but no view is: give both the same `site`"
