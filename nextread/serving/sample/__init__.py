"""The demo's news site. Its pages hold the widget as a publisher's would, and its stories are the catalogue's."""

from collections.abc import Callable
from random import Random

from aiohttp import web
from jinja2 import Environment, PackageLoader

from nextread.config.sites import Placement
from nextread.engine.engine import Engine
from nextread.serving.replies import HTML, Refusal, reply

FRONT = "/sample/"
STORY = "/sample/story"
PICTURE = "/sample/picture.svg"
PLACEMENTS = {"for-you": Placement(top=6), "read-next": Placement(top=4), "most-read": Placement("most-read", 5)}


class SampleSite:
    """`routes` go beside the server's own. `engine` refuses the request while there is none."""

    def __init__(self, site: str, engine: Callable[[], Engine]) -> None:
        self._site = site
        self._engine = engine
        self._templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
        self.routes = {FRONT: self._front, STORY: self._story, PICTURE: _picture}

    def _front(self, request: web.BaseRequest, trusted: bool) -> web.Response:
        return self._page("front.html", title="Front page")

    def _story(self, request: web.BaseRequest, trusted: bool) -> web.Response:
        article = request.query.get("id", "")
        entry = self._engine().catalogue.entry(self._site, article)
        if not entry.title:
            raise Refusal(404, f"There is no such story. The front page is at {FRONT}.")
        return self._page("story.html", title=entry.title, article=article, entry=entry)

    def _page(self, template: str, **fields: object) -> web.Response:
        return reply(self._templates.get_template(template).render(site=self._site, **fields).encode(), HTML)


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
