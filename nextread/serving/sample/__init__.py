"""The demo's news site. Its pages hold the widget as a publisher's would, and its stories are the catalogue's."""

from collections.abc import Callable
from html import escape
from importlib.resources import files
from random import Random
from string import Template

from aiohttp import web

from nextread.config.sites import Placement
from nextread.engine.engine import Engine
from nextread.serving.replies import Refusal, reply

FRONT = "/sample/"
STORY = "/sample/story"
PICTURE = "/sample/picture.svg"
PLACEMENTS = {"for-you": Placement(top=6), "read-next": Placement(top=4), "most-read": Placement("most-read", 5)}


def _text(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


class SampleSite:
    """`routes` go beside the server's own. `engine` refuses the request while there is none."""

    def __init__(self, site: str, engine: Callable[[], Engine]) -> None:
        self._site = site
        self._engine = engine
        self.routes = {FRONT: self._front, STORY: self._story, PICTURE: _picture}

    def _front(self, request: web.BaseRequest, trusted: bool) -> web.Response:
        return self._page("Front page", _text("front.html"))

    def _story(self, request: web.BaseRequest, trusted: bool) -> web.Response:
        article = request.query.get("id", "")
        entry = self._engine().catalogue.entry(self._site, article)
        if not entry.title:
            raise Refusal(404, f"There is no such story. The front page is at {FRONT}.")
        fields = {"article": article, "title": entry.title, "section": entry.category, "image": entry.image}
        story = Template(_text("story.html")).substitute({name: escape(text or "") for name, text in fields.items()})
        return self._page(entry.title, story)

    def _page(self, title: str, content: str) -> web.Response:
        page = Template(_text("page.html")).substitute(site=escape(self._site), title=escape(title), content=content)
        return reply(page.encode(), "text/html; charset=utf-8")


def _picture(request: web.BaseRequest, trusted: bool) -> web.Response:
    """A landscape of the story's own, in place of a photograph."""
    random = Random(request.query.get("id", "").encode(errors="replace"))
    hue = random.randrange(360)
    shapes = [
        f'<rect width="90" height="60" fill="hsl({hue} 45% 84%)"/>',
        f'<circle cx="{random.randint(12, 78)}" cy="{random.randint(16, 24)}" r="7" fill="hsl({hue + 40} 80% 95%)"/>',
    ]
    for top, lightness in (30, 64), (39, 46), (48, 28):
        ridge = "M0 {}C30 {} 60 {} 90 {}V60H0z".format(*(top + random.randint(-9, 9) for _ in range(4)))
        shapes.append(f'<path d="{ridge}" fill="hsl({hue} 32% {lightness}%)"/>')
    picture = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 90 60">{"".join(shapes)}</svg>'
    return reply(picture.encode(), "image/svg+xml")
