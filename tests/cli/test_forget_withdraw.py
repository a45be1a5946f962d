import pytest

from nextread.cli.forget import read_ids
from nextread.cli.requests import choose_site
from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.errors import UserError
from tests.support.waiting import wait_until

NOON = 1_700_000_000_000
URL = "https://www.daily.example/news/storm"


def test_what_is_confirmed_has_happened(nextread, embedded, tmp_path):
    worker = embedded.start()
    embedded.send([{"site": "daily", "article": "storm", "url": URL, "title": "Storm hits"}], "articles")
    path = [(reader, article) for reader in ("ann", "bob", "cy") for article in ("storm", "derby", "vote")]
    embedded.send([{"site": "daily", "reader": r, "article": a, "ts": NOON + n} for n, (r, a) in enumerate(path)])
    wait_until(lambda: embedded.total("cases") == 6)
    assert worker.items(site="daily", reader="ann") == []  # she has read everything

    (tmp_path / "ids.txt").write_text("bob\n")
    assert "Erased 2 readers on every site" in nextread("forget", "ann", "--file", tmp_path / "ids.txt").stdout
    assert [len(worker.items(site="daily", reader=reader)) for reader in ("ann", "bob", "cy")] == [3, 3, 0]

    typo = nextread("withdraw", "st0rm")
    assert (typo.stdout, "no article known as 'st0rm'" in typo.stderr) == ("", True)
    said = nextread("withdraw", "http://daily.example/news/storm/?utm_source=mail").stdout
    assert "site 'daily'" in said
    assert "titled 'Storm hits'" in said
    assert sorted(worker.items(site="daily")) == ["derby", "vote"]

    assert "These have: 'daily'" in nextread("withdraw", "vote", "--site", "dialy").stderr
    changelog = nextread("tail", "changelog", "--all").stdout
    assert "record=segment" in changelog
    assert "key=" not in changelog


def test_names_are_read_as_in_events_even_by_a_command_that_lacks_the_config(nextread, embedded):
    worker = embedded.start(config="[sites.daily]")
    path = [(reader, article) for reader in ("ann", "bob") for article in ("storm", "derby")]
    embedded.send([{"site": "Daily", "reader": r, "article": a, "ts": NOON + n} for n, (r, a) in enumerate(path)])
    wait_until(lambda: embedded.total("cases") == 2)

    nextread("forget", " ann", "--site", "Daily")
    assert [len(worker.items(reader=reader)) for reader in ("ann", "bob")] == [2, 0]
    for article, site in ("storm", "Daily"), ("derby", "default"):
        assert "of the site 'daily'" in nextread("withdraw", article, "--site", site).stdout
    assert worker.items() == []


def test_with_no_worker_a_request_is_kept_but_not_confirmed(nextread, embedded):
    done = nextread("forget", "ann", "--site", "daily", "--wait", 1, code=1)

    assert done.stdout == ""
    assert "no worker confirmed" in done.stderr
    assert embedded.read("commands") == [{"forget": "ann", "site": "daily"}]


@pytest.mark.parametrize("arguments", [["forget"], ["forget", ""], ["forget", "r" * 2_000], ["withdraw", " "]])
def test_a_senseless_request_is_refused_before_any_connection(nextread, arguments):
    assert "broker" not in nextread(*arguments, "--broker", "127.0.0.1:1", code=2).stderr


@pytest.mark.parametrize(
    "content",
    [b"ann\n007", b"\xef\xbb\xbfann\r\n007\r\n", b"ann\r007\r", b'"ann"\n"007"\n', b" ann \n\n007,\n"],
)
def test_a_file_of_ids_is_read_however_it_was_saved(tmp_path, content):
    (tmp_path / "ids").write_bytes(content)
    assert read_ids(tmp_path / "ids") == ["ann", "007"]


@pytest.mark.parametrize(
    "content",
    [b"ann,bob", b"ann;daily", b"ann\tdaily", b'{"reader": "ann"}', b'"ann', b"caf\xe9", "ann".encode("utf-16-le")],
)
def test_a_file_that_could_be_misread_is_refused(tmp_path, content):
    (tmp_path / "ids").write_bytes(content)
    with pytest.raises(UserError, match="one id a line"):
        read_ids(tmp_path / "ids")


@pytest.mark.parametrize(
    ("article", "settings", "active", "expected"),
    [
        ("a1", Settings(), set(), "default"),
        ("a1", Settings(), {"daily"}, "daily"),
        ("a1", Settings(sites={"daily": Site()}), set(), "daily"),
        ("a1", Settings(), {"daily", "default"}, "default"),
        (URL, Settings(), set(), "default"),
        (URL, Settings(format="snowplow"), set(), "daily.example"),
        (URL, Settings(), {"daily.example", "weekly.example"}, "daily.example"),
        (URL, Settings(sites={"daily": Site(hosts=("daily.example",))}), {"weekly"}, "daily"),
    ],
)
def test_the_site_of_a_withdrawal_is_found(article, settings, active, expected):
    assert choose_site(article, settings, active) == expected


@pytest.mark.parametrize("article", ["a1", URL])
def test_the_site_of_a_withdrawal_is_never_guessed(article):
    with pytest.raises(UserError, match="Add --site with one of: 'daily', 'weekly'"):
        choose_site(article, Settings(), {"daily", "weekly"})
