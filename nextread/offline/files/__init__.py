"""Logs and catalogues on disk or in memory.

A file's bytes become `blocks` of lines, then `parts` of records (through `delimited` and `arrow`, for a table), then
decoded `events`, which `log` puts through `sort`. Dicts and data frames become parts in `memory`.
"""

from nextread.offline.files.articles import read_articles
from nextread.offline.files.changes import Batch
from nextread.offline.files.log import Log

__all__ = ["Batch", "Log", "read_articles"]
