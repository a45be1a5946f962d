"""Creates the topics that are missing, and refuses those that would lose data."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from typing import Any

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource

from nextread.config.kafka import INPUTS, Kafka, Role
from nextread.durations import DAY_MS, HOUR_MS
from nextread.errors import UserError
from nextread.streams.log.interface import Rights
from nextread.streams.log.kafka.brokers import Brokers
from nextread.streams.log.kafka.sign_in import CLIENT_ID

SPREAD_S = 30  # for a new topic to be known to every broker

WORKER_RIGHTS: Rights = {
    "impressions": ("READ",),
    "clicks": ("READ",),
    "articles": ("READ",),
    "commands": ("READ",),
    "views": ("READ", "WRITE"),
    "changelog": ("READ", "WRITE", "DELETE", "DESCRIBE_CONFIGS"),
    "recommendations": ("WRITE",),
    "metrics": ("WRITE",),
    "rejected": ("WRITE",),
}
# Retention removes whole segments, so a short `segment.ms` is what takes readers' ids off the disk in time.
_A_DAY = {"cleanup.policy": "delete", "retention.ms": str(DAY_MS), "segment.ms": str(HOUR_MS)}
_FOREVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_CONFIGS: dict[Role, dict[str, str]] = {
    "views": _A_DAY,
    "commands": _A_DAY,
    "recommendations": _A_DAY,
    "rejected": _A_DAY,
    "changelog": _FOREVER | {"segment.ms": str(12 * HOUR_MS)},
}
_ESSENTIAL = {
    "JoinGroup": "to share the work",
    "DescribeGroups": "to see that all of it is done",
    "DescribeConfigs": "to see that the state does not expire",
}
_SPREAD: tuple[Role, ...] = ("impressions", "clicks", "views", "recommendations")  # the rest have one partition


@contextmanager
def admin_client(kafka: Kafka, brokers: Brokers) -> Iterator[Any]:
    settings = {"bootstrap_servers": brokers.servers, "client_id": CLIENT_ID, **brokers.sign_in.kafka_python}
    try:
        with KafkaAdminClient(**settings) as client:
            yield client
    except errors.KafkaError as error:
        raise UserError(f"The broker at {kafka.broker} failed a request: {error}") from None


def offers_idempotence(client: Any) -> bool:
    """Before 2.8, which brought topic ids in version 10 of Metadata, it took a right on the whole cluster."""
    requests = _requests_offered(client)
    return "InitProducerId" in requests and requests["Metadata"] >= 10


def _requests_offered(client: Any) -> dict[str, int]:
    """The newest version of each kind of request."""
    return {key.name: newest for key, (_, newest) in client.api_versions().items()}


def open_for_worker(client: Any, kafka: Kafka) -> None:
    rights = dict(WORKER_RIGHTS)
    if not kafka.recommendations:
        del rights["recommendations"]
    if not kafka.trim_changelog:
        rights["changelog"] = tuple(right for right in rights["changelog"] if right != "DELETE")
    _check_requests(client, kafka)
    changelog = kafka.topic("changelog")
    if partitions := _describe(client, {"changelog": changelog})["changelog"]["partitions"]:
        _check_partitions(changelog, len(partitions))
    _check_partitions(changelog, open_topics(client, kafka, rights, create=True, group=True)["changelog"])
    _check_changelog(client, changelog)
    for role in rights:
        if _CONFIGS.get(role) is _A_DAY:
            _check_retention(client, kafka.topic(role))
    with suppress(UserError):  # a worker runs without it, and says what it lacks once it has figures
        open_topics(client, kafka, {"figures": ("WRITE",)}, create=True)


def open_by_name(client: Any, kafka: Kafka, name: str) -> int:
    [topic] = client.describe_topics([name])
    if _absent(topic, ("READ",)):
        raise UserError(f"This needs READ on the topic `{name}` at {kafka.broker}.")
    if not topic["partitions"]:
        raise UserError(f"The topic `{name}` does not exist at {kafka.broker}.{_near_topic(client, name)}")
    return len(topic["partitions"])


def _check_requests(client: Any, kafka: Kafka) -> None:
    offered = _requests_offered(client)
    if lacking := [f"{name} ({why})" for name, why in _ESSENTIAL.items() if name not in offered]:
        raise UserError(
            f"The broker at {kafka.broker} does not offer {', '.join(lacking)}, so nextread cannot run on it. "
            "Nothing was created."
        )
    if kafka.trim_changelog and "DeleteRecords" not in offered:
        raise UserError(
            f"The broker at {kafka.broker} does not offer DeleteRecords, so the changelog would grow for ever, and "
            "keep erased readers. To accept that, set `kafka.trim_changelog = false`. Nothing was created."
        )


def _near_topic(client: Any, name: str) -> str:
    """A question that names the topic most like `name`, if any is."""
    return "".join(f" Did you mean `{near}`?" for near in get_close_matches(name, client.list_topics(), 1, 0.75))


def open_topics(client: Any, kafka: Kafka, rights: Rights, *, create: bool, group: bool = False) -> dict[Role, int]:
    """Check that the topics exist and that we have these `rights` on them. Returns their numbers of partitions."""
    names = {role: kafka.topic(role) for role in rights}
    found = _describe(client, names)
    lacking = _lacking(kafka, rights, found)
    if group and not _may_join(client, kafka.group):
        lacking.append(f"READ on the group `{kafka.group}`")
    missing = [role for role in rights if found[role]["error_code"] == errors.UnknownTopicOrPartitionError.errno]
    for role in missing:
        if role in INPUTS and getattr(kafka.topics, role):
            raise UserError(
                f"The topic `{names[role]}`, named in `kafka.topics.{role}`, does not exist at {kafka.broker}."
                f"{_near_topic(client, names[role])} Correct the name, or create the topic."
            )
        if not create:
            raise UserError(
                f"The topic `{names[role]}` does not exist at {kafka.broker}, so no worker has run there."
                f"{_near_topic(client, names[role])} Give the same config as `nextread run` has."
            )
    if missing and not lacking:
        wanted = {kafka.topic(role): _settings(kafka, role) for role in missing}
        lacking = [f"CREATE on the topic `{name}`" for name in _create(client, wanted)]
    if not lacking:
        found = _once_spread(lambda: _describe_existing(client, names))
        lacking = _lacking(kafka, rights, found)
    if lacking:
        raise UserError(_rights_message(kafka, rights, lacking, create=create, group=group))
    return {role: len(topic["partitions"]) for role, topic in found.items()}


def _describe(client: Any, names: dict[Role, str]) -> dict[Role, dict[str, Any]]:
    described = {topic["name"]: topic for topic in client.describe_topics(list(set(names.values())))}
    return {role: described[name] for role, name in names.items()}


def _describe_existing(client: Any, names: dict[Role, str]) -> dict[Role, dict[str, Any]]:
    found = _describe(client, names)
    for topic in found.values():
        if not topic["partitions"] and topic["error_code"] != errors.TopicAuthorizationFailedError.errno:
            raise errors.UnknownTopicOrPartitionError(topic["name"])
    return found


def _once_spread(ask: Callable[[], dict[Any, Any]]) -> dict[Any, Any]:
    """Each question may go to another broker, which may not have heard of a new topic yet."""
    deadline = time.monotonic() + SPREAD_S
    while True:
        try:
            return ask()
        except errors.UnknownTopicOrPartitionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.1)


def _configs(client: Any, name: str) -> dict[str, str]:
    described = client.describe_configs([ConfigResource("TOPIC", name)], config_filter="all")
    if not (configs := described.get("topic", {}).get(name)):
        raise errors.UnknownTopicOrPartitionError(name)
    return {key: config["value"] for key, config in configs.items()}


def _lacking(kafka: Kafka, rights: Rights, found: dict[Role, dict[str, Any]]) -> list[str]:
    absent = {kafka.topic(role): _absent(found[role], needed) for role, needed in rights.items()}
    return [f"{', '.join(own)} on the topic `{name}`" for name, own in absent.items() if own]


def _absent(topic: dict[str, Any], needed: tuple[str, ...]) -> list[str]:
    if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
        return list(needed)
    held = topic.get("authorized_operations")  # some brokers do not tell
    return [right for right in needed if held and not topic["error_code"] and right not in held]


def _may_join(client: Any, group: str) -> bool:
    try:
        held = client.describe_groups([group])[group].get("authorized_operations")
    except errors.GroupAuthorizationFailedError:
        return False
    except errors.KafkaError:
        return True  # a new cluster has no coordinator yet, and joining will wait for one
    return not held or "READ" in held


def _settings(kafka: Kafka, role: Role) -> dict[str, Any]:
    """No replication factor is given, so the broker's default holds."""
    return {"num_partitions": kafka.partitions if role in _SPREAD else 1, "configs": _CONFIGS.get(role, {})}


def _create(client: Any, wanted: dict[str, dict[str, Any]]) -> list[str]:
    """Returns the topics that we have no right to create."""
    forbidden = []
    for topic in client.create_topics(wanted, raise_errors=False)["topics"]:
        name = topic["name"]
        error = errors.for_code(topic["error_code"])
        configs = dict(wanted[name]["configs"])
        if error in (errors.TopicAuthorizationFailedError, errors.ClusterAuthorizationFailedError):
            forbidden.append(name)
        elif error in (errors.PolicyViolationError, errors.InvalidConfigurationError) and configs.pop("segment.ms", ""):
            forbidden += _create(client, {name: wanted[name] | {"configs": configs}})
            logging.getLogger("nextread").warning(
                "The broker refused our `segment.ms` for `%s`, so expired records may stay on its disks for longer.",
                name,
            )
        elif error not in (errors.NoError, errors.TopicAlreadyExistsError):  # another worker may have been quicker
            raise UserError(
                f"The broker refused to create the topic `{name}`: {topic['error_message'] or error.__name__}"
                f"\nCreate it yourself, with {_spell(wanted[name])}."
            )
    return forbidden


def _spell(settings: dict[str, Any]) -> str:
    configs = "".join(f" --config {key}={value}" for key, value in settings["configs"].items())
    return f"--partitions {settings['num_partitions']}{configs}"


def _rights_message(kafka: Kafka, rights: Rights, lacking: list[str], *, create: bool, group: bool) -> str:
    user = f"The user {kafka.sasl.username!r}" if kafka.sasl and kafka.sasl.username else "This client"
    lines = [f"{user} lacks rights at {kafka.broker}: {'; '.join(lacking)}.", "In all, this command needs:"]
    lines += [f"  topic {kafka.topic(role)}: {', '.join(needed)}" for role, needed in rights.items()]
    if group:
        lines.append(f"  group {kafka.group}: READ")
    if create:
        lines.append("and CREATE on each topic that is missing, unless someone creates it with `kafka-topics.sh`:")
        ours = [role for role in rights if not (role in INPUTS and getattr(kafka.topics, role))]
        lines += [f"  --create --topic {kafka.topic(role)} {_spell(_settings(kafka, role))}" for role in ours]
    return "\n".join(lines)


def _check_retention(client: Any, name: str) -> None:
    """Someone else may have made the topic, or the broker by itself, with its own defaults."""
    try:
        configs = _configs(client, name)
        policy = configs["cleanup.policy"]
        retention_ms = int(configs["retention.ms"])
    except (errors.KafkaError, KeyError):  # a worker needs no right to see this
        return
    if "delete" not in policy or not 0 <= retention_ms <= DAY_MS:
        logging.getLogger("nextread").warning(
            "The topic `%s` keeps readers' ids for more than a day. Mend it with: kafka-configs.sh --bootstrap-server "
            "HOST:PORT --alter --topic %s --add-config %s",
            *(name, name, ",".join(f"{key}={value}" for key, value in _A_DAY.items())),
        )


def _check_partitions(name: str, partitions: int) -> None:
    if partitions != 1:
        raise UserError(
            f"The changelog `{name}` has {partitions} partitions, but its order must be one, so it needs exactly one. "
            "If it is empty, delete it; else name another in `kafka.topics.changelog`, or set `kafka.prefix`."
        )


def _check_changelog(client: Any, name: str) -> None:
    configs = _once_spread(lambda: _configs(client, name))
    actual = {key: configs.get(key, "unknown") for key in _FOREVER}
    if wrong := [f"{key}={actual[key]}" for key, value in _FOREVER.items() if actual[key] != value]:
        raise UserError(
            f"The changelog `{name}` has {', '.join(wrong)}, so the broker would expire or compact the workers' state. "
            "They trim it themselves. If the topic is nextread's, mend it with:\n"
            f"  kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic {name} --add-config "
            + ",".join(f"{key}={value}" for key, value in _FOREVER.items())
            + "\nIf it is not, set `kafka.prefix`."
        )
