"""The loop that all comparators share: fine-tune on the newest views, then rank the live articles."""

from copy import deepcopy
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from nextread.offline.comparators import Training
from nextread.offline.comparators.networks import HISTORY_LENGTH, NETWORKS, SESSION_LENGTH, Context
from nextread.offline.comparators.sequences import Indexes, Sequences
from nextread.store.visit import SESSION_ARTICLES

_STEPS = 16  # in a pass; a quiet period needs as many as a busy one, so its batches are smaller
_BATCH_SIZES = 8, 256
_RANDOM_NEGATIVES = 128
_SCORES_AT_ONCE = 1 << 19


class Trainer:
    """One network, learning from one site's views in order. Live articles are those viewed within `live_ms`."""

    def __init__(self, name: str, views: Sequences, settings: Training, *, live_ms: int) -> None:
        torch.manual_seed(0)
        self.views = views
        self.settings = settings
        self._live_ms = live_ms
        self.network = NETWORKS[name](int(views.article.max()), int(views.reader.max()), settings.size)
        tables = {module.weight: None for module in self.network.modules() if isinstance(module, nn.Embedding)}
        layers = [weights for weights in self.network.parameters() if weights not in tables]
        self._optimizers: list[torch.optim.Optimizer] = [torch.optim.SparseAdam(list(tables))]
        if layers:
            self._optimizers.append(torch.optim.Adam(layers, fused=True))
        self._random = np.random.default_rng(0)
        self._learned = 0
        self.live: Indexes = np.zeros(0, np.int64)
        self._counts = self.live  # the views of each

    def branch(self, settings: Training) -> Self:
        """Return a copy that goes on with another rate or number of epochs."""
        copy = deepcopy(self, {id(self.views): self.views})
        copy.settings = settings
        return copy

    def learn_until(self, end: int) -> None:
        """Fine-tune on the rows that are new before `end`. They go in time order, so the freshest count most."""
        if end <= self._learned:
            return
        views = self.views
        rows = np.arange(self._learned, end)
        oldest = min(int(np.searchsorted(views.ts, views.ts[end - 1] - self._live_ms)), rows[0])
        self._learned = end
        self.live, self._counts = np.unique(views.article[oldest:end], return_counts=True)
        if self.network.sequential:
            rows = rows[views.in_session[rows] >= 0]
        if not len(rows):
            return
        torch.manual_seed(end)
        for optimizer, share in zip(self._optimizers, (1, 0.2), strict=False):
            optimizer.param_groups[0]["lr"] = share * self.settings.rate
        shares = np.bincount(np.searchsorted(self.live, views.article[rows]), minlength=len(self.live)) / len(rows)
        size = int(np.clip(len(rows) // _STEPS, *_BATCH_SIZES))
        chances = np.minimum(size * shares + _RANDOM_NEGATIVES / len(self.live), 1).astype(np.float32)
        for batch in np.array_split(rows, -(-len(rows) // size)) * self.settings.epochs:
            self._step(batch, chances)

    def _step(self, rows: Indexes, chances: NDArray[np.float32]) -> None:
        before = (self.views.in_session if self.network.sequential else self.views.of_reader)[rows]
        context = self._context(before, self.views.reader[rows])
        queries, targets = self.network.exercise(context, torch.from_numpy(self.views.article[rows]))
        if self.settings.loss == "softmax":
            torch.autograd.backward(self._softmax(queries, targets.numpy(), chances))
        else:
            torch.autograd.backward(self._bpr_max(queries, targets))
        for optimizer in self._optimizers:
            optimizer.step()
            optimizer.zero_grad()

    def _softmax(self, queries: Tensor, targets: Indexes, chances: NDArray[np.float32]) -> Tensor:
        """Cross-entropy over a sample of the live articles, corrected for each one's chance of being drawn."""
        candidates = np.union1d(self.live[self._random.random(len(chances)) < chances], targets)
        correction = np.log(chances[np.searchsorted(self.live, candidates).clip(max=len(chances) - 1)])
        scores = self.network.score(queries, torch.from_numpy(candidates)) - torch.from_numpy(correction)
        return functional.cross_entropy(scores, torch.from_numpy(np.searchsorted(candidates, targets)))

    def _bpr_max(self, queries: Tensor, targets: Tensor) -> Tensor:
        """Each target against the batch's others and a sample by popularity (Hidasi and Karatzoglou, 2018)."""
        odds = self._counts**0.75
        sample = self._random.choice(self.live, 4 * len(targets), p=odds / odds.sum())
        scores = self.network.score(queries, torch.cat([targets, torch.from_numpy(sample)]))
        weights = (scores - 1e9 * torch.eye(*scores.shape)).softmax(1)
        wins = (weights * (scores.diagonal()[:, None] - scores).sigmoid()).sum(1)
        return ((weights * scores**2).sum(1) - (wins + 1e-24).log()).mean()

    def _context(self, rows: Indexes, readers: Indexes) -> Context:
        if self.network.sequential:
            trail = self.views.trail(rows, self.views.in_session, SESSION_LENGTH)
        else:
            trail = self.views.trail(rows, self.views.of_reader, HISTORY_LENGTH)
        return Context(torch.from_numpy(readers), torch.from_numpy(trail))

    @torch.no_grad()
    def lists(self, rows: Indexes, top: int) -> Indexes:
        """[rows, top] the best live articles to follow each row, without its session's own. 0 pads a short list."""
        lists = np.zeros((len(rows), top), np.int64)
        live = torch.from_numpy(self.live)
        if not len(live):
            return lists
        step = max(_SCORES_AT_ONCE // len(live), 64)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            scores = self.network.score(self.network.query(self._context(some, self.views.reader[some])), live)
            self._strike_read(scores, some)
            best, places = scores.topk(min(top, len(live)))
            lists[start : start + step, : places.shape[1]] = (live[places] * (best > -torch.inf)).numpy()
        return lists

    def _strike_read(self, scores: Tensor, rows: Indexes) -> None:
        lines = np.arange(len(rows))
        for _ in range(SESSION_ARTICLES):  # that a list leaves out, as in the engine
            articles = self.views.article[rows]
            places = np.searchsorted(self.live, articles).clip(max=len(self.live) - 1)
            is_live = self.live[places] == articles
            scores.numpy()[lines[is_live], places[is_live]] = -np.inf
            rows = self.views.in_session[rows]
            lines = lines[rows >= 0]
            rows = rows[rows >= 0]
            if not len(rows):
                return
