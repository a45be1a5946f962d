"""The broker and the topics."""

from nextread.streams.config.section import Section


class Kafka(Section, frozen=True):
    """Where the events are, and where lists go."""

    broker: str = "localhost:9092"
    """`HOST:PORT` of a broker, or several with commas."""
