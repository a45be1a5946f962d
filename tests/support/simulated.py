"""The simulated newsroom's traffic, as an engine or a command takes it."""

import msgspec

from nextread.events.kinds import Kind
from nextread.events.views import Views


def as_row(event):
    """A simulated event as `Views.of` takes it."""
    row = dict(event)
    match row.pop("type", None):
        case "shown":
            row["kind"] = Kind.SHOWN
            row["url"] = row.pop("article")
        case "goal":
            row["kind"] = Kind.GOAL
            row["goal"] = row.pop("name")
        case _:
            row["kind"] = Kind.CLICK if "list" in row else Kind.IMPRESSION
    return row


def views_of(events, first_position=1):
    views = Views.of([as_row(event) | {"position": position} for position, event in enumerate(events, first_position)])
    views.key_readers(0)
    return views


def write_files(traffic, folder):
    """Save as `views.jsonl` and `articles.jsonl`, and return their paths."""
    views = folder / "views.jsonl"
    articles = folder / "articles.jsonl"
    views.write_bytes(msgspec.json.Encoder().encode_lines(traffic.events))
    articles.write_bytes(msgspec.json.Encoder().encode_lines(traffic.articles))
    return views, articles
