"""What an engine keeps of a partition's readers, in terms that all engines share."""

import numpy as np

from nextread.engine.snapshots.chunks import from_chunks
from nextread.events.views import Views
from nextread.store.block import MOST_PASSES, PASS_BITS

SWEEPING_ROWS = 5_000
OWN_COLUMNS = ("session", "lists", "site", "clicked")  # numbers that each engine gives for itself


def readers_in(engine, partition):
    engine.learn(Views.of([{"kind": 255}]).take(np.zeros(SWEEPING_ROWS, int)))  # when the sweep comes by is its own
    readers = {}
    for kind, fields in from_chunks(engine.partitions.save(partition)):
        if kind == "readers":
            readers |= _by_key(**fields)
    return readers


def _by_key(keys, rows, trails, passed, list_lengths, list_items, names, sites):
    columns = [name for name in rows.dtype.names if name not in OWN_COLUMNS]
    lists = zip(list_lengths[:, 0], list_items[:, 0], strict=True)
    each_trail = np.split(trails, rows["size"].cumsum())
    each_passed = np.split(passed, rows["passed_size"].cumsum())
    for key, row, trail, own_passed in zip(keys.tolist(), rows, each_trail, each_passed, strict=False):
        length, items = next(lists) if row["lists"] else (0, [])
        yield (
            key,
            {name: row[name].tolist() for name in columns}
            | {
                "trail": [names[each] for each in trail],
                "passed": [(names[each >> PASS_BITS], each & MOST_PASSES) for each in own_passed],
                "clicked": names[row["clicked"]],
                "list": [names[each] for each in items[:length]],
            },
        )
