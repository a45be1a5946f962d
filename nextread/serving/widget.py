"""`/widget.js`: the script that a page includes."""

import gzip
import re
from importlib.resources import files

import msgspec
from aiohttp import web

from nextread.config.settings import Settings
from nextread.serving.replies import reply

_MAX_AGE_S = 600  # so long may a browser go by an outdated `require_consent`


class Widget:
    """The script without its comments and indents, and with the sites that require consent filled in."""

    def __init__(self, settings: Settings) -> None:
        source = files(__package__).joinpath("widget.js").read_text("utf-8")
        sites = {**settings.sites, "": settings.site}  # "" stands for a site that the config does not name
        strict = [name.lower() for name, site in sites.items() if site.require_consent]
        exempt = [name.lower() for name, site in sites.items() if strict and not site.require_consent]
        consent = msgspec.json.encode({"required": bool(strict), "exempt": list(filter(None, exempt))}).decode()
        self._plain = re.sub(r"(?m)^\s*(//.*\n\s*)*", "", source).replace("CONSENT_BY_SITE", consent).encode()
        self._packed = gzip.compress(self._plain, mtime=0)

    def get(self, request: web.BaseRequest, trusted: bool) -> web.Response:
        packed = "gzip" in request.headers.get("Accept-Encoding", "")
        response = reply(self._packed if packed else self._plain, "text/javascript; charset=utf-8")
        response.headers.update({"Cache-Control": f"public, max-age={_MAX_AGE_S}", "Vary": "Accept-Encoding"})
        response.headers["Access-Control-Allow-Origin"] = "*"
        if packed:
            response.headers["Content-Encoding"] = "gzip"
        return response
