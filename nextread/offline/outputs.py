"""The check on the files that a run is to write."""

import os
from collections.abc import Sequence
from pathlib import Path

from nextread.errors import UserError


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Fail before the long run, and never write over a log."""
    taken = [path.resolve() for path in inputs if path]
    for output in filter(None, outputs):
        if any(output.resolve().is_relative_to(path) for path in taken):
            raise UserError(f"{output} is among the files that this command reads or writes; name another.")
        taken.append(output.resolve())
        if output.is_dir() or not os.access(output if output.exists() else output.parent, os.W_OK):
            raise UserError(f"Cannot write {output}; name a file in a folder that exists and that you may write to.")
