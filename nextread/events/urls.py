"""Which article a URL stands for, and the form in which it may be listed."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

from nextread.config.identity import ID_PARAMETERS, Identity

MAX_URL_LENGTH = 4096
_MOST_REMEMBERED = 300  # characters
LIST_PARAMETER = "nr_list"
RULES_VERSION = 3  # raise it when a URL's id changes, so that stored takedowns are normalised anew

# Stricter than urlsplit, since the result goes into pages: http(s) only, and a host that browsers read as we do.
_URL = re.compile(
    r"(https?)://(?:[^/?#\\@]*@)?([\w.-]+|\[[0-9a-f:]+\])(?::(\d{0,5}))?(/[^?#]*)?(?:\?([^#]*))?(?:(#!?/[^?#]*)|#|$)",
    re.I,
)
_AMP_CACHE = re.compile(r"https?://(?:[\w-]+\.cdn\.ampproject\.org/[cv]|(?:www\.)?google(?:\.com?)?\.[a-z]+/amp)/(s/)?")
_AMP_PATH = re.compile(r"^/amp(?=/)|/amp(?=/?$)|/amp\.html$|[._]amp(?=(?:\.html?)?/?$)", re.I)
# These may be a true part of an address, so they leave only the id, and the link keeps them.
_OTHER_VERSION = re.compile(r"/(?:amp|amphtml|print)(?=/.)|(?<=/)amp_|-amp(?=\.html?$)")
_HOST_PREFIX = re.compile(r"^(?:(?:www\d?|m|mobile|amp)\.)+(?=.+\.)")
_TEST_HOST = re.compile(r"(?:^|[.-])(?:staging|stage|stg|dev|test|preview|preprod|qa|uat)\d*[.-]")
_INDEX = re.compile(r"/(?:index|default)\.(?:html?|php|aspx?)$")
_FRONT = re.compile(r"(?:/home(?:\.html?|\.php|\.aspx?)?)?")
_PRIVATE = re.compile(
    r"/_?(log-?(?:in|out)|sign[-_]?(?:in|up|out)|register|o?auth|(?:my-?)?accounts?|(?:reset-|forgot-)?password"
    r"|password-reset|(?:un)?subscribe|subscriptions?|checkout|search|preview|wp-admin|wp-login)(?:\.\w+)?(?:/|$)"
)
_HEADLINE = re.compile(r"/[^\W\d_]+(?:-\w+){2,}(?:\.html?)?$")
_LATER_PAGE = re.compile(
    r"(?:/(?:comment-page-|page[/-])\d{1,3}|(?<=\w)/(?:seite|pagina|sayfa|strona|strana|sida|sivu)[/-]\d\d?)(?=/?$)",
    re.I,
)
# These name a part or a version of a story only after its own address: a headline, or a slug with a date or an id.
_PART_OF_STORY = re.compile(
    r"(/\w+(?:-\w+){2,}(?:\.html?)?|/\d{4}/(?:\d\d?/){1,2}[^/]*[^\W\d][^/]*|-\d{3,}(?:\.html?)?)"
    r"(?:/(?:amp/|p)?[1-9]\d?|[/.]print(?:\.html?)?|/(?:comments|embed|feed|all|komplettansicht))(?=/?$)"
)
_SCRIPT = re.compile(
    r"(?:\.(?:php|aspx?|jsp|cfm|cgi|do)|view\.html?|/(?:view|read|show|details?|article|story|haber|noticia)/?)$", re.I
)
_NAMED_SCRIPT = re.compile(r"/(?!index\.|default\.)[^\W\d]+(?:\.\w+|/)?$", re.I)  # not a story's own file
_PREVIEW_PARAMETERS = frozenset({"preview", "preview_id", "preview_nonce", "preview_token", "previewtoken", "_ppp"})
_ROUTING_PARAMETERS = frozenset(
    {"option", "view", "task", "module", "mod", "action", "act", "do", "name", "file", "page", "bo_table"}
)
_NO_ID = r"(?!_|utm_|mc_|s_|gad_|[cu]id=|user|sess|page|camp|cmp|ad_?id|ref|ts?=|time|year|start|offset)"
_LIKELY_ID = re.compile(rf"{_NO_ID}\w*(?:id|no|nr|num|idx|seq)=\d+", re.I)
_POSSIBLE_ID = re.compile(rf"{_NO_ID}\w+=\d{{3,}}", re.I)
_TYPO3_ID = re.compile(r"tx_\w+\[(?:tt_)?news\]=\d+")
_VALUELESS_ID = re.compile(r"([a-z_]+)\d+")
_UNSAFE = re.compile(r"""[\x00-\x20\x7f"<>\\`]""")


class Page(NamedTuple):
    """What a URL says of the page that it names."""

    host: str  # without `www.`, `m.`, `amp.` or a port
    url: str  # as it may be listed: with no parameter but those that open the page
    article: str  # empty if the page is no article
    reason: str  # why it is none: `front_page` or `not_article`
    private: bool  # a login, account, subscribe, search or preview page
    list: str  # the id of the list that led here


NO_PAGE = Page("", "", "", "not_article", False, "")


class _Query(NamedTuple):
    ids: str = ""  # the part that tells pages apart
    link: str = ""  # the part that opens the page
    list: str = ""
    preview: bool = False


_NO_QUERY = _Query()


def is_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


def plain_host(host: str) -> str:
    """The host of `host`, which may be a URL, in the form that all its spellings share."""
    match = _URL.match(_out_of_amp_cache(host) if is_url(host) else f"http://{host}")
    return _plain(match[2]) if match else ""


@lru_cache(maxsize=4096)
def takes_in(listed: str, host: str) -> bool:
    """Whether an entry of `hosts` covers a plain host. A bare domain covers its subdomains, except those for tests."""
    own = plain_host(listed)
    if host == own:
        return True
    is_bare = not _HOST_PREFIX.match(listed.lower().rpartition("//")[2])
    return is_bare and host.endswith(f".{own}") and not _TEST_HOST.search(host.removesuffix(own))


def read_page(url: str, site: Identity) -> Page:
    """All that a URL says. One that is not http(s) gives `NO_PAGE`."""
    is_bare = len(url) <= _MOST_REMEMBERED and "?" not in url  # a query makes most addresses unique
    return (_read_bare_page if is_bare else _read_page)(url, site.hosts, site.id_parameters, site.article_pattern)


def _read_page(url: str, hosts: tuple[str, ...], id_parameters: tuple[str, ...], pattern: str | None) -> Page:
    if url.startswith("/") and hosts:
        url = f"https:{url}" if url.startswith("//") else f"https://{hosts[0]}{url}"
    match = _URL.match(_out_of_amp_cache(url.strip()))
    if not match:
        return NO_PAGE
    scheme, host, port, path, given, route = match.groups("")
    query = _read_query(given, id_parameters, path) if given else _NO_QUERY
    if len(host) + len(path) + len(query.link) + len(route) > MAX_URL_LENGTH:
        return NO_PAGE
    page = _page(scheme, host, port, path, query.ids, query.link, route, hosts, pattern)
    if query.preview:
        return page._replace(article="", reason="not_article", private=True)
    list_id = query.list or (route and list_in(url))
    return page._replace(list=list_id) if list_id else page


_read_bare_page = lru_cache(maxsize=10_000)(_read_page)  # each list on request names dozens


def url_identity(url: str, site: Identity) -> str | None:
    """The id of the article that a URL stands for; None if it is none of this site's articles."""
    return read_page(url, site).article or None


def clean_url(url: str, site: Identity) -> str | None:
    """The URL with no credentials, anchor, AMP form, page number or needless parameter; None if it is not http(s)."""
    return read_page(url, site).url or None


def article_id(text: str, site: Identity) -> str:
    """The id of an article that a user names by id or by URL."""
    return url_identity(text, site) or text.strip()


def list_in(url: str) -> str:
    """The id of the list that a landing URL, or its query alone, names."""
    if LIST_PARAMETER not in url:
        return ""
    address, _, fragment = url.partition("#")
    return _read_query((address if LIST_PARAMETER in address else fragment).rpartition("?")[2], ()).list


def _plain(host: str) -> str:
    host = host.lower().rstrip(".")
    if "xn--" in host:
        with suppress(UnicodeError):
            host = host.encode().decode("idna")
    return _HOST_PREFIX.sub("", host)


def _out_of_amp_cache(url: str) -> str:
    cache = _AMP_CACHE.match(url) if "amp" in url else None
    return f"{'https' if cache[1] else 'http'}://{url[cache.end() :]}" if cache else url


def _read_query(query: str, id_parameters: tuple[str, ...], path: str = "") -> _Query:
    """A script, such as view.php, serves many pages, so more of its query is kept."""
    script = _SCRIPT.search(path)
    ids = {}  # as the id spells it -> as the link does
    routing = set()
    list_id = ""
    preview = False
    wanted = _lower(id_parameters)
    pairs = query.replace("&amp;", "&").split("&")
    for pair in pairs:
        name, _, value = pair.partition("=")
        folded = name.lower()
        if folded in wanted and value:
            ids[f"{folded}={value}"] = pair
        elif folded == LIST_PARAMETER:
            list_id = unquote(value)
        elif folded in _PREVIEW_PARAMETERS:
            preview |= value.lower() not in ("0", "false")
        elif not value and (joined := _VALUELESS_ID.fullmatch(folded)) and joined[1] in wanted:
            ids[folded] = name
        elif script and folded in _ROUTING_PARAMETERS and value.isidentifier():
            routing.add(pair)
    if id_parameters == ID_PARAMETERS:
        if script and not ids:
            found = list(filter(_LIKELY_ID.fullmatch, pairs))
            if not found and _NAMED_SCRIPT.search(path):
                found = list(filter(_POSSIBLE_ID.fullmatch, pairs))
            ids = {pair.lower(): pair for pair in found}
        if "tx_" in query and (news := {unquote(pair): pair for pair in pairs if _TYPO3_ID.fullmatch(unquote(pair))}):
            ids = news
            routing.update(pair for pair in pairs if pair.startswith(("tx_", "cHash=", "id=")))  # cHash signs them
        # Beside another id, Joomla's Itemid is the menu that led to the page.
        ids = {key: pair for key, pair in ids.items() if not key.startswith("itemid=")} or ids
    if not ids:
        return _Query("", "", list_id, preview)
    return _Query("?" + "&".join(sorted(ids)), "?" + "&".join(sorted({*ids.values(), *routing})), list_id, preview)


@lru_cache(maxsize=1024)
def _lower(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(str.lower, names))


def _decoded(path: str) -> str:
    return re.sub("//+", "/", normalize("NFC", unquote(path, errors="backslashreplace"))).rstrip("/")


def _is_private(path: str) -> bool:
    """Words such as `preview` also name sections: /football/preview/city-v-united is a story."""
    found = _PRIVATE.search(path)
    if not found or not _HEADLINE.search(path, found.end() - 1):
        return bool(found)
    return found.start() <= len("/en") and found[1] not in ("preview", "register")


def _search(pattern: str, path: str, query: str) -> re.Match[str] | None:
    forms = (path + query, f"{path}/{query}", (path + query).lower())
    return next(filter(None, (re.search(pattern, form) for form in forms)), None)


@lru_cache(maxsize=20_000)
def _page(
    scheme: str,
    host: str,
    port: str,
    path: str,
    ids: str,
    query: str,
    route: str,
    hosts: tuple[str, ...],
    pattern: str | None,
) -> Page:
    host = host.lower()
    bare = _plain(host)
    whole = _AMP_PATH.sub("", path.partition(";jsessionid=")[0])
    path = _PART_OF_STORY.sub(r"\1", _LATER_PAGE.sub("", whole))
    if pattern and path != whole and not _search(pattern, _decoded(path), query):
        path = whole  # the pattern takes that number for the id
    named = _decoded(path)
    if route:
        # A single-page app keeps its path after the `#`. Elsewhere a fragment is a place within the page.
        folder = _INDEX.sub("", named)
        if not _search(pattern, named, query) if pattern else not (folder or ids):
            named = folder + _decoded(route.lstrip("#!"))
        else:
            route = ""
    port = "" if port in ("", "80", "443") else f":{port}"
    listed = f"{scheme.lower()}://{bare if host.startswith('amp.') else host}{port}{path or '/'}{query}{route}"
    listed = _UNSAFE.sub(lambda unsafe: f"%{ord(unsafe[0]):02X}", listed)
    folded = named.lower()
    private = _is_private(folded)
    if private or (hosts and not any(takes_in(own, bare) for own in hosts)):
        return Page(bare, listed, "", "not_article", private, "")
    folder = _OTHER_VERSION.sub("", _INDEX.sub("", folded))
    if not ids and _FRONT.fullmatch(folder):
        return Page(bare, listed, "", "front_page", False, "")
    article = f"{bare}{folder or '/'}{ids}"
    if pattern:
        found = _search(pattern, named, query) or (query != ids and _search(pattern, named, ids))
        if not found:
            return Page(bare, listed, "", "not_article", False, "")
        article = next(filter(None, found.groups()), article)
    return Page(bare, listed, article, "", False, "")
