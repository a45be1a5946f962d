"""Events that were on the input topics when a backup was restored, and that the backup may have counted elsewhere."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.events.kinds import IS_NOTICE
from nextread.events.views import Views
from nextread.streams.records import SourceOffsets


class Overlap(msgspec.Struct):
    """Offsets mean nothing across topics, so for these records the events' times decide."""

    ends: SourceOffsets  # of the input topics at the restore
    clocks: dict[str, int]  # the latest time of each site in the backup

    def counted(self, views: Views, stamps: NDArray[np.void], sources: Sequence[str]) -> NDArray[np.bool_]:
        """Which of `views` the backup has covered. A reader's choice does no harm twice, so it is never dropped."""
        ends = np.array([self.ends.get(source, 0) for source in sources], np.int64)
        held: NDArray[np.bool_] = stamps["offset"] < ends[stamps["source"]]
        if held.any():
            clocks_ms = np.array([self.clocks.get(site, -1) for site in views.column("site")], np.int64)
            held &= (views.rows["ts"] <= clocks_ms) & ~IS_NOTICE.take(views.rows["kind"])
        return held
