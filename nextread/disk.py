"""What it takes for a file to outlast a loss of power."""

import os
from pathlib import Path


def sync_folder(path: Path) -> None:
    """A new name is durable only once its folder is."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
