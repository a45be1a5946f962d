from collections import Counter

import numpy as np
import pytest

from nextread.kernels.jit import kernel
from nextread.kernels.pools import Arena
from nextread.models.model import look_up
from nextread.store.articles import Articles
from nextread.store.cells import Cells, find_cell, make_cell
from nextread.store.top_k import lower_count, raise_count, read_top_k

ROW, TARGETS = 1, 300


@kernel
def change(cells, target, amount):
    if amount > 0:
        raise_count(cells, make_cell(cells, ROW, target), ROW, 0, amount)
    else:
        lower_count(cells, find_cell(cells, ROW, target), 0, -amount)


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize("depth", [1, 3, 31])
def test_counts_and_the_top_k_stay_exact_while_a_row_fills_and_empties(depth, direct):
    arena, random, counts = Arena(), np.random.default_rng(depth), Counter()
    articles = Articles(arena, capacity=TARGETS, sites=1)
    articles.prefixes[:] = np.arange(TARGETS + 1)  # so that ties go by number
    cells = Cells(arena, articles, rows=2, cells=TARGETS, lanes=1, ranked=1, depth=depth, direct=direct)
    for step in range(6_000):
        if counts and random.random() < (0.3, 0.85)[step // 1_000 % 2]:
            target = int(random.choice(list(counts)))
            amount = -int(random.integers(1, counts[target] + 1))
        else:
            target, amount = int(random.integers(1, TARGETS + 1)), int(random.integers(1, 3))
        change(cells, target, amount)
        counts += {target: amount}
        strongest = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:depth]
        assert read_top_k(cells, ROW, 0).tolist() == strongest, step
        if step % 100 == 0:
            assert all(look_up(cells, ROW, each, 0) == counts[each] for each in range(1, TARGETS + 1)), step
