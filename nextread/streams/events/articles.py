"""A change to the catalogue, as the `articles` topic or a file gives it."""

import msgspec
from msgspec import UNSET, UnsetType


class ArticleRecord(msgspec.Struct, omit_defaults=True, gc=False):
    """A field left out keeps its value; null clears it. Times are epoch ms. A withdrawal is `recommendable=False`."""

    site: str
    article: str
    title: str | UnsetType | None = UNSET
    url: str | UnsetType | None = UNSET
    image: str | UnsetType | None = UNSET
    category: str | UnsetType | None = UNSET
    tags: tuple[str, ...] | UnsetType | None = UNSET
    published: int | UnsetType | None = UNSET
    updated: int | UnsetType | None = UNSET
    expires: int | UnsetType | None = UNSET
    recommendable: bool | UnsetType = UNSET
