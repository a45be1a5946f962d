"""The status page and the desk, and their files in `static/`. They hold no data: their scripts ask for it."""

from collections.abc import Callable
from functools import partial
from importlib.resources import files

from aiohttp import web
from jinja2 import Environment, PackageLoader

from nextread.serving.replies import HTML, Route, reply

_TEMPLATES = {"/": "status.html", "/desk": "desk.html"}
_STATIC_TYPES = {"css": "text/css; charset=utf-8", "js": "text/javascript; charset=utf-8", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}


def routes(may_look: Callable[[web.BaseRequest], bool]) -> dict[str, Route]:
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True)

    def page(html: bytes, request: web.BaseRequest, _trusted: bool) -> web.Response:
        """A browser cannot be told to send a token, so the page comes with the 401 and asks for it."""
        response = reply(html, HTML, 200 if may_look(request) else 401)
        response.headers.update(_HEADERS)
        return response

    pages = {path: partial(page, templates.get_template(name).render().encode()) for path, name in _TEMPLATES.items()}
    static = files("nextread.serving").joinpath("static").iterdir()
    return {**pages, **{f"/static/{file.name}": _static(file.name, file.read_bytes()) for file in static}}


def _static(name: str, body: bytes) -> Route:
    return lambda *_: reply(body, _STATIC_TYPES[name.rpartition(".")[2]])
