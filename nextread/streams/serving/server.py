"""The HTTP server of a worker."""

from collections.abc import Callable
from typing import Any

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, generate_latest

from nextread.errors import UserError
from nextread.streams.config.settings import Settings
from nextread.streams.engine.activity import Activity


class Server:
    """A listening server. `url` is where a browser on this machine finds it."""

    def __init__(self, runner: web.BaseRunner) -> None:
        self._runner = runner
        self.port: int = runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"

    async def close(self) -> None:
        await self._runner.cleanup()


async def serve(settings: Settings, engine: Callable[[], Any], activity: Activity) -> Server:
    """Listen on the running event loop. `engine` is called only while `activity.ready`."""

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.path == "/metrics":
            return web.Response(body=generate_latest(REGISTRY), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
        if request.path == "/readyz" and not activity.ready:
            return web.Response(status=503, text="restoring\n")
        return web.Response(text="ok\n") if request.path in ("/healthz", "/readyz") else web.Response(status=404)

    runner = web.ServerRunner(web.Server(answer, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, settings.http.host, settings.http.port).start()
    except OSError as error:
        await runner.cleanup()
        raise UserError(
            f"Cannot listen on {settings.http.host}:{settings.http.port}: {error.strerror}. Choose another --port."
        ) from None
    return Server(runner)
