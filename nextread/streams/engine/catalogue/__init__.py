"""What is known of each article, and whether the editorial rules let it be listed."""

from nextread.streams.engine.catalogue.catalogue import FOREVER, Catalogue, Standing
from nextread.streams.engine.catalogue.shelf import Entry

__all__ = ["FOREVER", "Catalogue", "Entry", "Standing"]
