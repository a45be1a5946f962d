"""Workers and commands on a cluster that is locked down, or shared."""

import json
import ssl
import uuid
from base64 import b64encode
from unittest.mock import AsyncMock

import msgspec
import pytest
from msgspec.structs import replace

from nextread.config.kafka import Kafka, Sasl
from nextread.errors import UserError
from nextread.streams.log.kafka.brokers import Brokers
from nextread.streams.log.kafka.sign_in import sign_in
from nextread.streams.log.kafka.topics import WORKER_RIGHTS
from tests.support.logs import prepare_topics, reach
from tests.support.secured import PASSWORD, SecuredBroker, TokenServer
from tests.support.waiting import wait_until
from tests.support.workers import Deployment

NOON = 1_700_000_000_000
# The program, with every library logging all that it can; only numba's compiler is spared.
TALKATIVE = (
    "-c",
    "import logging as log, runpy; log.basicConfig(level=1); log.getLogger('numba').setLevel('INFO'); "
    "runpy.run_module('nextread', run_name='__main__')",
)


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with SecuredBroker(tmp_path_factory.mktemp("secured")) as broker:
        yield broker


def as_ann(secured, listener, mechanism=None):
    return Kafka(
        broker=secured.addresses[listener],
        prefix=f"t{uuid.uuid4().hex[:8]}-",
        sasl=mechanism and Sasl(mechanism, "ann", PASSWORD),
        ca_file=None if listener == "SASL" else secured.ca_file,
        cert_file=secured.cert_file if listener == "MUTUAL" else None,
    )


def variables(kafka):
    sasl = {f"sasl_{key}": value for key, value in msgspec.to_builtins(kafka.sasl or {}).items()}
    given = {key: getattr(kafka, key) for key in ("broker", "prefix", "ca_file", "cert_file")} | sasl
    return {f"NEXTREAD_KAFKA_{key.upper()}": value for key, value in given.items() if value}


def worker_rights(kafka, *more):
    return {kafka.topic(role): [*rights, *more] for role, rights in WORKER_RIGHTS.items()}


def views(first, second):
    path = [("r1", first), ("r1", second), ("r2", first)]
    return [{"reader": reader, "article": article, "ts": NOON + n} for n, (reader, article) in enumerate(path)]


def items(deployment):
    """What was listed for the second reader."""
    return [each["items"] for each in deployment.read("recommendations", at_least=3) if each["reader"] == "r2"]


@pytest.mark.parametrize(("listener", "mechanism"), [("SASLTLS", "PLAIN"), ("SASL", "SCRAM-SHA-256"), ("MUTUAL", None)])
def test_a_worker_needs_only_the_listed_rights_and_shows_no_secret(secured, tmp_path, listener, mechanism):
    kafka = as_ann(secured, listener, mechanism)
    prepare_topics(Kafka(broker=secured.address, prefix=kafka.prefix))  # as the cluster's administrator
    secured.grant(worker_rights(kafka), kafka.group)

    with Deployment(secured, kafka.prefix, tmp_path, config="[kafka]\nsnapshot_every = '1s'") as deployment:
        deployment.environment |= variables(kafka)
        worker = deployment.start(program=TALKATIVE)
        deployment.send(views("storm", "derby"))

        assert items(deployment) == [["derby"]]
        wait_until(lambda: deployment.total("cases") == 1)
        wait_until(lambda: deployment.records("changelog")[0].offset > 0, what="deleting what a snapshot covers")
        pages = [str(worker.get(path)) for path in ("/", "/v1/status", "/metrics", "/readyz")]
        worker.stop()

    assert "DEBUG" in worker.log
    for text in (worker.log, *pages):
        assert PASSWORD not in text
        assert b64encode(PASSWORD.encode()).decode()[:24] not in text


def test_a_worker_signs_in_with_tokens_and_outlives_them(secured, tmp_path):
    with TokenServer() as tokens:
        tokens.lifetime_s = 4
        kafka = replace(as_ann(secured, "SASLTLS"), sasl=Sasl("OAUTHBEARER", "ann", PASSWORD, tokens.url))
        secured.grant(worker_rights(kafka, "CREATE"), kafka.group)
        with Deployment(secured, kafka.prefix, tmp_path, config="kafka.sasl.extensions = {pool = 'p1'}") as deployment:
            deployment.environment |= variables(kafka)
            worker = deployment.start()
            asked = len(tokens.forms)
            wait_until(lambda: len(tokens.forms) > asked + 2)  # the writers connect only now
            deployment.send(views("storm", "derby"))

            assert items(deployment) == [["derby"]]
            wait_until(lambda: deployment.total("cases") == 1)
            worker.stop()


def test_an_authority_that_is_not_strictly_by_the_standard_is_trusted_on_every_python(secured, monkeypatch):
    """From 3.13 on, Python's default is strict."""
    lenient = ssl.create_default_context

    def strict(**options):
        context = lenient(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    context = sign_in(as_ann(secured, "MUTUAL")).aiokafka["ssl_context"]
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)


def test_the_other_commands_sign_in_too(secured, tmp_path, nextread, monkeypatch):
    kafka = as_ann(secured, "SASLTLS", "SCRAM-SHA-512")
    secured.grant(worker_rights(kafka, "CREATE", "WRITE"), kafka.group)
    for name, value in variables(kafka).items():
        monkeypatch.setenv(name, value)
    prepare_topics(kafka)
    (tmp_path / "log.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(views("storm", "derby")))

    nextread("feed", tmp_path / "log.jsonl")
    assert json.loads(nextread("check", "--json").stdout)["events"]["views"] == 3
    nextread("withdraw", "storm", "--wait", 0, code=1)  # with no right to read `metrics`, and no worker
    assert "article=storm recommendable=false" in nextread("tail", "articles").stdout
    assert f"needs READ on the topic `{kafka.prefix}metrics`" in nextread("tail", "metrics", code=2).stderr


@pytest.mark.parametrize(
    ("listener", "mechanism", "change", "message"),
    [
        ("SASLTLS", "PLAIN", {"sasl": Sasl("PLAIN", "ann", f"{PASSWORD}!")}, "refused the user 'ann'"),
        ("SASL", "SCRAM-SHA-256", {"sasl": Sasl("SCRAM-SHA-256", "ann", f"{PASSWORD}!")}, "refused the user 'ann'"),
        ("SASL", "PLAIN", {}, "does not offer PLAIN"),
        ("SASL", None, {}, "may need a user and password"),
        ("OPEN", "PLAIN", {"ca_file": None}, "does not offer PLAIN"),
        ("SASLTLS", "PLAIN", {"ca_file": None}, "may need TLS"),
        ("SASLTLS", "PLAIN", {"ca_file": None, "tls": True}, "certificate is not trusted"),
        ("MUTUAL", None, {"cert_file": None}, "client certificate"),
    ],
)
def test_a_wrong_way_to_connect_is_explained(secured, listener, mechanism, change, message):
    with pytest.raises(UserError, match=message) as refusal:
        reach(replace(as_ann(secured, listener, mechanism), **change))
    assert PASSWORD not in str(refusal.value)


def test_a_certificate_for_another_host_is_refused(secured):
    kafka = as_ann(secured, "MUTUAL")
    with pytest.raises(UserError, match=r"not trusted \(Hostname mismatch"):
        reach(replace(kafka, broker=kafka.broker.replace("127.0.0.1", "localhost")))


def test_each_missing_right_is_named_until_all_are_there(secured):
    kafka = as_ann(secured, "SASL", "SCRAM-SHA-256")
    changelog, rights = kafka.topic("changelog"), worker_rights(kafka)

    def lacking():
        with pytest.raises(UserError, match="The user 'ann' lacks rights") as refusal:
            prepare_topics(kafka)
        assert f"topic {changelog}: READ, WRITE, DELETE, DESCRIBE_CONFIGS" in str(refusal.value)
        assert f"--create --topic {changelog} --partitions 1 --config" in str(refusal.value)
        return str(refusal.value).splitlines()[0]

    assert f"READ on the group `{kafka.group}`" in lacking()
    secured.grant(rights | {changelog: ["READ", "WRITE", "DESCRIBE_CONFIGS"]}, kafka.group)
    assert f"CREATE on the topic `{changelog}`" in lacking()
    secured.grant(dict.fromkeys(rights, ("CREATE",)))
    assert lacking().endswith(f": DELETE on the topic `{changelog}`.")
    secured.grant({changelog: ["DELETE"]})
    prepare_topics(kafka)


def test_a_topic_that_may_be_seen_but_not_read_rings_until_it_may_even_past_an_outage(secured, open_session):
    kafka = as_ann(secured, "SASL", "SCRAM-SHA-256")
    with open_session(secured, kafka) as session:
        topic = session.create()
        secured.produce(topic, [b"a"])
        secured.grant({topic: ["DESCRIBE"]})
        reading = session.read(topic)

        def names_the_right():
            return f"{topic}/0 cannot be read: the right READ is missing" in session.alarms.get("read_refused", "")

        reading.until(names_the_right)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Brokers, "look", AsyncMock(side_effect=UserError("It is away.")))
            reading.until(lambda: list(session.alarms) == ["broker_away"])
        reading.until(names_the_right)
        secured.grant({topic: ["READ"]})
        reading.until(lambda: reading.values and not session.alarms)
        assert reading.values == [b"a"]


def test_a_worker_ends_with_one_message_on_a_wrong_password(secured, nextread, monkeypatch):
    kafka = replace(as_ann(secured, "SASLTLS"), sasl=Sasl("PLAIN", "ann", "wrong-horse"))
    for name, value in variables(kafka).items():
        monkeypatch.setenv(name, value)

    log = nextread("run", "--port", 0, code=2).stderr

    assert "refused the user 'ann'" in log.splitlines()[-1]
    assert "wrong-horse" not in log


def test_a_worker_refuses_a_compacted_changelog_and_writes_nothing_to_it(broker, kafka, nextread):
    broker.create(kafka.topic("changelog"), 1, {"cleanup.policy": "compact"})

    assert "cleanup.policy=compact" in nextread("run", "--port", 0, code=2).stderr
    assert broker.read(kafka.topic("changelog")) == []


def test_two_prefixes_on_one_cluster_share_nothing(broker, prefix, tmp_path):
    with Deployment(broker, f"{prefix}a-", tmp_path) as one, Deployment(broker, f"{prefix}b-", tmp_path) as other:
        for worker in [deployment.start(wait=False) for deployment in (one, other)]:
            worker.joined()
        one.send(views("storm", "derby"))
        other.send(views("vote", "budget"))

        for deployment, first, second in ((one, "storm", "derby"), (other, "vote", "budget")):
            assert items(deployment) == [[second]]
            assert sorted(deployment.workers[0].items()) == sorted([first, second])
            assert deployment.workers[0].metric("nextread_partitions") == 4
