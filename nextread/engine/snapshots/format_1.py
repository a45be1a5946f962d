"""The parts of a format 1 snapshot, whose fields and columns were known by their places. This never changes."""

from typing import Any

_FIELDS = {
    "contents": ("needs", "lanes", "model_names", "sessions"),
    "catalogue": ("chunk",),
    "experiments": ("chunk",),
    "site": ("name", "site", "clock_ms", "clocks_ms", "recent"),
    "articles": ("numbers", "sites", "names", "learned", "waiting", "readers"),
    "counts": ("lane", "site", "sizes", "triples"),
    "readers": ("keys", "rows", "trails", "lists"),
    "keyed": ("name", "keys", "rows"),
    "model": ("name", "part"),
}


def name_fields(kind: str, values: list[Any]) -> dict[str, Any]:
    """Return a part's fields as they are saved today."""
    fields = dict(zip(_FIELDS[kind], values, strict=True))
    if kind == "counts":
        fields["rows"], fields["targets"], fields["amounts"] = fields.pop("triples").T
    elif kind == "readers":
        lists = fields.pop("lists")  # [reader, model] a length, a ticket, then the items
        fields["list_lengths"] = lists[:, :, 0]
        fields["list_items"] = lists[:, :, 2:]
    return fields
