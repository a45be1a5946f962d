"""Which article a URL stands for, and the form in which it may be listed."""

import re
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

from nextread.config.identity import Identity

MAX_URL_LENGTH = 4096
LIST_PARAMETER = "nr_list"

# Stricter than urlsplit, since the result goes into pages: http(s) only, and a host that browsers read as we do.
_URL = re.compile(
    r"(https?)://(?:[^/?#\\@]*@)?([\w.-]+|\[[0-9a-f:]+\])(?::(\d{0,5}))?(/[^?#]*)?(?:\?([^#]*))?(?:#|$)", re.I
)
_AMP_CACHE = re.compile(r"https?://(?:[\w-]+\.cdn\.ampproject\.org/[cv]|(?:www\.)?google(?:\.com?)?\.[a-z]+/amp)/(s/)?")
_AMP_PATH = re.compile(r"^/amp(?=/)|/amp(?=/?$)|/amp\.html$|[._]amp(?=(?:\.html?)?/?$)")
_HOST_PREFIX = re.compile(r"^(?:(?:www|m|amp)\.)+(?=.+\.)")
_INDEX = re.compile(r"/(?:index|default)\.(?:html?|php|aspx?)$")
_FRONT = re.compile(r"(?:/home)?")
_NEVER_PATH = re.compile(
    r"/_?(?:log-?(?:in|out)|sign[-_]?(?:in|up|out)|register|o?auth|(?:my-?)?accounts?|(?:reset-|forgot-)?password"
    r"|password-reset|(?:un)?subscribe|subscriptions?|checkout|search|preview|wp-admin|wp-login)(?:\.\w+)?(?:/|$)",
    re.I,
)
_PREVIEW_PARAMETERS = frozenset({"preview", "preview_id", "preview_nonce", "preview_token", "previewtoken", "_ppp"})
_UNSAFE = re.compile(r"""[\x00-\x20\x7f"<>\\`]""")


class Page(NamedTuple):
    """What a URL says of the page that it names."""

    host: str  # without `www.`, `m.`, `amp.` or a port
    url: str  # as it may be listed: with no parameter but the id
    article: str  # empty if the page is no article
    reason: str  # why it is none: `front_page` or `not_article`
    private: bool  # a login, account, subscribe, search or preview page
    list: str  # the id of the list that led here


NO_PAGE = Page("", "", "", "not_article", False, "")


def is_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


def plain_host(host: str) -> str:
    """The host of `host`, which may be a URL, in the form that all its spellings share."""
    match = _URL.match(_out_of_amp_cache(host) if is_url(host) else f"http://{host}")
    return _plain(match[2]) if match else ""


def read_page(url: str, site: Identity) -> Page:
    """All that a URL says. One that is not http(s) gives `NO_PAGE`."""
    if url.startswith("/") and site.hosts:
        url = f"https:{url}" if url.startswith("//") else f"https://{site.hosts[0]}{url}"
    match = _URL.match(_out_of_amp_cache(url.strip()))
    if not match:
        return NO_PAGE
    scheme, host, port, path, query = match.groups("")
    id_query, list_id, preview = _read_query(query, site.id_parameters) if query else ("", "", False)
    if len(host) + len(path) + len(id_query) > MAX_URL_LENGTH:
        return NO_PAGE
    page = _page(scheme, host, port, path, id_query, site.hosts, site.article_pattern)
    if preview:
        return page._replace(article="", reason="not_article", private=True)
    return page._replace(list=list_id) if list_id else page


def url_identity(url: str, site: Identity) -> str | None:
    """The id of the article that a URL stands for; None if it is none of this site's articles."""
    return read_page(url, site).article or None


def clean_url(url: str, site: Identity) -> str | None:
    """The URL with no credentials, fragment, AMP form or parameter but the id; None if it is not http(s)."""
    return read_page(url, site).url or None


def article_id(text: str, site: Identity) -> str:
    """The id of an article that a user names by id or by URL."""
    return url_identity(text, site) or text.strip()


def list_in(url: str) -> str:
    """The id of the list that a landing URL, or its query alone, names."""
    return _read_query(url.partition("#")[0].rpartition("?")[2], ())[1] if LIST_PARAMETER in url else ""


def _plain(host: str) -> str:
    return _HOST_PREFIX.sub("", host.lower().rstrip("."))


def _out_of_amp_cache(url: str) -> str:
    cache = _AMP_CACHE.match(url) if "amp" in url else None
    return f"{'https' if cache[1] else 'http'}://{url[cache.end() :]}" if cache else url


def _read_query(query: str, id_parameters: tuple[str, ...]) -> tuple[str, str, bool]:
    """The part of a query that identifies the page, the list that it names, and whether it asks for a preview."""
    ids = set()
    list_id = ""
    preview = False
    wanted = _lower(id_parameters)
    for pair in query.split("&"):
        name, _, value = pair.partition("=")
        folded = name.lower()
        if folded in wanted and value:
            ids.add(pair)
        elif folded == LIST_PARAMETER:
            list_id = unquote(value)
        elif folded in _PREVIEW_PARAMETERS:
            preview |= value.lower() not in ("0", "false")
    return "?" + "&".join(sorted(ids)) if ids else "", list_id, preview


@lru_cache(maxsize=1024)
def _lower(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(str.lower, names))


@lru_cache(maxsize=20_000)
def _page(
    scheme: str, host: str, port: str, path: str, query: str, hosts: tuple[str, ...], pattern: str | None
) -> Page:
    host, bare = host.lower(), _plain(host)
    path = _AMP_PATH.sub("", path.partition(";jsessionid=")[0])
    port = "" if port in ("", "80", "443") else f":{port}"
    listed = f"{scheme.lower()}://{bare if host.startswith('amp.') else host}{port}{path or '/'}{query}"
    listed = _UNSAFE.sub(lambda unsafe: f"%{ord(unsafe[0]):02X}", listed)
    path = normalize("NFC", unquote(path, errors="backslashreplace")).rstrip("/")
    private = bool(_NEVER_PATH.search(path))
    if private or (hosts and not any(f".{bare}".endswith(f".{plain_host(own)}") for own in hosts)):
        return Page(bare, listed, "", "not_article", private, "")
    folder = _INDEX.sub("", path)
    if not query and _FRONT.fullmatch(folder):
        return Page(bare, listed, "", "front_page", False, "")
    article = f"{bare}{folder or '/'}{query}"
    if pattern:
        found = re.search(pattern, path + query) or re.search(pattern, f"{path}/{query}")
        if not found:
            return Page(bare, listed, "", "not_article", False, "")
        article = next(filter(None, found.groups()), article)
    return Page(bare, listed, article, "", False, "")
