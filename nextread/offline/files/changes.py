"""Changes to the catalogue that a log holds among its views. They pass through the sort as rows of their own."""

from collections.abc import Iterator

import msgspec
import numpy as np

from nextread.events.articles import ArticleRecord
from nextread.events.decode import Decoded
from nextread.events.texts import Texts
from nextread.events.views import VIEW, Views

Batch = Views | list[ArticleRecord]
_CHANGE = 255  # the kind of a row whose title holds a change, as JSON


def with_changes(views: Views, decoded: Decoded, first: int, site: str | None) -> Views:
    """Add a row for each change to the catalogue of `site`, or of any. `first` is the first record's position."""
    pairs = zip(decoded.articles, decoded.article_sources, strict=True)
    changes = [(record, index, ms) for record, (index, ms) in pairs if site in (None, record.site)]
    rows = np.zeros(len(changes), VIEW)
    rows["kind"] = _CHANGE
    rows["title"] = np.arange(len(changes)) + 1
    rows["position"] = [first + index for _, index, _ in changes]
    rows["ts"] = [ms for *_, ms in changes]
    texts = [msgspec.json.encode(record).decode() for record, *_ in changes]
    joined = Views.join([views, Views(rows, Texts.of(["", *texts]))])
    return joined.take(joined.rows["position"].argsort())


def split_changes(views: Views) -> Iterator[Batch]:
    """Take apart again, in the order of the rows, what `with_changes` joined."""
    is_change = views.rows["kind"] == _CHANGE
    if not is_change.any():
        yield views
        return
    for rows in np.split(np.arange(len(views)), np.flatnonzero(np.diff(is_change)) + 1):
        if is_change[rows[0]]:
            yield [msgspec.json.decode(text, type=ArticleRecord) for text in views.take(rows).column("title")]
        else:
            yield views.take(rows).compact()
