from collections import Counter, defaultdict

from nextread.durations import HOUR_MS, MINUTE_MS
from nextread.offline.simulation import SHORTEST_READ_MS, Newsroom


def test_a_seed_fixes_the_traffic_however_time_is_cut():
    whole, stepped = Newsroom(1).advance(HOUR_MS), Newsroom(1)
    steps = [stepped.advance(7_200) for _ in range(500)]
    assert [event for step in steps for event in step.events] == whole.events
    assert [record for step in steps for record in step.articles] == whole.articles
    assert Newsroom(2).advance(HOUR_MS).events != whole.events


def test_views_come_in_time_order_and_only_of_published_articles():
    traffic = Newsroom(views_an_hour=1_000).advance(6 * HOUR_MS)
    published = {record.article: record.published for record in traffic.articles}
    times = [event["ts"] for event in traffic.events]
    assert len(published) == len(traffic.articles)
    assert times == sorted(times)
    assert 4_000 < len(times) < 9_000
    assert all(published[event["article"]] <= event["ts"] for event in traffic.events)


def test_stories_fade_and_readers_come_back_to_their_topics():
    traffic = Newsroom(views_an_hour=1_000).advance(24 * HOUR_MS)
    topic = {record.article: record.category for record in traffic.articles}
    first, last = (Counter(e["article"] for e in part) for part in (traffic.events[:2_000], traffic.events[-2_000:]))
    assert not dict(first.most_common(10)).keys() & dict(last.most_common(10)).keys()

    by_reader = defaultdict(list)
    for event in traffic.events:
        by_reader[event["reader"]].append(event)
    regulars = [views for views in by_reader.values() if len(views) >= 30]
    assert len(regulars) > 20
    assert all(views[-1]["ts"] - views[0]["ts"] > HOUR_MS for views in regulars)
    in_favourites = sum(n for views in regulars for _, n in Counter(topic[v["article"]] for v in views).most_common(2))
    assert in_favourites / sum(map(len, regulars)) > 0.6


def test_readers_click_only_what_their_page_showed():
    newsroom, shown, clicks, articles = Newsroom(), {}, 0, []
    for step in range(30 * MINUTE_MS // SHORTEST_READ_MS):
        traffic = newsroom.advance(SHORTEST_READ_MS)
        articles += [record.article for record in traffic.articles]
        for event in traffic.events:
            if "type" in event:
                continue
            if "list" in event:
                clicks += 1
                assert event["article"] in shown[event["list"]]
            shown[list_id := f"{step}-{event['reader']}"] = articles[-5:]
            newsroom.show(event["reader"], list_id, articles[-5:])
    assert clicks > 0
