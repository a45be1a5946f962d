import pytest

from nextread.cli.tokens import with_tokens
from nextread.config.http import Http
from nextread.errors import UserError


def test_tokens_are_made_once_and_only_their_owner_can_read_them(tmp_path):
    folder = tmp_path / "data"
    first = with_tokens(Http(), folder)
    assert first.token != first.editor_token
    assert with_tokens(Http(), folder) == first
    assert {file.name: file.stat().st_mode & 0o777 for file in folder.iterdir()} == {
        "token": 0o600,
        "editor-token": 0o600,
    }


def test_a_token_that_is_set_is_used_and_not_stored(tmp_path):
    assert with_tokens(Http(token="set-by-the-operator"), tmp_path).token == "set-by-the-operator"
    assert [file.name for file in tmp_path.iterdir()] == ["editor-token"]


def test_an_emptied_file_opens_nothing(tmp_path):
    (tmp_path / "editor-token").touch()
    with pytest.raises(UserError, match="Delete it"):
        with_tokens(Http(), tmp_path)
