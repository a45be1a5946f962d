"""Each tracker's sample gives the page views that its notes state, from a file and through Kafka."""

import json
import re
from pathlib import Path

import pytest

from nextread.config.settings import Settings
from nextread.offline.check import check_files
from nextread.offline.files import Log
from tests.support.waiting import wait_until
from tests.support.workers import Deployment

# A file's page views, each id once, and how many of them are bots' or of no article.
SAMPLES = {
    "snowplow": [("snowplow-site.tsv", 31, 12), ("snowplow-enriched.tsv", 3, 0), ("snowplow-enriched.jsonl", 1, 0)],
    "rudderstack": [("rudderstack.jsonl", 3, 0)],  # two share an id, but not a reader
    "segment": [("segment-from-spec.jsonl", 5, 1)],
    "ga4": [("ga4-bigquery.jsonl", 41, 3)],
    "parsely": [("parsely-from-spec.jsonl", 5, 2)],
    "plista": [("plista-from-spec.log", 4, 1), ("../plista/newsreel-2014-07-01.idomaar.txt", 864, 78)],
}
SET_ASIDE = ("bot", "front_page", "not_article")


@pytest.mark.parametrize(
    ("format", "sample"), [(format, each) for format in SAMPLES for each in SAMPLES[format]], ids=str
)
def test_a_sample_in_a_file(data, format, sample):
    name, page_views, set_aside = sample
    events = check_files([data / "formats" / name], Settings(format=format)).events
    assert not events.rejected
    assert events.read == len((data / "formats" / name).read_bytes().splitlines())
    assert sum(events.ignored.get(reason, 0) for reason in SET_ASIDE) == set_aside
    assert events.views + events.ignored.get("reload", 0) + set_aside == page_views


@pytest.mark.parametrize("format", SAMPLES)
def test_a_sample_through_kafka_gives_what_its_file_does(data, broker, prefix, tmp_path, format):
    paths, settings = [data / "formats" / name for name, *_ in SAMPLES[format]], Settings(format=format)
    events = check_files(paths, settings).events
    with Deployment(broker, prefix, tmp_path) as deployment:
        worker = deployment.start("--format", format)
        deployment.send([value for records in Log(paths, settings).records() for value in records.values])

        def ignored():
            return {reason: worker.metric("nextread_ignored_total", reason=reason) for reason in events.ignored}

        wait_until(lambda: sum(ignored().values()) + worker.metric("nextread_views_total") >= events.read)
        assert ignored() == events.ignored
        assert len(deployment.read("recommendations", at_least=events.views)) == events.views


def test_the_guide_leads_from_a_snowplow_topic_to_lists_with_titles(broker, prefix, tmp_path, nextread):
    guide = (Path(__file__).parents[2] / "docs" / "your-events.md").read_text()
    first, more = re.findall(r"```toml\n(.*?)```", guide, re.S)[:2]
    config = first.replace("kafka.example.com:9092", broker.address).replace("enriched-good", f"{prefix}good") + more
    (tmp_path / "nextread.toml").write_text(config)
    views = [
        {"event": "page_view", "app_id": "web", "domain_userid": f"reader-{reader}"}
        | {"page_url": f"https://www.daily.example/{path}?utm_source=mail", "page_title": title}
        | {"derived_tstamp": f"2024-05-01T12:{reader:02}:00Z"}
        for reader in range(12)
        for path, title in [("", "Daily"), ("news/storm-101", "Storm hits coast"), ("news/flood-102", "Rivers burst")]
    ]
    broker.create(f"{prefix}good", 1)
    with Deployment(broker, prefix, tmp_path, config=config) as deployment:
        deployment.send(views, "good")
        checked = nextread("check", "--config", tmp_path / "nextread.toml", "--json", env=deployment.environment)
        report = json.loads(checked.stdout)
        assert (report["sites"], report["hints"]) == ({"daily": 24}, [])
        assert broker.topics(prefix) == [f"{prefix}good"]
        worker = deployment.start()
        deployment.read("recommendations", at_least=24)
        [item] = worker.get("/v1/recommendations", article="https://daily.example/news/storm-101")["items"]
    assert (item["article"], item["title"]) == ("102", "Rivers burst")
    assert item["url"] == "https://www.daily.example/news/flood-102"
