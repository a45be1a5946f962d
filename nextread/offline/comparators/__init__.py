"""Models that are trained between periods, for comparison only. `networks` and `training` need the `neural` extra."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

COMPARATORS = ("mf", "deepmf", "neuralcf", "fpmc", "gru4rec", "sasrec", "bert4rec")


class Training(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A comparator's settings: the `key=value` pairs after its name."""

    rate: Annotated[float, Meta(gt=0, le=1)] = 0.01
    """Adam's step for the embeddings. Layers take a fifth of it."""
    epochs: Annotated[int, Meta(ge=1, le=100)] = 1
    """Passes over each new period."""
    size: Annotated[int, Meta(ge=4, le=1024, multiple_of=4)] = 64
    """The length of an embedding."""
    loss: Literal["softmax", "bpr-max"] = "softmax"
    """`bpr-max` is the loss that GRU4Rec was published with."""
