"""A placement's and a request's filters, in labels. An article must pass both."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nextread.config.sites import Filter
from nextread.engine.catalogue.labels import Field, label, unreadable
from nextread.kernels.structs import Longs
from nextread.store.rules import EXCLUDED
from nextread.store.visit import Visit


class LabelFilter(NamedTuple):
    """What `Rules` holds of filters."""

    labels: Longs
    bits: Longs
    groups: list[list[int]]  # an article needs a label of each


@lru_cache(maxsize=256)
def in_labels(filters: tuple[Filter, ...]) -> LabelFilter:
    groups: list[list[int]] = []
    excluded: list[int] = []
    for each in filters:
        fields: dict[Field, tuple[tuple[str, ...], tuple[str, ...]]] = {
            "category": (each.categories, each.exclude_categories),
            "tag": (each.tags, each.exclude_tags),
            "language": (each.languages, each.exclude_languages),
        }
        for field, (wanted, unwanted) in fields.items():
            if wanted:
                groups.append([label(field, name) for name in wanted])
            if unwanted:
                excluded += [unreadable(field), *(label(field, name) for name in unwanted)]
    pairs = [(each, EXCLUDED << at) for at, group in enumerate([excluded, *groups]) for each in group]
    labels, bits = np.array(pairs, np.int64).reshape(-1, 2).T.copy()
    return LabelFilter(labels, bits, groups)


def apply_filters(visit: Visit, filters: tuple[Filter, ...]) -> None:
    labels, bits, groups = in_labels(filters)
    rules = visit.rules
    if rules.filter_labels is not labels:
        rules.filter_labels = labels
        rules.filter_bits = bits
    rules.filter_size = len(labels)
    rules.filter_groups = sum(EXCLUDED << at + 1 for at in range(len(groups)))
    for each in filters:
        if each.max_age:
            visit.oldest_ms = max(visit.oldest_ms, visit.editorial_ms - each.max_age)
        if each.min_age:
            visit.newest_ms = min(visit.newest_ms, visit.editorial_ms - each.min_age)
        if each.languages:  # they replace that of the page
            visit.any_language = True
