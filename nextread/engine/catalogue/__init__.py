"""What is known of each article, and whether the editorial rules let it be listed."""

from nextread.engine.catalogue.catalogue import FOREVER, Catalogue, Standing
from nextread.engine.catalogue.hearsay import Sighting
from nextread.engine.catalogue.reasons import HeldBack, Reason
from nextread.engine.catalogue.site import Entry

__all__ = ["FOREVER", "Catalogue", "Entry", "HeldBack", "Reason", "Sighting", "Standing"]
