"""`demo --serve`: a real worker on a temporary folder, simulated readers, and a sample site with the widget."""

import asyncio
import secrets
import sys
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from nextread.cli.working import serve_while
from nextread.config.kafka import Kafka
from nextread.config.settings import Settings
from nextread.config.sites import Experiment, Variant
from nextread.durations import HOUR_MS, SECOND_MS, wall_clock_ms
from nextread.engine.metrics.activity import Activity
from nextread.offline.simulation import Newsroom, Traffic
from nextread.serving import sample
from nextread.serving.server import Server
from nextread.streams.tasks import running
from nextread.streams.tools.audience import play
from nextread.streams.worker import Worker

_TRIAL = Experiment("demo", {"baseline": Variant(model="transitions"), "challenger": Variant()})
_FAULTY_EVENTS = (b'{"article": "a1", "ts": "yesterday"}', b'{"reader": "r1"}')  # for the status page to show
_MOST_EARLIER_VIEWS = 50_000


class _SampleNewsroom(Newsroom):
    """Publishes its stories on the sample site, at `url`."""

    url = ""

    def advance(self, duration_ms: int) -> Traffic:
        traffic = super().advance(duration_ms)
        for record in traffic.articles:
            record.url = f"{self.url}{sample.STORY}?id={record.article}"
            record.image = f"{self.url}{sample.PICTURE}?id={record.article}"
        return traffic


def serve_demo(settings: Settings, site: str, seed: int, rate: float) -> None:
    """`rate` is in views a second."""
    folder = TemporaryDirectory(prefix="nextread-demo-")
    with folder:
        settings = _for_demo(settings, site, folder.name)
        token_in_links = ""  # one that the user set is never printed
        if not settings.http.editor_token:
            settings = replace(settings, http=replace(settings.http, editor_token=secrets.token_hex(16)))
            token_in_links = f"#token={settings.http.editor_token}"
        activity = Activity(settings)
        worker = Worker(settings, activity)

        async def read(server: Server) -> None:
            while not activity.ready:
                await asyncio.sleep(0.1)
            print("Simulated readers are catching up with the present.", file=sys.stderr)
            earlier_ms = round(min(HOUR_MS, _MOST_EARLIER_VIEWS / rate * SECOND_MS))  # to fill the status page's plots
            newsroom = _SampleNewsroom(
                seed, site=site, start_ms=wall_clock_ms() - earlier_ms, views_an_hour=rate * 3600
            )
            newsroom.url = server.url
            await play(settings.kafka, newsroom, caught_up=lambda: announce(server))

        async def announce(server: Server) -> None:
            await worker.append("impressions", _FAULTY_EVENTS)
            print(f"The status page is at {server.url}/{token_in_links}")
            print(f"The editors' desk is at {server.url}/desk{token_in_links}")
            print(f"The sample site is at {server.url}{sample.FRONT}")
            print("Press Ctrl-C to stop.", flush=True)

        async def work(server: Server) -> None:
            server.routes |= sample.SampleSite(site, server.restored).routes
            async with running(read(server)):
                await worker.run()

        serve_while(work, settings, worker, activity, folder.cleanup)


def _for_demo(settings: Settings, site: str, folder: str) -> Settings:
    """The user's models and rules, but none of their topics, sites or feeds. Records vouch for the sample's pages."""
    rules = settings.of_site(site)
    host = settings.http.host
    rules = replace(
        rules,
        hosts=("127.0.0.1", "localhost", "[::1]", *([] if ":" in host else [host]), *settings.http.hosts),
        feeds=(),
        read_pages_from=None,
        article_pattern=r"^/sample/story\?id=(.+)",
        experiment=rules.experiment or _TRIAL,
    )
    return replace(
        settings,
        format="native",
        formats={},
        sites={site: rules},
        placements=sample.PLACEMENTS | settings.placements,
        kafka=Kafka(data=folder),
        http=replace(settings.http, collect=True),
    )
