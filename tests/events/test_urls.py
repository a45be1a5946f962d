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
        "https://daily.example/News//CAF%C3%89",
        "https://daily.example/news/café/page/2/",
        "https://daily.example/news/café/comment-page-3/#/top",
        "https://amp.daily.example/news/café?amp=1&outputType=amp",
        "https://daily-example.cdn.ampproject.org/c/s/daily.example/news/café/amp",
        "https://www.google.co.uk/amp/s/daily.example/news/café",
        " https://ann:secret@daily.example/news/café;jsessionid=1 ",
    ],
)
def test_the_forms_of_a_url_are_one_article(url):
    assert url_identity(url, ANY) == "daily.example/news/café"


def test_different_pages_stay_apart():
    paths = ["/?p=123", "/?p=124", "/story.php?id=1", "/story.php?id=2", "/camp", "/c", "/ramp/up"]
    paths += ["/news/1", "/news/2", "/local-news/1", "/local-news/2", "/view.php?idxno=1", "/view.php?idxno=2"]
    paths += ["/spip.php?article1", "/spip.php?article2", "/#/news/storm", "/#!/news/flood"]
    paths += ["/read?no=1", "/read?no=2", "/noticia.php?codigo=101", "/noticia.php?codigo=102", "/arts", "/arts/print"]
    paths += ["/index.php?tx_ttnews[tt_news]=1", "/index.php?tx_ttnews[tt_news]=2"]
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
    for path in ("/news/search-for-lost-hiker", "/tennis/preview/who-wins-paris", "/register/a-long-life"):
        assert url_identity(f"https://daily.example{path}", ANY)
    assert not url_identity("https://daily.example/search/who-wins-paris", ANY)


@pytest.mark.parametrize(
    ("path", "link", "same"),
    [
        ("/2024/03/essay/4/", "/2024/03/essay/", "/2024/03/Essay"),
        ("/index.php?view=article&id=7&Itemid=3", "/index.php?id=7&view=article", "/index.php?ID=7&Itemid=4"),
        ("/articleView.html?idxno=7&utm_id=1", "/articleView.html?idxno=7", "/articleView.html?page=2&idxno=7"),
        ("/news/a-long-read/print/", "/news/a-long-read/", "/news/a-long-read/seite-2"),
        ("/news/a-long-read/amp/2/", "/news/a-long-read/", "/news/a-long-read/comments"),
        ("/news/storm-101.html/2", "/news/storm-101.html", "/news/storm-101-amp.html"),
        ("/news/amp/storm", "/news/amp/storm", "/news/storm/AMP"),
        ("/print/news/storm", "/print/news/storm", "/news/storm"),
        ("/storm/amp_articleshow/7.cms", "/storm/amp_articleshow/7.cms", "/storm/articleshow/7.cms"),
        ("/board.php?bo_table=news&wr_id=7&page=2", "/board.php?bo_table=news&wr_id=7", "/board.php?wr_id=7"),
        ("/d/?tx_news_pi1[news]=7&cHash=f&x=1", "/d/?cHash=f&tx_news_pi1[news]=7", "/d?tx_news_pi1%5Bnews%5D=7"),
        ("/storm-hits.php?key=12345", "/storm-hits.php", "/storm-hits.php?_=99999"),
        ("/#!/news/storm?utm_source=x", "/#!/news/storm", "/index.html#/news/storm/"),
    ],
)
def test_a_link_keeps_what_opens_its_story(path, link, same):
    site = "https://daily.example"
    assert clean_url(site + path, ANY) == site + link
    assert url_identity(site + path, ANY) == url_identity(site + same, ANY) == url_identity(site + link, ANY)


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
    assert url_identity("https://sport.daily.example/derby", site) is None
    assert url_identity("https://sport.daily.example/derby", Identity(hosts=("daily.example",)))
    assert url_identity("https://staging.daily.example/derby", Identity(hosts=("daily.example",))) is None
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
