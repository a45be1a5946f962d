"""`blend`: candidates and features from the count store, ranked by a small net that learns online."""

from nextread.models.blend.model import Blend

__all__ = ["Blend"]
