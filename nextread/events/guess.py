"""Which format a sample of events seems to have."""

from collections.abc import Callable

from msgspec.structs import replace

from nextread.config.kafka import Kafka
from nextread.config.settings import Settings
from nextread.events.decode import Decoded, Decoder
from nextread.events.presets import PRESETS

GUESS_RECORDS = 500
_TITLES = {
    "g1": "G1",
    "snowplow": "Snowplow",
    "segment": "Segment or RudderStack",
    "rudderstack": "RudderStack",
    "ga4": "Google Analytics 4",
    "parsely": "Parse.ly",
    "plista": "Plista",
}


def format_advice(settings: Settings, decode: Callable[[Decoder], Decoded | None]) -> str:
    """A clause that names the format under which `decode` finds the most page views, unless the one set finds any."""
    offline = replace(settings, kafka=Kafka())  # no trial asks the schema registry

    def page_views(name: str) -> int:
        decoded = decode(Decoder(offline, name))
        return len(decoded.views) + decoded.ignored.total() - decoded.ignored["not_view"] if decoded else 0

    if page_views(settings.format):
        return ""
    found = {name: page_views(name) for name in {**settings.formats, **PRESETS}}
    best = max(found, key=found.__getitem__)
    return f"these look like {_TITLES.get(best, best)} events: try --format {best}" if found[best] else ""
