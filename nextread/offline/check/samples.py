"""A few records beside their meaning."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from nextread.events.decode import Decoded, Decoder
from nextread.events.kinds import IS_VIEW, Kind
from nextread.events.times import iso
from nextread.events.views import TEXT_FIELDS
from nextread.offline.check.report import Sample
from nextread.offline.files.parts import Part

_SAMPLED_RECORDS = 300
_SAMPLED_VIEWS = 3
_KINDS = {
    Kind.IMPRESSION: "view",
    Kind.CLICK: "click",
    Kind.FORGET: "forget",
    Kind.REFUSE: "refusal",
    Kind.ALLOW: "consent",
    Kind.SHOWN: "block shown",
    Kind.GOAL: "goal",
}


def samples(part: Part, decoder: Decoder, record_ms: NDArray[np.int64] | None = None) -> list[Sample]:
    """The first few views, and the first record of each other kind."""
    found: list[Sample] = []
    seen: Counter[str] = Counter()
    for index in range(min(part.size() - len(part.misfits), _SAMPLED_RECORDS)):
        if part.table is None:
            record = (part.lines[index] or b"")[:400].decode(errors="replace")
            decoded = decoder.decode([part.lines[index]], record_ms=None if record_ms is None else record_ms[index:])
        else:
            row = part.table.take(np.array([index]))
            record = ", ".join(f"{name}={row.value([name], 0)}" for name in row.fields)[:400]
            decoded = decoder.interpret(row, [])
        meaning, fields = _meaning(decoded)
        seen[meaning] += 1
        if seen[meaning] <= (_SAMPLED_VIEWS if meaning == "view" else 1):
            found.append(Sample(record, meaning, fields))
    return sorted(found, key=lambda sample: sample.understood_as != "view")


def _meaning(decoded: Decoded) -> tuple[str, dict[str, str]]:
    for fault in decoded.rejected:
        return f"rejected: {fault.reason}", {"detail": fault.detail}
    for record in decoded.articles:
        return "change to the catalogue", {"site": record.site, "article": record.article}
    for reason in decoded.ignored:
        return f"ignored: {reason}", {}
    row = decoded.views.rows[0]
    fields = {name: text for name in TEXT_FIELDS if (text := decoded.views.texts[row[name]])}
    if "items" in fields:
        fields["items"] = ", ".join(decoded.views.shown_items(0))
    kind = _KINDS[Kind(row["kind"])]
    anonymous = not row["reader"] and IS_VIEW[row["kind"]]
    return f"anonymous {kind}" if anonymous else kind, fields | {"ts": iso(int(row["ts"]))}
