"""`nextread check`: how a sample of events is understood, and what is likely to be wrong with it."""

from nextread.offline.check.sources import check_files, check_records
from nextread.offline.check.text import as_text

__all__ = ["as_text", "check_files", "check_records"]
