"""The one table of `blend`'s features. It gives their columns, their reasons, and the names of their saved weights.

To add a feature, write its function in `feature_values.py` and give it a row here, between the counts and the
texts. It starts at its `first_weight`, and all other weights carry over. A feature that is renamed loses its weights.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import Flag, auto
from typing import NamedTuple

import numpy as np

from nextread.kernels.jit import inline
from nextread.kernels.simd import WIDTH
from nextread.kernels.structs import Floats
from nextread.models.blend import feature_values as values
from nextread.models.blend.feature_values import Evidence
from nextread.models.blend.tables import FOLLOWS_LANE, PAIRS, POPULAR
from nextread.models.model import SAME_SUBJECT
from nextread.store.visit import Visit
from nextread.store.windows import Lane

LOG_SCALE = 0.25  # brings a base-2 logarithm to about unit size
# Two reasons that `reasons.py` puts in words, with a count and a title.
FROM_CURRENT = "from the current article"
FROM_EARLIER = "from an earlier article"
_READERS_CATEGORY = "in a category that this reader reads"
_READERS_SUBJECT = "on a subject that this reader reads"


class Input(Flag):
    """Where a feature goes."""

    CANDIDATE = auto()
    """The net's row for each candidate."""
    VISIT = auto()
    """The net's row that all candidates share."""
    VOTES = auto()
    """The pre-ranker's vector for each retrieved article."""


class Feature(NamedTuple):
    """One input of the net or of the pre-ranker."""

    name: str
    input: Input
    value: Callable[[Evidence, Visit, int], float] | None = None
    """None where `features.py` or `retrieval.py` writes it for many articles at once."""
    reason: str | None = None
    """What is said when it decides. Features with the same reason are judged together."""
    first_weight: float = 0
    """What a unit of it adds to a candidate's logit on a new site. In a net that has learned, it starts at zero."""
    is_for_unread: bool = False
    """It tells of articles that no count knows, so a net that has learned starts it at `first_weight` too."""


def _counts(name: str, lanes: Sequence[Lane], to: Input, reason: str | None = None) -> Iterator[Feature]:
    return (Feature(f"{name}: {lane}", to, reason=reason) for lane in lanes)


CANDIDATE, VISIT, VOTES = Input
FEATURES = (
    # Counts are copied a vector at a time, so they come first, in this order.
    *_counts("site", POPULAR, CANDIDATE),
    *_counts("current", PAIRS, CANDIDATE, FROM_CURRENT),
    *_counts("earlier", PAIRS, CANDIDATE, FROM_EARLIER),
    *_counts("page", POPULAR, VISIT),
    *_counts("page's total", PAIRS, VISIT),
    # Each source of retrieval votes for what it retrieves.
    Feature("votes: next", VOTES),
    Feature("votes: near", VOTES),
    Feature("votes: most read", VOTES),
    Feature("votes: after category", VOTES),
    Feature("count in region", VOTES),
    Feature("votes: read", VOTES),
    Feature("votes: near previous", VOTES),
    Feature("votes: near earlier", VOTES),
    Feature("votes: near last visit", VOTES),
    Feature("votes: long next", VOTES),
    Feature("votes: long near", VOTES),
    Feature("votes: long near earlier", VOTES),
    Feature("votes: all", VOTES),
    # A lift is a count over what was expected.
    Feature("region lift", CANDIDATE, reason="popular in this region"),
    Feature("referrer lift", CANDIDATE, reason=FROM_CURRENT),
    Feature("path lift", CANDIDATE, reason=FROM_CURRENT),
    Feature("age", CANDIDATE, values.age),
    Feature("older than visit", CANDIDATE, values.older_than_visit),
    Feature("published apart", CANDIDATE, values.published_apart),
    Feature("unread for", CANDIDATE, values.unread_for),
    Feature("new since visit", CANDIDATE, values.new_since_visit, "new since this reader's last visit"),
    Feature("read before", CANDIDATE, values.read_before, "read on an earlier visit"),
    Feature("same category", CANDIDATE | VOTES, values.same_category, "in the same category"),
    Feature("category in history", CANDIDATE | VOTES, values.category_in_history, _READERS_CATEGORY),
    Feature("category in session", CANDIDATE | VOTES, values.category_in_session, _READERS_CATEGORY),
    Feature("prior", CANDIDATE),  # a plain mixture of the shares in every window
    Feature("match", CANDIDATE, reason="chosen by readers like this one"),  # of the embeddings
    # Those of the texts come last, so that a site without texts can leave them out.
    Feature("subject of page", CANDIDATE, reason=SAME_SUBJECT, first_weight=2),
    Feature("subject of unread page", CANDIDATE, reason=SAME_SUBJECT, first_weight=6, is_for_unread=True),
    Feature("unread on subject of page", CANDIDATE, reason=SAME_SUBJECT, first_weight=10, is_for_unread=True),
    Feature("subject of session", CANDIDATE, reason=_READERS_SUBJECT, first_weight=1),
    Feature("subject of history", CANDIDATE, reason=_READERS_SUBJECT, first_weight=1),
    Feature("bias", VISIT, values.bias),
    Feature("session length", VISIT, values.session_length),
    Feature("history length", VISIT, values.history_length),
    Feature("time away", VISIT, values.time_away),
    Feature("page age", VISIT, values.page_age),
    Feature("first visit", VISIT, values.first_visit),
    Feature("first view", VISIT, values.first_view),
)


def padded(columns: int) -> int:
    """Round up to whole vectors."""
    return -(-columns // WIDTH) * WIDTH


def _features_of(part: Input) -> tuple[Feature, ...]:
    return tuple(feature for feature in FEATURES if part in feature.input)


def _columns_of(part: Input) -> tuple[str, ...]:
    """Each column's name, and "" for those that only fill the last vector."""
    names = tuple(feature.name for feature in _features_of(part))
    return names + ("",) * (padded(len(names)) - len(names))


CANDIDATE_FEATURES = _features_of(CANDIDATE)
CANDIDATE_COLUMNS = _columns_of(CANDIDATE)
VISIT_COLUMNS = _columns_of(VISIT)
VOTE_COLUMNS = _columns_of(VOTES)
ROW = len(CANDIDATE_COLUMNS)
VISIT_ROW = len(VISIT_COLUMNS)
PRIOR = CANDIDATE_COLUMNS.index("prior")
MATCH = CANDIDATE_COLUMNS.index("match")
SUBJECTS = CANDIDATE_COLUMNS.index("subject of page")
# The pre-ranker reads three vectors: the votes, the site's counts, and the match. One of those counts is scaled to
# the reader's region, so that the difference of two logarithms gives the region's lift at no cost.
PRE_RANKER_COLUMNS = (
    *VOTE_COLUMNS,
    *("expected in region" if lane == FOLLOWS_LANE else CANDIDATE_COLUMNS[lane] for lane in range(len(POPULAR))),
    *("",) * (WIDTH - len(POPULAR)),
    "match",
    *("",) * (WIDTH - 1),
)
if len(VOTE_COLUMNS) > WIDTH:
    raise ValueError(f"the pre-ranker's votes are one vector, so at most {WIDTH} features can go to VOTES")

Writer = Callable[[Evidence, Visit, int, Floats, int], None]


@inline
def _write_nothing(evidence: Evidence, visit: Visit, article: int, row: Floats, start: int) -> None:
    pass


def _and_write(others: Writer, column: int, function: Callable[[Evidence, Visit, int], float]) -> Writer:
    value_of = inline(function)

    def write(evidence: Evidence, visit: Visit, article: int, row: Floats, start: int) -> None:
        value = value_of(evidence, visit, article)
        others(evidence, visit, article, row, start)  # all reads come before any write, so features share them
        row[np.uint64(start + column)] = value

    return inline(write)


def _writer(part: Input) -> Writer:
    """Return a kernel that writes each function's value at `row[start + its column]`.

    A kernel cannot loop over functions, so they are chained here, and the compiler flattens the chain.
    """
    writer: Writer = _write_nothing
    for column, feature in enumerate(_features_of(part)):
        if feature.value:
            writer = _and_write(writer, column, feature.value)
    return writer


write_candidate_values = _writer(CANDIDATE)
write_visit_values = _writer(VISIT)
write_pre_ranker_values = _writer(VOTES)
