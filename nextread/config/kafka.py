"""Where the topics are, and what they are called."""

import re
from typing import Annotated, Literal, get_args

from msgspec import Meta

from nextread.config.section import Section
from nextread.durations import DAY_MS, SECOND_MS, Duration

Role = Literal[
    "impressions",
    "clicks",
    "articles",
    "views",
    "changelog",
    "commands",
    "recommendations",
    "metrics",
    "figures",
    "rejected",
]
ROLES: tuple[Role, ...] = get_args(Role)
INPUTS: tuple[Role, ...] = ("impressions", "clicks", "articles")


class Topics(Section, frozen=True):
    """Each topic is called `prefix` plus its key here, unless you name it. A name that you give takes no prefix."""

    impressions: str | None = None
    """The topic of page views. If you name it, it must exist. It may carry every kind of event."""
    clicks: str | None = None
    """The topic of clicks on lists. If you name it, it must exist. It may be the same as `impressions`."""
    articles: str | None = None
    """The topic of changes to the catalogue. If you name it, it must exist."""
    views: str | None = None
    """The workers' own topic of valid views, by reader."""
    changelog: str | None = None
    """The workers' own topic that holds their state."""
    commands: str | None = None
    """The topic on which `nextread forget` reaches the workers."""
    recommendations: str | None = None
    """The topic of lists."""
    metrics: str | None = None
    """The topic of accuracy by minute."""
    figures: str | None = None
    """The topic of blocks seen, clicks and goals by hour."""
    rejected: str | None = None
    """The topic of faulty events."""


class Sasl(Section, frozen=True):
    """Signing in to the broker."""

    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
    """How to sign in. `PLAIN` and `OAUTHBEARER` send their secret as it is, so use them with `tls`."""
    username: Annotated[str, Meta(min_length=1)] | None = None
    """The user, the API key, or OAuth's client id."""
    password: Annotated[str, Meta(min_length=1)] | None = None
    """The password, the API secret, or OAuth's client secret. Best given as a variable; it is never printed."""
    token_url: str | None = None
    """For `OAUTHBEARER`: the endpoint that gives tokens for client credentials."""
    scope: str | None = None
    """For `OAUTHBEARER`: the scope to ask for."""
    extensions: dict[str, str] = {}
    """For `OAUTHBEARER`: SASL extensions, such as Confluent Cloud's `logicalCluster` and `identityPoolId`."""
    region: str | None = None
    """For `AWS_MSK_IAM`: the cluster's region. The credentials are AWS's usual ones. Needs the extra `msk`."""

    def __post_init__(self) -> None:
        needed, optional = _SASL_KEYS.get(self.mechanism, (("username", "password"), ()))
        for key in self.__struct_fields__[1:]:
            if key in needed and not getattr(self, key):
                raise ValueError(f"{self.mechanism} needs `{key}`")
            if key not in needed + optional and getattr(self, key):
                raise ValueError(f"{self.mechanism} takes no `{key}`")
        if self.token_url and not re.fullmatch(r"https?://[^\s@/]+(/\S*)?", self.token_url, re.ASCII):
            raise ValueError("`token_url` must be an http or https URL, with no user in it")

    @property
    def uses_tokens(self) -> bool:
        return self.mechanism in _SASL_KEYS


_SASL_KEYS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {  # those needed, and those that are optional
    "OAUTHBEARER": (("username", "password", "token_url"), ("scope", "extensions")),
    "AWS_MSK_IAM": (("region",), ()),
}


class Kafka(Section, frozen=True):
    """Where the events are, and where lists go."""

    broker: str = "localhost:9092"
    """`HOST:PORT` of a broker, or several with commas."""
    data: Annotated[str, Meta(min_length=1)] | None = None
    """A folder that holds the topics, in place of a broker. It has one worker, and each topic has one partition."""
    data_topic_bytes: Annotated[int, Meta(ge=0)] = 32_000_000
    """With `data`, a topic's oldest records go once it is larger than this. Events that are not yet counted stay."""
    prefix: str = ""
    """Goes before the names of the topics and the consumer group, so that deployments can share a cluster."""
    partitions: Annotated[int, Meta(ge=1, le=256)] = 4
    """The partitions of `views`, and so the most workers that share the load. Fixed at a deployment's first start."""
    reader_copies: Annotated[int, Meta(ge=1, le=256)] | None = None
    """How many workers keep each reader in memory; by default all. With 2, adding workers makes room for more."""
    recommendations: bool = True
    """Write a list for each view to the `recommendations` topic. HTTP answers either way."""
    compression: Literal["none", "lz4", "zstd", "gzip", "snappy"] = "lz4"
    """How workers and commands compress what they write. It does not apply to the changelog."""
    snapshot_every: Duration = Duration(DAY_MS)
    """The longest time between two snapshots of the state. Each lets the changelog before it be deleted."""
    snapshot_min_bytes: Annotated[int, Meta(ge=1)] = 64_000_000
    """A snapshot is also due when the changelog has grown by this much, or by the state's size if that is larger."""
    trim_changelog: bool = True
    """Turn it off on a broker that cannot delete records. The changelog then grows, and keeps erased readers."""
    session_timeout: Duration = Duration(10 * SECOND_MS)
    """How long a worker may be silent before the others take its readers. Brokers refuse under 6s by default."""
    tls: bool = False
    """Encrypt the connection and verify the broker's certificate. `ca_file`, `cert_file` or MSK's IAM turns it on."""
    ca_file: str | None = None
    """A PEM file of the authorities to trust, in place of the system's."""
    cert_file: str | None = None
    """A PEM file of the client's certificate, for brokers that ask for one."""
    key_file: str | None = None
    """A PEM file of the client's private key, with no passphrase, if `cert_file` does not hold it."""
    schema_registry: str | None = None
    """The URL of a Confluent schema registry, to read Avro; it may hold `USER:PASSWORD@`. Needs the extra `avro`."""
    sasl: Sasl | None = None
    topics: Topics = Topics()

    def __post_init__(self) -> None:
        for server in self.servers:
            match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):(\d{1,5})", server, re.ASCII)
            if not match or not 0 < int(match[1]) < 65_536:  # not quoted: a URL may hold a password
                raise ValueError("`broker` must be HOST:PORT, such as localhost:9092, or several with commas")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")
        for duration in ("session_timeout", "snapshot_every"):
            if getattr(self, duration) < SECOND_MS:
                raise ValueError(f"`{duration}` must be 1s or more")
        roles: dict[str, Role] = {}
        for role in ROLES:
            name = self.topic(role)
            if not re.fullmatch(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}", name):
                raise ValueError(
                    f"{name!r} cannot be a topic; use up to 249 letters, digits, dots, - and _ in `prefix` and `topics`"
                )
            if roles.setdefault(name, role) != role and role != "clicks":
                raise ValueError(f"the topic {name!r} cannot be both {roles[name]} and {role}; rename one in `topics`")

    @property
    def place(self) -> str:
        """Where the topics are, for messages."""
        return self.data or self.broker

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.broker.split(",")]

    @property
    def rebalance_s(self) -> float:
        """The longest that a rebalance takes: it waits for a member that died, and the others need time to commit."""
        return self.session_timeout / 1000 + 5

    @property
    def is_partitioned(self) -> bool:
        """Whether a worker is to hold only its share of the readers. A folder's one worker holds all."""
        return self.reader_copies is not None and not self.data

    @property
    def uses_tls(self) -> bool:
        return self.tls or bool(self.ca_file or self.cert_file or (self.sasl and self.sasl.region))

    def topic(self, role: Role) -> str:
        named: str | None = getattr(self.topics, role)
        return self.prefix + role if named is None else named

    @property
    def group(self) -> str:
        return f"{self.prefix}nextread"
