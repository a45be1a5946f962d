"""Where each weight of the net and the pre-ranker lies, and how weights move from one set of features to another."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from nextread.kernels.simd import WIDTH
from nextread.kernels.structs import Floats
from nextread.models.blend.feature_table import (
    CANDIDATE_COLUMNS,
    CANDIDATE_FEATURES,
    LOG_SCALE,
    PRE_RANKER_COLUMNS,
    VISIT_COLUMNS,
)

HIDDEN = 2 * WIDTH
CONTEXT_SLOTS = 127  # hashed values of the context, each with its own shift of the hidden layer
AVERAGE, LATEST, SQUARES, GRADIENT = range(4)  # the sets of weights that a site has


class Starts(NamedTuple):
    """Where each part starts in a set of weights. The first three are [input, HIDDEN]."""

    candidate: int
    visit: int
    context: int
    out: int
    linear: int
    pre_ranker: int
    end: int


class WeightLayout(NamedTuple):
    """The name of each input column, or "" for an unused one. It is saved with the weights."""

    candidate: tuple[str, ...]
    visit: tuple[str, ...]
    pre_ranker: tuple[str, ...]

    def starts(self) -> Starts:
        to_hidden = (len(self.candidate) * HIDDEN, len(self.visit) * HIDDEN, CONTEXT_SLOTS * HIDDEN)
        return Starts(0, *accumulate((*to_hidden, HIDDEN, len(self.candidate), len(self.pre_ranker))))

    def places(self) -> dict[tuple[str, str], slice]:
        """Where the weights of each (part, feature) lie."""
        starts = self.starts()
        places = {("context", ""): slice(starts.context, starts.out), ("out", ""): slice(starts.out, starts.linear)}
        for part, names, start, size in (
            ("candidate", self.candidate, starts.candidate, HIDDEN),
            ("visit", self.visit, starts.visit, HIDDEN),
            ("linear", self.candidate, starts.linear, 1),
            ("pre-ranker", self.pre_ranker, starts.pre_ranker, 1),
        ):
            for column, name in enumerate(names):
                if name:
                    places[part, name] = slice(start + column * size, start + (column + 1) * size)
        return places


LAYOUT = WeightLayout(CANDIDATE_COLUMNS, VISIT_COLUMNS, PRE_RANKER_COLUMNS)

# Version 0.1.0 saved its weights without names, in this order. It is a stored format, so it never follows the table.
_SITE_LANES = [
    f"{relation} over {window}"
    for relation in ("views", "follows")
    for window in ("365d", "1d", "6h", "1h", "15m", "3m")
]
_PAIR_LANES = (
    *("nearby over 365d", "nearby over 2d", "intra over 4h", "intra over 365d"),
    *("nearby over 4h", "nearby over 30m", "intra over 2d", "intra over 30m"),
)
UNNAMED = WeightLayout(
    candidate=(
        *(f"site: {lane}" for lane in _SITE_LANES),
        *(f"current: {lane}" for lane in _PAIR_LANES),
        *(f"earlier: {lane}" for lane in _PAIR_LANES),
        *("region lift", "referrer lift", "path lift"),
        *("age", "older than visit", "unread for", "new since visit", "read before"),
        *("same category", "category in history", "category in session", "prior", "match"),
        *("",) * 7,
    ),
    visit=(
        *(f"page: {lane}" for lane in _SITE_LANES),
        *(f"page's total: {lane}" for lane in _PAIR_LANES),
        *("bias", "session length", "history length", "time away", "page age"),
        *("",) * 5,
        *("first visit", "first view"),
    ),
    pre_ranker=(
        *("votes: next", "votes: near", "votes: most read", "votes: after category", "votes: in region"),
        *("votes: read", "votes: near previous", "votes: near earlier", "votes: near last visit"),
        *("votes: long next", "votes: long near", "votes: long near earlier"),
        *("same category", "new since visit", "older than visit", "votes: all"),
        *(f"site: {lane}" for lane in _SITE_LANES),
        *("",) * 4,
        "match",
        *("",) * 15,
    ),
)


def carry_over(weights: Floats, old: WeightLayout, new: WeightLayout) -> Floats:
    """Move weights, along their last axis, to their features' places in `new`. One that `old` lacks gets zeros."""
    moved = np.zeros((*weights.shape[:-1], new.starts().end), np.float32)
    old_places = old.places()
    for key, place in new.places().items():
        if key in old_places:
            moved[..., place] = weights[..., old_places[key]]
    return moved


def start_new_features(weights: Floats, old: WeightLayout, *, has_learned: bool) -> None:
    """Give each feature that `old` lacks its first weight, where that upsets nothing that was learned."""
    places = LAYOUT.places()
    for feature in CANDIDATE_FEATURES:
        if feature.name not in old.candidate and (feature.is_for_unread or not has_learned):
            weights[..., places["linear", feature.name]] = feature.first_weight


def first_weights() -> Floats:
    """Before any learning, the net ranks by the prior and the texts, and the pre-ranker by the votes and the match.

    The random weights are drawn for a fixed layout, so a new feature changes none of them.
    """
    starts = UNNAMED.starts()
    places = UNNAMED.places()
    weights = np.zeros(starts.end, np.float32)
    weights[: starts.context] = np.random.default_rng(0).normal(0, 0.1, starts.context)
    weights[places["out", ""]] = np.resize([0.1, -0.1], HIDDEN)
    natural_log = np.log(2) / LOG_SCALE  # undoes a feature's scale
    weights[places["linear", "prior"]] = natural_log
    weights[places["pre-ranker", "votes: all"]] = natural_log
    weights[places["pre-ranker", "match"]] = 1
    weights = carry_over(weights, UNNAMED, LAYOUT)
    start_new_features(weights, UNNAMED, has_learned=False)
    return weights
