import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextread.config.identity import Identity
from nextread.events.urls import article_id, clean_url, read_page, url_identity

ANY = Identity()


@pytest.mark.parametrize(
    "url",
    [
        "https://daily.example/news/café",
        "http://www.daily.example/news/caf%C3%A9/",
        "HTTPS://WWW.Daily.Example:443/news/cafe\u0301#comments",
        "https://daily.example/news/café?utm_source=mail&fbclid=1&token=secret&s=09",
        "https://daily.example/news/café?nr_list=default-1",
        "https://m.daily.example/news/café/index.html",
        "https://daily.example/news/café/amp/",
        "https://daily.example/amp/news/café",
        "https://daily.example/news/café.amp",
        "https://amp.daily.example/news/café?amp=1&outputType=amp",
        "https://daily-example.cdn.ampproject.org/c/s/daily.example/news/café/amp",
        "https://www.google.co.uk/amp/s/daily.example/news/café",
        " https://ann:secret@daily.example/news/café;jsessionid=1 ",
    ],
)
def test_the_forms_of_a_url_are_one_article(url):
    assert url_identity(url, ANY) == "daily.example/news/café"


def test_different_pages_stay_apart():
    paths = ["/?p=123", "/?p=124", "/story.php?id=1", "/story.php?id=2", "/camp", "/c", "/ramp/up", "/A", "/a"]
    assert len({url_identity(f"https://daily.example{path}", ANY) for path in paths} - {None}) == len(paths)


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        *[(path, "front_page") for path in ("", "/", "/?utm_source=x", "/index.php", "/home/", "/amp/", "/?s=storm")],
        *[(path, "not_article") for path in ("/login", "/de/sign-in/", "/my-account/bills", "/Subscribe?p=1")],
        *[(path, "not_article") for path in ("/search.php?q=a", "/preview/7", "/?p=7&preview=true", "/%6Cogin")],
    ],
)
def test_some_pages_are_never_articles_whatever_the_pattern(path, reason):
    page = read_page(f"https://daily.example{path}", Identity(article_pattern=".*"))
    assert (page.article, page.reason) == ("", reason)


def test_a_headline_may_hold_a_forbidden_word():
    assert url_identity("https://daily.example/news/search-for-lost-hiker", ANY)


@pytest.mark.parametrize(
    ("pattern", "path", "article"),
    [
        (r"-(\d+)\.html$", "/sport/derby-12.html?utm_source=x", "12"),
        (r"-(\d+)\.html$", "/sport/", None),
        (r"^/news/", "/news/storm/", "daily.example/news/storm"),
        (r"^/news/[^/]+/$", "/news/storm", "daily.example/news/storm"),
        (r"/a/(\d+)|p=(\d+)", "/?p=5", "5"),
    ],
)
def test_a_pattern_says_what_is_an_article_and_may_capture_its_id(pattern, path, article):
    assert url_identity(f"https://daily.example{path}", Identity(article_pattern=pattern)) == article


def test_hosts_shut_out_others_and_complete_a_path():
    site = Identity(hosts=("www.daily.example",))
    assert url_identity("/storm", site) == url_identity("https://daily.example/storm", site) == "daily.example/storm"
    assert url_identity("https://sport.daily.example/derby", site)
    assert url_identity("https://notdaily.example/storm", site) is None


def test_a_listed_url_keeps_no_parameter_but_the_id():
    url = "https://ann:secret@www.daily.example/read/?token=t&artikel=5&p=2#top"
    assert clean_url(url, Identity(id_parameters=("Artikel",))) == "https://www.daily.example/read/?artikel=5"


@pytest.mark.parametrize("url", ["javascript:alert(1)", "data:text/html,x", "storm", "https://", "http://a\\@b/x"])
def test_only_web_urls_are_listed(url):
    assert clean_url(url, ANY) is None
    assert article_id(url, ANY) == url


@given(st.lists(st.sampled_from([*'/?&=#.%"<\n é', "amp", "p", "id", "7", "%2F", "news", "index.html"])).map("".join))
def test_a_listed_url_is_safe_in_a_page_and_names_the_same_article(rest):
    url = f"https://www.daily.example/x{rest}x"
    listed = clean_url(url, ANY)
    assert not set(listed) & set('"<> \n#')
    assert url_identity(listed, ANY) == url_identity(url, ANY)
