"""The HTTP tokens of a deployment in a folder, which are made for it unless they are set."""

import secrets
from pathlib import Path

import msgspec

from nextread.config.http import Http
from nextread.disk import whole_file
from nextread.errors import UserError

FILES = {"token": "token", "editor_token": "editor-token"}  # by setting


def with_tokens(http: Http, folder: Path) -> Http:
    """Fill in the tokens that are not set, from files that only their owner can read."""
    try:
        kept = {name: _kept(folder / file) for name, file in FILES.items() if getattr(http, name) is None}
        return msgspec.structs.replace(http, **kept)
    except OSError as error:
        raise UserError(f"Cannot keep the HTTP tokens in {folder}: {error.strerror}. Name another folder.") from None
    except ValueError as error:
        raise UserError(f"A token file in {folder} is faulty: {error}. Delete it to have a new one made.") from None


def _kept(file: Path) -> str:
    if not file.exists():
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with whole_file(file) as new:
            new.write(f"{secrets.token_hex(16)}\n".encode())
    return file.read_text().strip()
