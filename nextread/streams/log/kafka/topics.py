"""Creates the topics that are missing, and refuses those that would lose data."""

import logging
from collections import Counter
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from kafka import TopicPartition, errors
from kafka.admin import ConfigResource, OffsetSpec

from nextread.config.kafka import INPUTS, Kafka, Role
from nextread.durations import DAY_MS, HOUR_MS
from nextread.errors import UserError
from nextread.streams.log.kafka.clients import admin

Rights = Mapping[Role, tuple[str, ...]]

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
_SPREAD: tuple[Role, ...] = ("impressions", "clicks", "views", "recommendations")  # the rest have one partition


def prepare_topics(kafka: Kafka) -> dict[Role, int]:
    """Make the cluster ready for a worker. Returns the number of partitions of each topic."""
    rights = {role: own for role, own in WORKER_RIGHTS.items() if role != "recommendations" or kafka.recommendations}
    with admin(kafka) as client:
        partitions = _open(client, kafka, rights, create=True, group=True)
        _check_changelog(client, kafka.topic("changelog"), partitions["changelog"])
        for role in rights:
            if _CONFIGS.get(role) is _A_DAY:
                _check_retention(client, kafka.topic(role))
    return partitions


def open_topics(kafka: Kafka, rights: Rights, *, create: bool = False) -> dict[Role, int]:
    """Check that the topics exist and that we have these `rights` on them. Returns their numbers of partitions."""
    with admin(kafka) as client:
        return _open(client, kafka, rights, create=create, group=False)


def open_by_name(kafka: Kafka, name: str) -> int:
    """The number of partitions of any topic that exists."""
    with admin(kafka) as client:
        [topic] = client.describe_topics([name])
        if _absent(topic, ("READ",)):
            raise UserError(f"This needs READ on the topic `{name}` at {kafka.broker}.")
        if not topic["partitions"]:
            raise UserError(f"The topic `{name}` does not exist at {kafka.broker}.{_near_topic(client, name)}")
    return len(topic["partitions"])


def count_records(kafka: Kafka, partitions: dict[Role, int]) -> dict[str, int]:
    """How many offsets each topic spans, by its name."""
    shares = {
        TopicPartition(kafka.topic(role), number) for role, count in partitions.items() for number in range(count)
    }
    with admin(kafka) as client:
        starts, ends = (
            client.list_partition_offsets(dict.fromkeys(shares, end))
            for end in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
    counts: Counter[str] = Counter()
    for share in shares:
        counts[share.topic] += ends[share].offset - starts[share].offset
    return counts


def _near_topic(client: Any, name: str) -> str:
    """A question that names the topic most like `name`, if any is."""
    return "".join(f" Did you mean `{near}`?" for near in get_close_matches(name, client.list_topics(), 1, 0.75))


def _open(client: Any, kafka: Kafka, rights: Rights, *, create: bool, group: bool) -> dict[Role, int]:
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
        lacking = [f"CREATE on the topic `{name}`" for name in _create(client, kafka, missing)]
    if not lacking:
        client.wait_for_topics(set(names.values()), 30_000)
        found = _describe(client, names)
        lacking = _lacking(kafka, rights, found)
    if lacking:
        raise UserError(_rights_message(kafka, rights, lacking, create=create, group=group))
    return {role: len(topic["partitions"]) for role, topic in found.items()}


def _describe(client: Any, names: dict[Role, str]) -> dict[Role, dict[str, Any]]:
    described = {topic["name"]: topic for topic in client.describe_topics(list(set(names.values())))}
    return {role: described[name] for role, name in names.items()}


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


def _create(client: Any, kafka: Kafka, roles: list[Role]) -> list[str]:
    """Returns the topics that we have no right to create."""
    wanted, forbidden = {kafka.topic(role): _settings(kafka, role) for role in roles}, []
    for topic in client.create_topics(wanted, raise_errors=False)["topics"]:
        error = errors.for_code(topic["error_code"])
        if error in (errors.TopicAuthorizationFailedError, errors.ClusterAuthorizationFailedError):
            forbidden.append(topic["name"])
        elif error not in (errors.NoError, errors.TopicAlreadyExistsError):  # another worker may have been quicker
            raise UserError(
                f"The broker refused to create the topic `{topic['name']}`: {topic['error_message'] or error.__name__}"
                f"\nCreate it yourself, with {_spell(wanted[topic['name']])}."
            )
    return forbidden


def _spell(settings: dict[str, Any]) -> str:
    configs = "".join(f" --config {key}={value}" for key, value in settings["configs"].items())
    return f"--partitions {settings['num_partitions']}{configs}"


def _rights_message(kafka: Kafka, rights: Rights, lacking: list[str], *, create: bool, group: bool) -> str:
    user = f"The user {kafka.sasl.username!r}" if kafka.sasl else "This client"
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
        configs = client.describe_configs([ConfigResource("TOPIC", name)], config_filter="all")["topic"][name]
        policy, retention_ms = configs["cleanup.policy"]["value"], int(configs["retention.ms"]["value"])
    except (errors.KafkaError, KeyError):  # a worker needs no right to see this
        return
    if "delete" not in policy or not 0 <= retention_ms <= DAY_MS:
        logging.getLogger("nextread").warning(
            "The topic `%s` keeps readers' ids for more than a day. Mend it with: kafka-configs.sh --bootstrap-server "
            "HOST:PORT --alter --topic %s --add-config %s",
            *(name, name, ",".join(f"{key}={value}" for key, value in _A_DAY.items())),
        )


def _check_changelog(client: Any, name: str, partitions: int) -> None:
    if partitions != 1:
        raise UserError(
            f"The changelog `{name}` has {partitions} partitions, but its order must be one, so it needs exactly one. "
            "If it is empty, delete it; else name another in `kafka.topics.changelog`, or set `kafka.prefix`."
        )
    configs = client.describe_configs([ConfigResource("TOPIC", name)], config_filter="all")["topic"][name]
    actual = {key: configs[key]["value"] if key in configs else "unknown" for key in _FOREVER}
    if wrong := [f"{key}={actual[key]}" for key, value in _FOREVER.items() if actual[key] != value]:
        raise UserError(
            f"The changelog `{name}` has {', '.join(wrong)}, so the broker would expire or compact the workers' state. "
            "They trim it themselves. If the topic is nextread's, mend it with:\n"
            f"  kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic {name} --add-config "
            + ",".join(f"{key}={value}" for key, value in _FOREVER.items())
            + "\nIf it is not, set `kafka.prefix`."
        )
