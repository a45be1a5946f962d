"""Every query of the dashboard, on a real Prometheus that scrapes two real workers."""

import json
import math
import re
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import msgspec
import pytest
import yaml

from nextread.durations import MINUTE_MS
from nextread.offline.simulation import Newsroom
from tests.support.broker import free_port
from tests.support.waiting import wait_until
from tests.support.workers import Deployment

DASHBOARD = json.loads((Path(__file__).parents[2] / "deploy/grafana/dashboards/nextread.json").read_text())
MODELS = ("transitions", "most-read")
CONFIG = """
[sites.daily.experiment]
name = "trial"
variants = { popular = { model = "most-read" }, onward = {} }
[sites.sport]
"""
REPORTS = "sum(nextread_blocks_seen_total) + sum(nextread_block_clicks_total) + sum(nextread_goals_total)"


@contextmanager
def prometheus(workers, folder):
    """Yields a function from a query to its values, each under its labels' values."""
    targets = [f"127.0.0.1:{worker.port}" for worker in workers]
    job = {"job_name": "nextread", "scrape_interval": "500ms", "static_configs": [{"targets": targets}]}
    (folder / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", f"--web.listen-address={address}"]

    def query(expression):
        with urlopen(f"http://{address}/api/v1/query?{urlencode({'query': expression})}", timeout=60) as response:
            results = json.load(response)["data"]["result"]
        return {" ".join(result["metric"].values()): float(result["value"][1]) for result in results}

    def has_scraped_both():
        with suppress(OSError):
            return query("sum(nextread_ready)") == {"": 2}

    with subprocess.Popen(["prometheus", *flags, "--log.level=error"], cwd=folder) as process:
        try:
            wait_until(has_scraped_both)
            yield query
        finally:
            process.kill()


def panels_of(query, site=".*"):
    """Each panel's values, one table a query. Every rate is over a window that holds the whole test."""
    variables = {"job": "nextread", "site": site, "smoothing": "1h", "__rate_interval": "1h"}
    return {
        panel["title"]: [
            query(re.sub(r"\$(\w+)", lambda name: variables[name[1]], target["expr"])) for target in panel["targets"]
        ]
        for panel in DASHBOARD["panels"]
    }


def reports_on(listed, ts):
    """A goal, a block and a click. All have one reader, so that one worker counts them."""
    items = [item["article"] for item in listed["items"][:1]]
    goal = {"type": "goal", "name": "subscribe"}
    shown = {"type": "shown", "list": listed["id"], "items": items}
    click = {"list": listed["id"], "article": items[-1]}
    return [{"site": "daily", "reader": "keen", "ts": ts, **each} for each in (goal, shown, click)]


def test_every_query_has_data_that_agrees_with_the_metrics_topic(broker, prefix, tmp_path):
    with Deployment(broker, prefix, tmp_path, config=CONFIG, models=MODELS) as deployment:
        workers = [worker.joined() for worker in [deployment.start(wait=False), deployment.start(wait=False)]]
        wait_until(lambda: [worker.metric("nextread_partitions") for worker in workers] == [2, 2])
        with prometheus(workers, tmp_path) as query:
            start_ms = int(time.time() * 1000) - 30 * MINUTE_MS
            traffic = [
                Newsroom(seed, site=site, start_ms=start_ms).advance(20 * MINUTE_MS)
                for seed, site in enumerate(("daily", "sport"))
            ]
            events = sorted((event for part in traffic for event in part.events), key=lambda event: event["ts"])
            deployment.send([msgspec.json.encode(article) for part in traffic for article in part.articles], "articles")
            deployment.send([*events, events[-1], b"not JSON"])
            deployment.settle()
            wait_until(lambda: all(worker.items(site="daily") for worker in workers))
            listed = workers[0].get("/v1/recommendations", site="daily")
            deployment.send(reports_on(listed, events[-1]["ts"] + 1), "clicks")
            wait_until(lambda: query(REPORTS) == {"": 3}, what="Prometheus has the reports")
            deployment.settle()
            lists, cases = deployment.count("recommendations"), deployment.total()
            totals = 'sum(nextread_views_total) + sum(nextread_cases_total{model="transitions"})'
            wait_until(lambda: query(totals) == {"": lists + cases}, what="Prometheus has all views and cases")

            assert min(query("sum by (instance) (nextread_cases_total)").values()) > 100
            for site in "daily", "sport":
                for field, series in (
                    ("cases", "cases_total{"),
                    ("hits@5", 'hits_total{top="5",'),
                    ("hits@20", 'hits_total{top="20",'),
                ):
                    expected = {model: deployment.total(field, site=site, model=model) for model in MODELS}
                    assert query(f'sum by (model) (nextread_{series}site="{site}"}})') == expected

            wait_until(lambda: query("sum(nextread_http_list_seconds_count > 0)"))
            panels = panels_of(query)
            for title, tables in panels.items():
                assert all(table and all(map(math.isfinite, table.values())) for table in tables), title
            assert panels["Workers ready"] == [{"": 2}]
            assert list(panels["Rejected a second"][0]) == ["bad_json"]
            for shown, key in (panels, {}), (panels_of(query, "sport"), {"site": "sport"}):
                for top in 5, 20:
                    rates = {
                        model: deployment.total(f"hits@{top}", model=model, **key)
                        / deployment.total(model=model, **key)
                        for model in MODELS
                    }
                    # `rate` stretches each worker's counts by that worker's own times of scraping.
                    assert shown[f"Hit rate at {top}"] == [pytest.approx(rates, abs=0.01)]
                assert shown["Next read in top 5"] == [
                    {"": pytest.approx(shown["Hit rate at 5"][0][MODELS[0]], abs=0.01)}
                ]
