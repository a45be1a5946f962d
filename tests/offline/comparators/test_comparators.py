import subprocess
import sys

import numpy as np
import pytest
import torch

from nextread.offline.comparators import COMPARATORS, Training
from nextread.offline.comparators.networks import NETWORKS
from nextread.offline.comparators.sequences import Sequences, predecessors
from nextread.offline.comparators.training import Trainer

ARTICLES, LENGTH, SESSIONS = 48, 3, 1_600
END = SESSIONS * LENGTH * 7 // 8
SETTINGS = Training(rate=0.03, size=32)

torch.set_num_threads(1)


def sequences(sessions, readers):
    rows = np.arange(sessions.size)
    return Sequences.of(rows, sessions.ravel(), readers.repeat(LENGTH), rows // LENGTH)


def chains():
    """New readers each time, who step from an article to its fixed successor."""
    first = np.random.default_rng(0).integers(ARTICLES, size=SESSIONS)
    return sequences((first[:, None] + 7 * np.arange(LENGTH)) % ARTICLES, np.arange(SESSIONS))


def tastes():
    """Regular readers, who each keep to six articles, in any order."""
    random = np.random.default_rng(0)
    readers = random.integers(32, size=SESSIONS)
    return sequences(readers[:, None] % 8 * 6 + random.random((SESSIONS, 6)).argsort()[:, :LENGTH], readers)


def echoes():
    """The third article follows from the first, and the second tells nothing."""
    random = np.random.default_rng(0)
    first, second = random.integers(16, size=(2, SESSIONS))
    return sequences(np.column_stack([first, second + 16, first + 32]), np.arange(SESSIONS))


def trained(name, views, end=END, periods=8, live_ms=10**9, settings=SETTINGS):
    trainer = Trainer(name, views, settings, live_ms=live_ms)
    for period in range(1, periods + 1):
        trainer.learn_until(end * period // periods)
    return trainer


def hit_rates(name, views, top):
    """Of the comparator and of popularity, on the last view of each later session."""
    rows = np.arange(END + 1, len(views.ts), LENGTH)
    following = views.article[rows + 1, None]
    most_read = np.bincount(views.article[:END]).argsort()[-top:]
    return (trained(name, views).lists(rows, top) == following).any(1).mean(), np.isin(following, most_read).mean()


def test_every_comparator_has_a_network():
    assert tuple(NETWORKS) == COMPARATORS


@pytest.mark.parametrize(
    ("name", "pattern", "top"),
    [
        *((name, tastes, 4) for name in ("mf", "deepmf", "neuralcf", "fpmc")),
        *((name, chains, 1) for name in ("fpmc", "gru4rec", "sasrec", "bert4rec")),
        *((name, echoes, 1) for name in ("gru4rec", "sasrec", "bert4rec")),
    ],
)
def test_it_learns_a_planted_pattern_that_popularity_cannot(name, pattern, top):
    learned, popular = hit_rates(name, pattern(), top)
    assert learned > 0.85
    assert popular < 0.15


def test_the_published_loss_of_gru4rec_learns_too():
    views, rows = chains(), np.arange(END, SESSIONS * LENGTH, LENGTH)
    trainer = trained("gru4rec", views, settings=Training(rate=0.03, size=32, loss="bpr-max"))
    assert (trainer.lists(rows, 1)[:, 0] == views.article[rows + 1]).mean() > 0.85


@pytest.mark.parametrize("name", COMPARATORS)
def test_later_views_change_no_list(name):
    views, rows = tastes(), np.arange(300, 400)
    later = np.random.default_rng(1).permutation(np.arange(400, len(views.ts)))
    order = np.r_[:400, later]
    other = Sequences.of(views.ts, views.article[order], views.reader[order], views.ts // LENGTH)
    assert np.array_equal(trained(name, views, 300, 1).lists(rows, 10), trained(name, other, 300, 1).lists(rows, 10))


@pytest.mark.parametrize("name", COMPARATORS)
def test_a_list_holds_each_live_article_once_and_none_of_its_session(name):
    views, rows = chains(), np.arange(120, 150)
    trainer = trained(name, views, 120, periods=4, live_ms=40)
    live = set(views.article[79:120])
    assert live < set(views.article[:120])
    for row, listed in zip(rows, trainer.lists(rows, 100).tolist(), strict=True):
        expected = live - set(views.article[row - row % LENGTH : row + 1])
        assert sorted(listed[: len(expected)]) == sorted(expected)
        assert not any(listed[len(expected) :])


def test_before_any_learning_lists_are_empty():
    assert not Trainer("gru4rec", chains(), SETTINGS, live_ms=1).lists(np.arange(3), 5).any()


def test_a_branch_learns_like_its_source_and_leaves_it_alone():
    source, rows = trained("sasrec", chains(), 300, 1), np.arange(600, 700)
    before, branch = source.lists(rows, 10), source.branch(SETTINGS)
    branch.learn_until(600)
    assert np.array_equal(source.lists(rows, 10), before)
    assert not np.array_equal(branch.lists(rows, 10), before)
    source.learn_until(600)
    assert np.array_equal(source.lists(rows, 10), branch.lists(rows, 10))


def test_a_trail_follows_its_own_session():
    sessions = np.array([5, 9, 5, 5, 9])
    views = Sequences.of(np.arange(5), np.array([10, 20, 30, 40, 10]), sessions, sessions)
    assert predecessors(sessions).tolist() == [-1, -1, 0, 2, 1]
    trails = views.trail(np.array([3, 4, 0, -1]), views.in_session, 2)
    assert trails.tolist() == [[3, 4], [2, 1], [0, 1], [0, 0]]


def test_the_core_never_imports_torch():
    script = (
        "import sys, nextread.cli.app, nextread.offline.evaluate.jobs;"
        "from nextread.offline.evaluate.search import contenders;"
        "contenders([], neural=True);"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
