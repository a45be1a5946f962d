"""A view's context in few values, and whether its user agent is a bot's."""

import re
from collections.abc import Callable
from typing import TypeVar

from nextread.events.columns import WRONG
from nextread.events.urls import is_url, plain_host

T = TypeVar("T")

_MAX_REMEMBERED = 50_000
_MAX_KEY_LENGTH = 512
_UNKNOWN = frozenset({"null", "undefined", "unknown", "(not set)", "<other>", WRONG})
_SYNONYMS = {
    "device": {"phone": "mobile", "smartphone": "mobile"},
    "os": {"macintosh": "macos", "mac os": "macos", "mac os x": "macos", "chrome os": "chromeos", "ipados": "ios"},
}
_SYSTEMS = {"iP": "ios", "Android": "android", "Windows": "windows", "Macintosh": "macos", "CrOS": "chromeos"}
# An app's web view on Android or iOS, or the HTTP library of an app's own tracker.
_IN_APP = re.compile(r"; wv\)|like Gecko\) Mobile/|^(?:okhttp|Dalvik)/|Sogou\w*Browser")
_OWNS_UP = re.compile(r"(?<!cu)bot\b|crawl|spider|compatible|headless|preview|https?:|\w@\w", re.I)
_PHONE_MODEL = re.compile(r"(?<=; )[^;()]* Build/[^;)]*")


class TextCache(dict[str, T]):
    """A function of text that remembers its recent answers, in bounded memory. A hit runs no Python."""

    def __init__(self, function: Callable[[str], T], shared_by: int = 1) -> None:
        self._function = function
        self._capacity = _MAX_REMEMBERED // shared_by

    def __missing__(self, text: str) -> T:
        answer = self._function(text)
        if len(self) >= self._capacity:
            self.clear()
        if len(text) <= _MAX_KEY_LENGTH:
            self[text] = answer
        return answer


def context_value(field: str, text: str) -> str:
    """The value that `text` stands for as a `device`, `os`, `region` or `referrer`. A referring URL is its host."""
    text = text.strip().lower()
    if field == "referrer" and (is_url(text) or "." in text):
        return plain_host(text) or text.partition("://")[2].partition("/")[0]
    return "" if text in _UNKNOWN else _SYNONYMS.get(field, {}).get(text, text)


def agent_device(agent: str) -> str:
    if "iPad" in agent or "Tablet" in agent or ("Android" in agent and "Mobi" not in agent):
        return "tablet"
    return "mobile" if "Mobi" in agent or "iPhone" in agent else "desktop" if agent.startswith("Mozilla") else ""


def agent_os(agent: str) -> str:
    return next((name for mark, name in _SYSTEMS.items() if mark in agent), "linux" if "Linux" in agent else "")


def is_bot(agent: str) -> bool:
    from crawleruseragents import is_crawler  # type: ignore[import-untyped]  # slow to load, and seldom needed

    agent = agent[:_MAX_KEY_LENGTH]
    # The list names apps, such as Viber, for the robots that make their link previews. Those own up to it.
    if agent in ("", WRONG) or (_IN_APP.search(agent) and not _OWNS_UP.search(agent)):
        return False
    return bool(is_crawler(_PHONE_MODEL.sub("", agent)))
