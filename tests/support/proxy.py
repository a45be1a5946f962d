"""A TCP proxy on loopback, to cut or slow one link between the processes of a test."""

import asyncio
import socket
import threading
import time
from contextlib import closing, suppress


class Proxy:
    """Passes connections from `address` on to a port of 127.0.0.1, until `close`.

    Set `delay_s` to hold each answer back that long. Answers do not queue behind each other's delays.
    """

    def __init__(self, target_port):
        self.delay_s = 0.0
        self._target_port = target_port
        self._passing = asyncio.Event()
        self._passing.set()
        self._closed = asyncio.Event()
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{listener.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, args=[listener], daemon=True)
        self._thread.start()

    def pause(self):
        """Pass nothing either way, as a broken network would. Connections stay open, and new ones are accepted."""
        self._loop.call_soon_threadsafe(self._passing.clear)

    def resume(self):
        self._loop.call_soon_threadsafe(self._passing.set)

    def close(self):
        self._loop.call_soon_threadsafe(self._closed.set)
        self._thread.join()

    def _run(self, listener):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener):
        with closing(await asyncio.start_server(self._connect, sock=listener)):
            await self._closed.wait()

    async def _connect(self, from_client, to_client):
        with closing(to_client), suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target_port)
            with closing(to_server):
                await asyncio.gather(
                    self._pass_on(from_client, to_server, delay_s=lambda: 0),
                    self._pass_on(from_server, to_client, delay_s=lambda: self.delay_s),
                )

    async def _pass_on(self, reader, writer, delay_s):
        chunks = asyncio.Queue()

        async def receive():
            with suppress(OSError):
                while data := await reader.read(1 << 16):
                    chunks.put_nowait((time.monotonic() + delay_s(), data))
            chunks.put_nowait(None)

        async def send():
            with closing(writer):
                while chunk := await chunks.get():
                    due, data = chunk
                    await asyncio.sleep(due - time.monotonic())
                    await self._passing.wait()
                    writer.write(data)
                    await writer.drain()

        await asyncio.gather(receive(), send())
