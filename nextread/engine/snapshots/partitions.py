"""Makes a snapshot fit a deployment with any number of partitions."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from nextread.engine.snapshots.chunks import from_chunks, to_chunks


def on_first_partition(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Move every reader to partition 0, until their next view. One on a partition that is gone would never age."""
    return to_chunks((kind, _moved(kind, fields)) for kind, fields in from_chunks(chunks))


def _moved(kind: str, fields: dict[str, Any]) -> dict[str, Any]:
    if kind == "site":
        fields["clocks_ms"] = np.array([fields["clocks_ms"].max(initial=0)])
    elif kind in ("readers", "keyed") and "partition" in fields["rows"].dtype.names:
        fields["rows"]["partition"] = 0
    return fields
