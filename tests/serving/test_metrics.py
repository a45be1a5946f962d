import re
import subprocess
from pathlib import Path

import numpy as np

from nextread.events.kinds import Kind
from nextread.events.views import Views

ROOT = Path(__file__).parents[2]


def test_each_event_is_counted_under_what_became_of_it(served):
    server = served()
    server.read({"ann": ["storm", "flood"], "bob": ["storm", "storm", "flood", "derby"]})
    late, click = {"ts": server.now_ms - 5_000}, {"ts": server.now_ms, "kind": Kind.CLICK, "list": "default-1"}
    server.process(
        Views.of([{"reader": "ann", "article": "old", **late}, {"reader": "cy", "article": "storm", **click}])
    )
    server.activity.ignored.update(bot=2, reload=1)
    server.activity.reject("bad_time", "no time")
    expected = {
        ("nextread_views_total", "default"): 7,
        ("nextread_late_views_total", "default"): 1,
        ("nextread_ignored_total", "reload"): 2,  # one by the engine, and one by ingest
        ("nextread_ignored_total", "bot"): 2,
        ("nextread_rejected_total", "bad_time"): 1,
        ("nextread_cases_total", "transitions", "default"): 3,
        ("nextread_hits_total", "transitions", "default", "5"): 1,  # only Bob's flood could be foreseen
        ("nextread_lists_total", "default", "default"): 7,
        ("nextread_clicks_total", "default", "default"): 1,
        ("nextread_state_entries", "readers"): 3,
        ("nextread_last_view_timestamp_seconds", "default"): server.now_ms / 1000,
    }
    for samples in server.samples(), server.samples():  # a scrape changes nothing
        assert {key: samples[key] for key in expected} == expected


def test_other_workers_views_are_on_the_status_page_and_in_no_counter(served):
    one, other = served(), served()
    lesson = one.read({"ann": ["storm", "flood"]}).replicated()
    other.call(other.engine.apply, lesson)
    other.call(other.activity.observe_counted, lesson)
    assert sum(other.get("/v1/status").json["timeline"]["views"]) == 2
    assert other.samples()["nextread_views_total", "default"] == 0


def test_every_series_that_can_be_foreseen_starts_at_zero(served):
    server = served(sites={"daily": {"experiment": {"name": "trial", "variants": {"old": {}, "new": {}}}}})
    before = server.samples()
    server.read({f"reader-{number}": ["storm", "flood", "flood"] for number in range(20)}, site="daily")
    server.activity.reject("bad_json", "not JSON")
    server.activity.ignored["bot"] += 1
    server.listed(site="daily")
    assert [key for key in server.samples() if key[0].endswith("_total") and key not in before] == [
        ("nextread_http_requests_total", "/metrics", "200")
    ]


def test_prometheus_sees_a_series_that_could_not_be_foreseen_rise_from_zero(served):
    server, scrape = served(), {"X-Prometheus-Scrape-Timeout-Seconds": "10"}
    old, new = (("nextread_views_total", site) for site in ("daily", "sport"))
    server.read({"ann": ["storm"]}, site="daily")
    assert server.samples(scrape)[old] == 1  # or a new Prometheus would take all that went before for a burst
    server.read({"ann": ["derby", "final"]}, site="sport")
    assert server.samples()[new] == 2
    assert [server.samples(scrape)[new] for _ in range(2)] == [0, 2]


def test_no_flood_of_sites_or_paths_adds_series(served):
    server = served(sites={"daily": {}}, http={"site_labels": 3}, limits={"sites": 50})

    def flood(numbers):
        for number in numbers:
            server.read({"ann": ["storm"]}, site=f"site-{number}")
            server.get(f"/path-{number}")
        return server.samples()

    server.read({"ann": ["storm"]}, site="daily")
    flood(range(5))
    before, samples = server.samples(), flood(range(5, 60))
    assert samples.keys() == before.keys()
    views = {key[1]: value for key, value in samples.items() if key[0] == "nextread_views_total"}
    assert views == {"daily": 1, "site-0": 1, "site-1": 1, "site-2": 1, "(other)": 46}
    assert samples["nextread_rejected_total", "too_many_sites"] == 11


def test_a_sites_name_stays_text_and_promtool_finds_no_fault(served):
    server, site = served(), 'the "Daily"\\\n} 1\nnextread_ready 0 # 新聞'
    server.read({"ann": ["storm", "flood"]}, site=site)
    samples = server.samples()
    assert (samples["nextread_views_total", site], samples["nextread_ready",]) == (2, 1)
    assert all(name.startswith("nextread_") for name, *_ in samples)
    subprocess.run(["promtool", "check", "metrics"], input=server.get("/metrics").text, text=True, check=True)


def test_latencies_fall_in_the_first_bucket_that_holds_them(served):
    server = served()
    for _ in range(3):
        server.activity.latency.add(0.01)
    server.activity.latency.add_all(np.array([-1, 0.01, 0.011, 1e6]))
    samples = server.samples()
    buckets = [samples["nextread_list_latency_seconds_bucket", bound] for bound in ("0.005", "0.01", "600.0", "+Inf")]
    assert buckets == [1, 5, 6, 7]


def test_the_manual_the_alerts_and_the_dashboard_name_real_metrics(served):
    def named_in(path):
        names = re.findall(r"nextread_\w+", (ROOT / path).read_text())
        return {name.removesuffix("_bucket") for name in names if not name.startswith("nextread_process_")}

    real = set(re.findall(r"# TYPE (nextread_(?!process_)\w+)", served().get("/metrics").text))
    assert named_in("docs/monitoring.md") == real
    assert named_in("deploy/prometheus/alerts.yml") | named_in("deploy/grafana/dashboards/nextread.json") <= real


def test_hits_are_labelled_with_a_cutoff_that_the_lists_reach(served):
    for top, labels, fields in (3, {"3"}, {"hits@top"}), (10, {"5", "10"}, {"hits@5", "hits@top"}):
        server = served(top=top)
        server.read({"ann": ["storm", "flood"], "bob": ["storm", "flood"]})
        assert {key[-1] for key in server.samples() if key[0] == "nextread_hits_total"} == labels
        assert server.get("/v1/status").json["timeline"]["models"][0].keys() == {"model", "cases", *fields}


def test_an_event_of_an_unknown_kind_counts_as_ignored(served):
    server = served()
    server.process(Views.of([{"reader": "ann", "article": "storm", "ts": server.now_ms, "kind": 99}]))
    assert server.samples()["nextread_ignored_total", "not_view"] == 1
