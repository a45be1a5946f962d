"""What a mapping cannot say of Plista's Open Recommendation Platform: its log lines and its item updates."""

from html import unescape
from typing import Any
from zoneinfo import ZoneInfo

from nextread.events.articles import ArticleRecord, article_record
from nextread.events.columns import as_text
from nextread.events.records import BadRecord
from nextread.events.times import to_ms

_FIELDS = {"domainid": "site", "id": "article", "url": "url", "img": "image"}


def split_line(line: bytes) -> tuple[bytes, tuple[str, str]]:
    """The body, and the type and time around it: of a log line, an Idomaar line (`type, id, time, body`) or neither."""
    start = line.find(b"{")
    head = line[: max(start, 0)].decode(errors="replace").split("\t")
    if start < 0 or len(head) not in (1, 2, 4):
        raise BadRecord("bad_row", "the record is neither a Plista message nor a line of its logs")
    if len(head) == 4:
        return line[start:].partition(b"\t")[0], (head[0], head[2])
    end = line.rfind(b"}") + 1
    return line[start:end], (head[0], line[end:].decode(errors="replace").strip(", \t\r\n"))


def with_envelope(event: dict[str, Any], envelope: tuple[str, str]) -> dict[str, Any]:
    event["type"] = event.get("type") or event.get("event_type") or envelope[0]
    event["logged"] = envelope[1]
    return event


def item_update(event: dict[str, Any]) -> tuple[ArticleRecord, int] | None:
    """The change to the catalogue that a message is, if it is one, and its time (negative if unknown)."""
    if "domainid" not in event:
        return None
    zone = ZoneInfo("Europe/Berlin")
    fields = {ours: event[theirs] for theirs, ours in _FIELDS.items() if theirs in event}
    if isinstance(event.get("title"), str):
        fields["title"] = unescape(event["title"])
    published = to_ms(event.get("published_at") or event.get("created_at"), zone=zone)
    updated = to_ms(event.get("updated_at"), zone=zone)
    fields |= {name: ms for name, ms in (("published", published), ("updated", updated)) if ms > 0}
    if as_text(event.get("id")) == "0":
        fields["recommendable"] = False
    elif event.get("flag") is not None:
        fields["recommendable"] = as_text(event["flag"]) == "0"
    logged = to_ms(event["logged"], zone=zone)
    return article_record(fields), logged if logged > 0 else updated
