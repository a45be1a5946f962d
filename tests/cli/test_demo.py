import json
import re
import subprocess
import sys
from contextlib import contextmanager
from urllib.request import urlopen

from tests.support.broker import free_port
from tests.support.waiting import wait_until


@contextmanager
def running_demo(*arguments):
    """As a script's background job, which starts with Ctrl-C ignored."""
    command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", sys.executable, "-m", "nextread", "demo"]
    command += map(str, arguments)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as demo:
        try:
            yield demo
        finally:
            demo.terminate()
        assert demo.wait(60) == 0, demo.stderr.read()


def test_the_demo_shows_accuracy_by_model_and_a_list_with_reasons(nextread):
    shown = nextread("demo").stdout
    hit_rates = {row[0]: float(row[3]) for row in map(str.split, shown.splitlines()) if len(row) == 9 and "." in row[3]}
    assert list(hit_rates) == ["blend", "intra-inter", "transitions", "most-read"]
    assert hit_rates["blend"] > hit_rates["transitions"] > hit_rates["most-read"] > 0
    rows = shown.partition("What blend lists under")[2].split("\n\n")[1].splitlines()[2:]
    assert [len(re.split(r"  +", row.strip())) for row in rows] == [2] * 5  # a title and a reason


def test_the_served_demo_answers_with_titles_and_goes_on_counting():
    def get(path):
        with urlopen(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
            return response.read().decode()

    def views():
        return re.search(r"^nextread_views_total.*", get("/metrics"), re.M)[0]

    with running_demo("--serve", "--port", port := free_port(), "--rate", 1, "--model", "transitions") as demo:
        assert f":{port}/" in demo.stdout.readline()
        assert all(item["title"] for item in json.loads(get("/v1/recommendations?site=daily"))["items"])
        first = views()
        wait_until(lambda: views() != first)


def test_the_demo_sends_its_catalogue_and_views_to_a_broker(broker, kafka):
    with running_demo("--broker", kafka.broker, "--rate", 100):
        wait_until(lambda: kafka.topic("impressions") in broker.topics(kafka.prefix))
        views = [json.loads(record.value) for record in broker.read(kafka.topic("impressions"), at_least=20)]
    articles = {json.loads(record.value)["article"] for record in broker.read(kafka.topic("articles"))}
    assert {view["article"] for view in views} <= articles
