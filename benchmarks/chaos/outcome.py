"""The two checks: the outcome is that of an undisturbed run, and lists stall little longer than Kafka itself."""

import time
from collections import Counter, defaultdict
from typing import NamedTuple

import msgspec

from nextread.config.settings import Settings
from nextread.durations import HOUR_MS
from nextread.engine.engine import Engine
from nextread.engine.metrics.figure_history import HOURS_A_DAY
from nextread.engine.metrics.figure_tables import flat_records
from nextread.engine.metrics.figures import Period, count_figures
from nextread.engine.outcomes import are_listed
from nextread.events.views import Views
from nextread.streams.changelog.figures import LONGEST_PAUSE_S
from tests.support.simulated import as_row

COMMON = "intra-inter:window=20d"  # every worker runs this model, whose window holds the whole run
GRACE_S = 10  # by which a stall in lists may outlast Kafka's own


class Outage(NamedTuple):
    """One broker's fault, from its start until the cluster was whole and the workers had caught up."""

    name: str
    started_s: float
    ended_s: float
    failover_s: float  # until a new client saw other leaders and could write


def which_list(list_id):
    """The part of an id that a list's repeats share. The rest signs the items, in which they may differ."""
    return list_id.rpartition(".")[0]


def compare(deployment, events):
    replica = deployment.settle(timeout=300)
    digest, key, settings = replica.engine.digest(), replica.committed.origin.key, Settings(models=(COMMON,))
    views, engine = Views.of(list(map(as_row, events))), Engine(settings, key=key)
    views.key_readers(key)
    answers, ids = engine.process(views), defaultdict(set)
    names = list(zip(*map(views.column, ("site", "reader", "article")), views.rows["ts"].tolist(), strict=True))
    listed = {name for name, has_list in zip(names, are_listed(answers.outcomes["verdict"]), strict=True) if has_list}
    cases = Counter(name[0] for name, rank in zip(names, answers.ranks[:, 0], strict=True) if rank >= 0)
    for record in (records := deployment.read("recommendations")):
        ids[record["site"], record["reader"] or "", record["after"], record["ts"]].add(which_list(record["id"]))
    print(f"{len(listed):,} views, {cases.total():,} cases, {len(records) - len(ids):,} lists sent again")
    pairs = {name: (digest.get(name), value) for name, value in engine.digest().items()}
    pairs |= {f"cases of {site}": (deployment.total(site=site), count) for site, count in cases.items()}
    pairs["views with no list"] = len(listed - ids.keys()), 0
    pairs["lists for no view"] = len(ids.keys() - listed), 0
    pairs["views with several ids"] = sum(len(own) > 1 for own in ids.values()), 0
    hours = count_figures(answers, settings)
    pairs |= figure_pairs(replica.committed.figures, hours, events)
    # The topic follows the state, so it is worth waiting for only if the state is right.
    patience_s = LONGEST_PAUSE_S + GRACE_S if all(got == wanted for got, wanted in pairs.values()) else 0
    pairs["records of `figures` that differ"] = wrong_figure_records(deployment, hours, patience_s), 0
    return [f"{name}: {got}, but {wanted} undisturbed" for name, (got, wanted) in pairs.items() if got != wanted]


def figure_pairs(history, undisturbed, events):
    """Blocks, clicks and goals as the state has them, each beside what it should be."""
    days = defaultdict(Period)
    for site, hour, period in undisturbed:
        days[site, hour // HOURS_A_DAY].add(period)
    stored = {(name, day): period for name, site in history.sites.items() for day, period in site.days.items()}
    total = Period()
    for period in stored.values():
        total.add(period)
    total = total.total()
    reported = {event["list"] for event in events if event.get("type") == "shown"}
    lists = set(map(which_list, reported))
    print(f"{total.shown:,} blocks seen, {total.clicks:,} clicks, {total.goals:,} goals")
    print(f"{len(reported) - len(lists):,} blocks were repeats of a list with another id")
    wrong_days = sum(stored.get(day, Period()).places != days[day].places for day in {*stored, *days})
    return {
        "blocks seen": (total.shown, len(lists)),
        "goals": (total.goals, sum(event.get("type") == "goal" for event in events)),
        "kinds of report that never came": ([total.shown, total.clicks, total.goals].count(0), 0),
        "days with other figures": (wrong_days, 0),
    }


def wrong_figure_records(deployment, undisturbed, patience_s):
    """How many records of `figures` are missing or wrong, once none is or the time is up."""
    hours = defaultdict(Period)
    for site, hour, period in undisturbed:
        hours[site, hour * HOUR_MS].add(period)
    right = {
        frozenset({"site": site, "from": from_ms, "to": from_ms + HOUR_MS, **of_what, **counts}.items())
        for (site, from_ms), period in hours.items()
        for of_what, counts in flat_records(period)
    }
    deadline = time.monotonic() + patience_s
    while True:
        sent = {record.key: msgspec.json.decode(record.value) for record in deployment.records("figures")}
        wrong = len(right ^ {frozenset(each.items()) for each in sent.values()})
        if not wrong or time.monotonic() >= deadline:
            return wrong
        time.sleep(1)


def long_stalls(outages, traffic, records):
    """Return the outages in which some view waited too long for its list. `records` are those of `recommendations`."""
    listed_s = {}
    for record in sorted(records, key=lambda record: record.timestamp):
        value = msgspec.json.decode(record.value)
        view = value["site"], value["reader"] or "", value["after"], value["ts"]
        listed_s.setdefault(view, record.timestamp / 1000)
    views = [(event["site"], event["reader"], event.get("article"), event["ts"]) for event in traffic.events]
    found = []
    for outage in outages:
        waits = [
            (listed_s[view] - max(offered_s, outage.started_s), waited_s)
            for view, offered_s, waited_s in zip(views, traffic.offered_s, traffic.waited_s, strict=True)
            if view in listed_s and listed_s[view] >= outage.started_s and offered_s <= outage.ended_s
        ]
        stall_s, producer_s = map(max, zip(*waits, strict=True))
        figures = (
            f"{outage.name}: lists stalled for {stall_s:.1f} s, Kafka for {outage.failover_s:.1f} s, "
            f"and the traffic's producer for {producer_s:.1f} s"
        )
        print(figures)
        if stall_s > outage.failover_s + GRACE_S:
            found.append(f"too long a stall with {figures}")
    return found
