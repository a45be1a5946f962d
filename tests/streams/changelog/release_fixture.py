"""A whole deployment as a release left it, with the answers of that release's own worker.

The fixture holds the broker's files, so topic ids and offsets are the original ones. Write one at each release,
from a checkout of it, and never write it again:

    git worktree add ../release COMMIT
    .venv/bin/python -m tests.streams.changelog.release_fixture ../release NAME

If the release needs other dependencies than today's, give its own interpreter with `--python`.
"""

import argparse
import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import cramjam
import msgspec

from nextread.durations import MINUTE_MS
from nextread.offline.simulation import START_MS, Newsroom
from tests.support.broker import Broker
from tests.support.waiting import wait_until
from tests.support.workers import Deployment, Worker

FOLDER = Path(__file__).with_name("releases")
SUFFIX = ".msgpack.zst"
# However old the records get, the broker must not delete them.
BROKER_SETTINGS = {"log.initial.task.delay.ms": 2**40, "log.index.size.max.bytes": 4_096}
MODELS = ("transitions", "blend")
CONFIG = """
format = "ours"
kafka.session_timeout = "6s"
formats.ours = {extends = "native", consent_events = [{type = "consent"}]}
sites.trial.experiment = {name = "trial", variants = {widget = {control = true}, ours = {}}}
"""
ERAS = ("snapshot", "segments")  # everything happens twice, and is named after where the changelog holds it
DESK = "https://desk.example"


class Question(msgspec.Struct):
    """A GET, and the part of its answer that must stay the same."""

    subject: str
    path: str
    query: dict[str, Any]
    answer: Any = None


class Fixture(msgspec.Struct):
    """`at_start` holds for the deployment as it was left, and the rest once `articles` and `events` have followed."""

    files: bytes  # the broker's, as a tar archive
    config: str
    models: tuple[str, ...]
    at_start: list[Question]
    articles: list[dict[str, Any]]
    events: list[dict[str, Any]]
    lists: list[dict[str, Any]]
    cases: dict[str, int]  # by site, since the deployment began
    at_end: list[Question]


def read(path):
    return msgspec.msgpack.decode(cramjam.zstd.decompress(path.read_bytes()), type=Fixture)


def restored_broker(files, folder):
    with tarfile.open(fileobj=io.BytesIO(files)) as archive:
        archive.extractall(folder, filter="data")
    return Broker(folder, settings=BROKER_SETTINGS)


def ask(worker, question):
    """The answer, without ids and clocks, and without the order of ties."""
    answer = worker.get(question.path, **question.query)
    match question.subject:
        case "weights":
            return {item["article"]: item["score"] for item in answer["items"]}
        case "catalogue":
            fields = ("title", "url", "image", "category", "tags", "published")
            return {item["article"]: {field: item.get(field) for field in fields} for item in answer["items"]}
        case "histories" | "takedowns":
            return sorted(item["article"] for item in answer["items"])
        case "counts":
            return sorted(story["count"] for story in answer["most_read"])
        case "pairs" | "aliases" | "titles":
            return [answer["article"], answer["title"], sorted(story["count"] for story in answer["stories"])]
        case "experiments":
            fields = ("readers", "views", "clicks", "sessions")
            [report] = answer["experiments"]
            return {variant["name"]: [variant[field] for field in fields] for variant in report["variants"]}
    raise ValueError(question.subject)


def carry_on(deployment, articles, events):
    """Send more to a running deployment. Return the lists that it writes from now on, once each event has its own."""
    ends = deployment.ends("recommendations")
    deployment.send(articles, "articles")
    worker = deployment.workers[-1]
    wait_until(lambda: worker.get("/v1/successors", site="desk", article=articles[-1]["article"])["title"])
    deployment.send(events)
    fields = ("site", "after", "ts", "reader", "variant")

    def lists():
        records = [each for each in deployment.records("recommendations") if each.offset >= ends[each.partition]]
        values = sorted((msgspec.json.decode(record.value) for record in records), key=lambda value: value["ts"])
        found = [{field: value[field] for field in fields} for value in values]
        for summary, value in zip(found, values, strict=True):
            if str(value["reader"]).startswith("kept"):
                summary["session"] = value["session"]
        return {event["ts"] for event in events} <= {each["ts"] for each in found} and found

    return wait_until(lists)


def cases_by_site(deployment):
    return {site: deployment.total(site=site) for site in ("daily", "desk", "trial")}


class Release:
    """Runs a checkout's workers and commands on a deployment, and judges their progress only from outside."""

    def __init__(self, deployment, checkout, python):
        self.deployment = deployment
        self._now_ms = START_MS
        self._newsroom = Newsroom(1, views_an_hour=4_000)
        self._python = python
        deployment.environment["PYTHONPATH"] = str(checkout.resolve())

    def start(self, config="") -> Worker:
        # -P keeps the current folder, and so today's code, off the path.
        program = ("-c", f"import os, sys; os.execv({self._python!r}, [{self._python!r}, '-Pm', *sys.argv[1:]])")
        return self.deployment.start(config=CONFIG + config, program=(*program, "nextread"))

    def command(self, *words):
        subprocess.run([self._python, "-Pm", "nextread", *words], env=self.deployment.environment, check=True)

    def event(self, site, **fields):
        self._now_ms += 100
        return {"site": site, "ts": self._now_ms, **fields}

    def view(self, events):
        """Send views, and return their lists."""
        self.deployment.send(events)
        wanted = {(event["site"], event.get("reader"), event["article"]) for event in events}

        def lists():
            records = self.deployment.read("recommendations")
            found = {(each["site"], each["reader"], each["after"]): each for each in records}
            return wanted <= found.keys() and [found[view] for view in sorted(wanted, key=str)]

        return wait_until(lists, timeout=30)

    def live_through(self, era):
        self._fill_catalogue(era)
        self._read_the_news()
        self._read_at_the_desk(era)
        self._run_the_trial(era)
        self.command("withdraw", f"libel-{era}", "--site", "desk")
        self.command("withdraw", f"{DESK}/embargoed-{era}", "--site", "desk")  # before anything has that URL
        self.command("forget", f"erased-{era}")

    def _fill_catalogue(self, era):
        records = [
            {"article": f"{name}-{era}", "title": f"{name.title()} in the {era}", "url": f"{DESK}/{name}-{era}"}
            for name in ("storm", "derby", "budget", "libel")
        ]
        records[0] |= {"image": f"{DESK}/a.jpg", "category": "weather", "tags": ["free"], "published": START_MS}
        records.append({"article": f"storm-{era}", "url": f"{DESK}/hurricane-{era}"})  # the first URL is now an alias
        self.deployment.send([{"site": "desk", **record} for record in records], "articles")

    def _read_the_news(self):
        traffic = self._newsroom.advance(12 * MINUTE_MS)
        self._now_ms = self._newsroom.now_ms
        # With no time of publication, blend's scores do not depend on the day of the test.
        fields = ("site", "article", "title", "url", "category")
        self.deployment.send([{key: getattr(each, key) for key in fields} for each in traffic.articles], "articles")
        self.view([event for event in traffic.events if "list" not in event])

    def _read_at_the_desk(self, era):
        views = [
            self.event("desk", reader=f"{name}-{era}", article=f"{article}-{era}")
            for name in ("kept", "erased", "refusing")
            for article in ("libel", "storm", "derby")
        ]
        hearsay = {"article": f"hearsay-{era}", "title": f"Known from views in the {era}", "url": f"{DESK}/h-{era}"}
        views += [self.event("desk", reader=f"witness-{number}", **hearsay) for number in range(12)]
        # Only the source offsets keep an anonymous view from counting twice.
        self.view(views + [self.event("desk", article=f"budget-{era}") for _ in range(5)])
        self.deployment.send([self.event("desk", type="consent", reader=f"refusing-{era}", consent=False)])

    def _run_the_trial(self, era):
        lists = self.view([self.event("trial", reader=f"{era}-{number}", article="one") for number in range(20)])
        landings = [self.event("trial", reader=each["reader"], article="two") for each in lists[:12]]
        clicks = [landing | {"list": each["id"]} for landing, each in zip(landings, lists[:9], strict=False)]
        self.deployment.send(clicks, "clicks")
        self.view(landings)

    def what_follows(self):
        articles = [
            {"site": "desk", "article": f"embargoed-{era}", "title": "Too early", "url": f"{DESK}/embargoed-{era}"}
            for era in ERAS
        ]
        # The erasures came later than these views' times, so they must stay anonymous.
        events = [
            self.event("desk", reader=f"{name}-{era}", article=f"{article}-{era}")
            for era in ERAS
            for name, article in (("kept", "budget"), ("erased", "storm"), ("refusing", "embargoed"))
        ]
        events += [self.event("trial", reader=f"{era}-{number}", article="three") for era in ERAS for number in (0, 1)]
        return articles, events


def questions(worker, *, with_weights):
    lists, successors, status = "/v1/recommendations", "/v1/successors", "/v1/status"
    whole_desk = {"site": "desk", "n": 50}
    asked = [Question("counts", status, {"site": site}) for site in ("daily", "desk", "trial")]
    asked.append(Question("experiments", status, {"site": "trial"}))
    asked += [Question(subject, lists, whole_desk) for subject in ("catalogue", "takedowns")]
    for era in ERAS:
        asked.append(Question("aliases", successors, {"site": "desk", "article": f"{DESK}/storm-{era}"}))
        asked.append(Question("titles", successors, {"site": "desk", "article": f"hearsay-{era}"}))
        for name in ("kept", "erased", "refusing"):
            asked.append(Question("histories", lists, whole_desk | {"reader": f"{name}-{era}"}))
    for story in worker.get(status, site="daily")["most_read"]:
        about = {"site": "daily", "article": story["article"]}
        asked.append(Question("pairs", successors, about))
        if with_weights:
            asked.append(Question("weights", lists, about | {"model": "blend", "n": 20}))
    for question in asked:
        question.answer = ask(worker, question)
    return asked


def write_deployment(checkout, python, folder):
    """Return the broker's files, and what is to follow."""
    with Broker(folder, settings=BROKER_SETTINGS) as broker:
        with Deployment(broker, "", folder, models=MODELS) as deployment:
            release = Release(deployment, checkout, python)
            worker = release.start()
            release.live_through(ERAS[0])
            worker.stop()
            end = deployment.count("changelog")
            worker = release.start("kafka.snapshot_every = '1s'")
            wait_until(lambda: deployment.records("changelog")[0].offset >= end, what="a snapshot")
            worker.stop()
            worker = release.start()
            release.live_through(ERAS[1])
            worker.stop()
            assert "Wrote a snapshot" not in worker.log
        broker.stop()
    with tarfile.open(fileobj=(files := io.BytesIO()), mode="w") as archive:
        archive.add(folder / "data", "data")
    return files.getvalue(), *release.what_follows()


def write(checkout, python, scratch):
    first, second = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
    files, articles, events = write_deployment(checkout, python, first)
    with restored_broker(files, second) as broker, Deployment(broker, "", second, models=MODELS) as deployment:
        release = Release(deployment, checkout, python)
        worker = release.start()
        at_start = questions(worker, with_weights=True)
        lists = carry_on(deployment, articles, events)
        worker.stop()  # which completes `metrics`
        at_end = questions(release.start(), with_weights=False)
        return Fixture(files, CONFIG, MODELS, at_start, articles, events, lists, cases_by_site(deployment), at_end)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("name", help="of the fixture: the release's version")
    parser.add_argument("--python", default=sys.executable)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        packed = msgspec.msgpack.encode(write(options.checkout, options.python, scratch))
    (FOLDER / f"{options.name}{SUFFIX}").write_bytes(cramjam.zstd.compress(packed, level=19))
