"""What `nextread check URL` finds at an address, by the crawler's own code."""

from contextlib import closing

import msgspec

from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.crawl.addresses import Addresses
from nextread.crawl.failure import Unreadable
from nextread.crawl.fetch import Fetcher, origin_of
from nextread.crawl.parser import Parser
from nextread.crawl.poller import News, Poller
from nextread.crawl.reader import PageReader
from nextread.durations import wall_clock_ms
from nextread.engine.catalogue import Catalogue, HeldBack, Reason, Standing
from nextread.errors import UserError
from nextread.events.page_records import PageRecord
from nextread.events.site_names import SiteNames
from nextread.events.times import iso
from nextread.events.urls import plain_host

SHOWN = 10


class Finding(msgspec.Struct, omit_defaults=True):
    """One address. `reason` completes a sentence that starts with the page."""

    url: str
    listed: bool
    reason: str
    article: str = ""  # its id, unless views give it another
    read: PageRecord | None = None


class Report(msgspec.Struct):
    """What is at an address: `kind` is `page`, or the kind of feed."""

    url: str
    site: str
    kind: str
    findings: list[Finding]


async def check(url: str, settings: Settings) -> Report:
    """Read `url` as a feed, or else as a page. Nothing is stored."""
    if not origin_of(url):
        raise UserError(f"{url!r} is no web address. Write it whole, such as https://www.daily.example/feed.")
    name, site = _site_of(url, settings)
    # With no origin in the config, say what setting this one would give.
    trial = msgspec.structs.replace(site, read_pages_from=site.read_pages_from or origin_of(url))
    addresses = Addresses(name, trial)
    with closing(Parser()) as parser:
        async with Fetcher([url, *addresses.configured]) as fetcher:
            try:
                news = await Poller(url, addresses, fetcher, parser).poll()
            except Unreadable as as_feed:
                if url in site.feeds:
                    raise UserError(f"The feed {url} {as_feed}.") from None
                finding = await _page(url, PageReader(addresses, fetcher, parser), as_feed)
                report = Report(url, name, "page", [finding])
            else:
                report = Report(url, name, news.kind, _entries(news))
    catalogue = Catalogue(msgspec.structs.replace(settings, sites=settings.sites | {name: trial}))
    for finding in report.findings:
        if finding.listed and finding.read:
            finding.article = addresses.key(finding.read.url)
            catalogue.update_page(name, finding.read)
            if reason := _rule_against(catalogue.standing(name, finding.article), site):
                finding.listed = False
                finding.reason += f", but a rule holds it back. {HeldBack.of(reason, 1, site).sentence.rstrip('.')}"
    return report


def _rule_against(standing: Standing, site: Site) -> Reason:
    if standing.from_ms > wall_clock_ms():
        return Reason.EMBARGOED
    is_old = site.max_age and 0 < standing.dated_ms < wall_clock_ms() - site.max_age
    return Reason.TOO_OLD if is_old else standing.reason


def _site_of(url: str, settings: Settings) -> tuple[str, Site]:
    """The site that views of `url` go to, else one that is read at its host or a domain above it."""
    host = plain_host(url)
    if name := SiteNames(settings).of_host(host):
        return name, settings.sites[name]
    for name, site in settings.sites.items():
        read_at = (*site.feeds, site.read_pages_from or name)
        if len(settings.sites) == 1 or any(f".{host}".endswith(f".{plain_host(each)}") for each in read_at):
            return name, site
    return host, settings.site


async def _page(url: str, reader: PageReader, as_feed: Unreadable) -> Finding:
    try:
        verdict = await reader.read(url)
    except Unreadable as unreadable:
        raise UserError(f"{url} {unreadable}. A worker would change nothing, and try again.") from None
    if verdict.reason == "is not HTML":
        raise UserError(f"{url} {as_feed}.")
    reason = f"is an article, since {verdict.reason}" if verdict.is_article else verdict.reason
    return Finding(url, verdict.is_article, reason, read=verdict.record)


def _entries(news: News) -> list[Finding]:
    return [
        *(Finding(story.url, True, "is in the feed", read=story) for story in news.stories),
        *(Finding(url, False, "is new in a plain sitemap, so its page is read and decides") for url in news.addresses),
        *(Finding(url, False, reason) for url, reason in news.left_out),
    ]


def as_text(report: Report) -> str:
    lines = []
    listed = [finding for finding in report.findings if finding.listed]
    others = [finding for finding in report.findings if not finding.listed]
    if report.kind != "page":
        lines.append(f"{report.kind}, for the site {report.site}: {len(listed):,} of its stories would be listed.\n")
    for findings in (listed, others):
        for finding in findings[:SHOWN]:
            lines.append(finding.url)
            lines.append(f"  {'Would be listed' if finding.listed else 'Not listed'}: it {finding.reason}.")
            lines += [f"  {name:<12} {value}" for name, value in _details(finding).items() if value]
        if len(findings) > SHOWN:
            lines.append(f"... and {len(findings) - SHOWN:,} more, which --json shows.")
    return "\n".join(lines)


def _details(finding: Finding) -> dict[str, str | None]:
    read = finding.read
    if read is None:
        return {}
    return {
        "article": finding.article,
        "title": read.title,
        "description": read.description,
        "link": read.url,
        "image": read.image,
        "category": read.category,
        "tags": ", ".join(read.tags or ()),
        "language": read.language,
        "published": iso(read.published) if read.published else None,
        "updated": iso(read.updated) if read.updated else None,
    }
