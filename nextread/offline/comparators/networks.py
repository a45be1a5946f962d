"""The seven comparators. Each turns a reader at a page into a query, and scores articles against it."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

SESSION_LENGTH = 5
HISTORY_LENGTH = 24


class Context(NamedTuple):
    """What a network knows of each view in a batch."""

    reader: Tensor  # [batch]
    trail: Tensor  # [batch, length] articles, oldest first, padded on the left with 0


def _table(rows: int, size: int, spread: float = 0.1) -> nn.Embedding:
    """Embeddings of which a step touches only the rows in use."""
    weights = torch.randn(rows + 1, size) * spread if spread else torch.zeros(rows + 1, size)
    weights[0] = 0
    return nn.Embedding(rows + 1, size, padding_idx=0, sparse=True, _weight=weights)


class _Departures(nn.Module):
    """Embeddings as departures from a shared one, so that a row not yet seen stands for the average."""

    def __init__(self, rows: int, size: int) -> None:
        super().__init__()
        self.shared = nn.Parameter(torch.randn(size) * 0.3)
        self.own = _table(rows, size, 0)

    def forward(self, rows: Tensor) -> Tensor:
        return torch.as_tensor(self.shared + self.own(rows))


class Network(nn.Module):
    """Scores candidate articles for a context. Each comparator is a subclass."""

    name: ClassVar[str]
    sequential: ClassVar[bool] = True
    """Whether it reads the session. If not, it reads the reader's history, and learns from first views too."""

    def __init__(self, articles: int, readers: int, size: int) -> None:
        super().__init__()
        self.articles = _table(articles, size)
        self.bias = _table(articles, 1, 0)

    def query(self, context: Context) -> Tensor:
        raise NotImplementedError

    def exercise(self, context: Context, following: Tensor) -> tuple[Tensor, Tensor]:
        """Return queries to train on, and the article that each should find."""
        return self.query(context), following

    def score(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return functional.linear(queries, self.articles(candidates), self.bias(candidates)[:, 0])


class MF(Network):
    """A vector for each reader and article (Koren, Bell and Volinsky, 2009)."""

    name = "mf"
    sequential = False

    def __init__(self, articles: int, readers: int, size: int) -> None:
        super().__init__(articles, readers, size)
        self.readers = _Departures(readers, size)

    def query(self, context: Context) -> Tensor:
        return torch.as_tensor(self.readers(context.reader))


class DeepMF(Network):
    """The cosine of two towers (Xue et al., 2017): over the articles that the reader has viewed, and the article."""

    name = "deepmf"
    sequential = False

    def __init__(self, articles: int, readers: int, size: int) -> None:
        super().__init__(articles, readers, size)
        self.viewed = _table(articles, size)
        self.reader_tower = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, size))
        self.article_tower = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, size))
        self.sharpness = nn.Parameter(torch.tensor(8.0))

    def query(self, context: Context) -> Tensor:
        viewed, places = torch.unique(context.trail, return_inverse=True)
        total = functional.embedding_bag(places, self.viewed(viewed), mode="sum")
        row = total / context.trail.count_nonzero(1).clamp(min=1).sqrt()[:, None]
        return self.sharpness * functional.normalize(self.reader_tower(row))

    def score(self, queries: Tensor, candidates: Tensor) -> Tensor:
        articles = functional.normalize(self.article_tower(self.articles(candidates)))
        return functional.linear(queries, articles, self.bias(candidates)[:, 0])


class NeuralCF(Network):
    """A weighted product of reader and article, plus a perceptron over the pair (He et al., 2017)."""

    name = "neuralcf"
    sequential = False

    def __init__(self, articles: int, readers: int, size: int) -> None:
        super().__init__(articles, readers, size)
        self.widths = [size - size // 4, size // 4]  # of the product and of the perceptron, which runs for each pair
        self.readers = _Departures(readers, size)
        self.product = nn.Parameter(torch.ones(self.widths[0]))
        self.from_reader = nn.Linear(size // 4, size // 4)
        self.from_article = nn.Linear(size // 4, size // 4)
        self.output = nn.Parameter(torch.randn(size // 4) * 0.1)

    def query(self, context: Context) -> Tensor:
        return torch.as_tensor(self.readers(context.reader))

    def score(self, queries: Tensor, candidates: Tensor) -> Tensor:
        readers = queries.tensor_split(self.widths[:1], 1)
        articles = self.articles(candidates).split(self.widths, 1)
        product = functional.linear(readers[0] * self.product, articles[0], self.bias(candidates)[:, 0])
        left = self.from_reader(readers[1])
        right = self.from_article(articles[1])
        pairs = [(some[:, None] + right).relu_() @ self.output for some in left.split(32)]  # parts that fit the cache
        return product + torch.cat(pairs)


class FPMC(Network):
    """A factorised Markov chain from the last article, plus the reader's embedding (Rendle et al., 2010)."""

    name = "fpmc"

    def __init__(self, articles: int, readers: int, size: int) -> None:
        super().__init__(articles, readers, size)
        self.readers = _Departures(readers, size // 2)
        self.sources = _Departures(articles, size // 2)

    def query(self, context: Context) -> Tensor:
        return torch.cat([self.readers(context.reader), self.sources(context.trail[:, -1])], 1)


class GRU4Rec(Network):
    """A recurrent net over the session, with one embedding for input and output (Hidasi et al., 2016 and 2018)."""

    name = "gru4rec"

    def __init__(self, articles: int, readers: int, size: int) -> None:
        super().__init__(articles, readers, size)
        self.gru = nn.GRU(size, size)

    def query(self, context: Context) -> Tensor:
        lengths = context.trail.count_nonzero(1)
        places = (torch.arange(SESSION_LENGTH) - lengths[:, None]) % SESSION_LENGTH  # moves the padding to the right
        packed = nn.utils.rnn.pack_padded_sequence(
            context.trail.gather(1, places), lengths, batch_first=True, enforce_sorted=False
        )
        _, state = self.gru(packed._replace(data=self.articles(packed.data)))
        return torch.as_tensor(state[0])


class _Attention(Network):
    """One Transformer block. Only the place that is asked for is computed, which is all that one block needs."""

    def __init__(self, articles: int, readers: int, size: int) -> None:
        super().__init__(articles, readers, size)
        self.places = nn.Parameter(torch.randn(SESSION_LENGTH + 1, size) * 0.02)
        self.attention = nn.MultiheadAttention(size, 2, batch_first=True)
        self.feed_forward = nn.Sequential(nn.Linear(size, 2 * size), nn.GELU(), nn.Linear(2 * size, size))
        self.norms = nn.ModuleList(nn.LayerNorm(size) for _ in range(3))

    def attend(self, tokens: Tensor, padding: Tensor, place: Tensor) -> Tensor:
        tokens = self.norms[0](tokens + self.places[: tokens.shape[1]])
        state = tokens[torch.arange(len(tokens)), place][:, None]
        state = self.norms[1](state + self.attention(state, tokens, tokens, padding, need_weights=False)[0])
        return torch.as_tensor(self.norms[2](state + self.feed_forward(state))[:, 0] * 0.25)


class SASRec(_Attention):
    """The last article attends to those before it (Kang and McAuley, 2018)."""

    name = "sasrec"

    def query(self, context: Context) -> Tensor:
        return self.attend(self.articles(context.trail), context.trail == 0, torch.tensor(SESSION_LENGTH - 1))


class BERT4Rec(_Attention):
    """Fills in a masked article from both sides of it (Sun et al., 2019). To recommend, the mask goes last."""

    name = "bert4rec"

    def __init__(self, articles: int, readers: int, size: int) -> None:
        super().__init__(articles, readers, size)
        self.mask = nn.Parameter(torch.randn(size) * 0.1)

    def query(self, context: Context) -> Tensor:
        return self._fill(functional.pad(context.trail, (0, 1)), torch.full_like(context.reader, SESSION_LENGTH))

    def exercise(self, context: Context, following: Tensor) -> tuple[Tensor, Tensor]:
        """Mask the last article, as in use, or in a quarter of the sessions any earlier one."""
        trail = torch.cat([context.trail, following[:, None]], 1)
        lengths = context.trail.count_nonzero(1)
        back = (torch.rand(len(trail)) * lengths).long() + 1
        place = SESSION_LENGTH - back * (torch.rand(len(trail)) < 0.25)
        return self._fill(trail, place), trail[torch.arange(len(trail)), place]

    def _fill(self, trail: Tensor, place: Tensor) -> Tensor:
        masked = torch.arange(SESSION_LENGTH + 1) == place[:, None]
        tokens = torch.where(masked[:, :, None], self.mask, self.articles(trail))
        return self.attend(tokens, (trail == 0) & ~masked, place)


NETWORKS = {network.name: network for network in (MF, DeepMF, NeuralCF, FPMC, GRU4Rec, SASRec, BERT4Rec)}
