"""What a page reports besides views: that a block was shown, or that a goal was reached."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from nextread.config.settings import MAX_TOP
from nextread.events.columns import WRONG, Column, Mask, as_text
from nextread.events.draft import Draft
from nextread.events.kinds import Kind
from nextread.events.paths import opened
from nextread.events.records import MAX_ID_LENGTH
from nextread.events.views import ITEM_MARK

MAX_GOAL_LENGTH = 100
_COMMA = re.compile(r"(?<!\\),")


def read_shown(draft: Draft, shown: Mask) -> None:
    paths = draft.format.paths
    draft.rows["kind"][shown] = Kind.SHOWN
    no_list = f"a `shown` event needs its list's id, in {' or '.join(paths['list']) or 'a field mapped as `list`'}"
    draft.fates.reject(shown & ~draft.column("list").where(bool), "bad_field", lambda row: no_list)
    rows = shown.nonzero()[0]
    texts = [""] * len(rows)
    for path in paths["items"]:
        if values := draft.table.values(path):
            texts = [text or _joined(values[row]) for text, row in zip(texts, rows.tolist(), strict=True)]
    codes = np.zeros(len(shown), np.int32)
    codes[rows] = np.arange(1, len(rows) + 1)
    items = Column(codes, ["", *texts])
    if WRONG in texts:
        wrong = f"`items` must be a list of at most {MAX_TOP} articles' ids, each of 1 to {MAX_ID_LENGTH:,} characters"
        draft.fates.reject(items.where(WRONG.__eq__), "bad_field", lambda row: wrong)
    draft.fields["items"] = items


def read_goals(draft: Draft, goals: Mask) -> None:
    paths = draft.format.paths["goal"]
    draft.rows["kind"][goals] = Kind.GOAL
    names = (draft.table.first(paths) or Column.constant("", len(goals))).unless(~goals, None)
    no_name = f"a goal needs a name, in {' or '.join(paths) or 'a field mapped as `goal`'}"
    draft.fates.reject(goals & names.where(("", WRONG).__contains__), "bad_field", lambda row: no_name)
    draft.check_length("goal's name", names, MAX_GOAL_LENGTH)
    draft.fields["goal"] = names
    draft.fields["list"] = draft.column("list").unless(goals, None)


def _joined(items: Any) -> str:
    """The ids as one text, or `WRONG`. A tracker or a table may have them as JSON text, or divided by commas."""
    if type(items) is not list:
        items = _as_list(items)
    try:
        ids: Sequence[str] = list(map(str.strip, items))
    except TypeError:
        ids = list(map(as_text, items))
    text = ITEM_MARK.join(ids)
    too_long = len(ids) > MAX_TOP or (len(text) > MAX_ID_LENGTH and max(map(len, ids)) > MAX_ID_LENGTH)
    return WRONG if too_long or not all(ids) or WRONG in ids or text.count(ITEM_MARK) >= max(len(ids), 1) else text


def _as_list(items: Any) -> list[Any]:
    if isinstance(items, tuple | np.ndarray):
        return np.asarray(items, object).tolist()  # type: ignore[no-any-return]
    text = as_text(items)
    if text.startswith("["):
        [parsed] = opened([text])
        return parsed if type(parsed) is list else [WRONG]
    return [part.replace("\\,", ",") for part in _COMMA.split(text)] if text else []
