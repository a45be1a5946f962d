"""Where the files of `run --warm` end, so that the live topics can take over with no view counted twice."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.durations import DAY_MS
from nextread.engine.engine import Engine
from nextread.events.clocks import MAX_AHEAD_OF_RECORD_MS
from nextread.events.kinds import are_views
from nextread.events.times import iso
from nextread.events.views import Views


class Edge(msgspec.Struct):
    """A site's last instant in the files, and the readers and articles of the views at that very instant."""

    ms: int = 0
    views: set[tuple[int, str]] = set()


def extend(edges: dict[str, Edge], views: Views) -> None:
    """Move `edges` past views that were learned."""
    rows = views.rows.compress(are_views(views.rows["kind"]))
    last_ms = np.zeros(len(views.texts), np.int64)
    np.maximum.at(last_ms, rows["site"], rows["ts"])
    last = rows.compress(rows["ts"] == last_ms[rows["site"]])
    for site, ms, reader, article in last[["site", "ts", "reader_key", "article"]].tolist():
        edge = edges.setdefault(views.texts[site], Edge())
        if ms > edge.ms:
            edge.ms = ms
            edge.views = set()
        if ms == edge.ms:
            edge.views.add((reader, views.texts[article]))


def free_sites(edges: dict[str, Edge], engine: Engine, saved_ms: int) -> list[str]:
    """Pull back each edge that lay in the future when its snapshot was saved. Return a warning for each.

    Such an edge would cover every live view. `saved_ms`, and not the present, decides, so that all workers agree.
    """
    notes = []
    for site, edge in edges.items():
        if edge.ms <= saved_ms + 2 * MAX_AHEAD_OF_RECORD_MS:
            continue
        note = f"The files of --warm ended in the future for the site {site!r}, at {iso(edge.ms)}. Live views count."
        if edge.ms > saved_ms + DAY_MS:  # no time zone explains it, and no window would reach back to the present
            engine.forget_site(site)
            note += " What the files taught of that site is dropped."
        edges[site] = Edge(saved_ms)
        notes.append(note)
    return notes


def learned(edges: dict[str, Edge], views: Views) -> NDArray[np.bool_]:
    """Which of `views` the files have covered."""
    rows = views.rows
    texts = views.texts
    edge_ms = np.zeros(len(texts), np.int64)
    for site in np.bincount(rows["site"]).nonzero()[0].tolist():
        edge_ms[site] = edges[texts[site]].ms if texts[site] in edges else -1
    ahead = rows["ts"] - edge_ms[rows["site"]]
    covered: NDArray[np.bool_] = (ahead <= 0) & are_views(rows["kind"])
    for at in (covered & (ahead == 0)).nonzero()[0]:
        row = rows[at]
        covered[at] = (int(row["reader_key"]), texts[row["article"]]) in edges[texts[row["site"]]].views
    return covered
