"""Parsing in a child process. In a thread it would hold the GIL against the stream, and could not be stopped."""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from nextread.crawl.failure import Unreadable

CPU_LIMIT_S = 20.0
Parsed = TypeVar("Parsed")


class Parser:
    """Parses one document at a time. The child starts at the first, and ends when its input is closed."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._turn = asyncio.Lock()

    async def run(self, parse: Callable[[bytes, str, str], Parsed], body: bytes, url: str, content_type: str) -> Parsed:
        async with self._turn:
            if self._child is None:
                # Not asyncio's subprocess, which on uvloop copies the page tables of the whole worker.
                self._child = subprocess.Popen(
                    [
                        sys.executable,
                        "-P",
                        "-c",
                        f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as p; p.serve()",
                    ],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    start_new_session=True,  # so that Ctrl-C is the worker's alone
                )
            try:
                result: Parsed | Unreadable = await asyncio.to_thread(
                    _exchange, self._child, (CPU_LIMIT_S, parse, body, url, content_type)
                )
            except (EOFError, OSError, pickle.UnpicklingError):
                self.close()
                raise Unreadable(f"could not be parsed in {CPU_LIMIT_S:g} s") from None
            except asyncio.CancelledError:
                self.close()  # or the next document would get this one's result
                raise
        if isinstance(result, Unreadable):
            raise result
        return result

    def close(self) -> None:
        if self._child:
            with suppress(BrokenPipeError), self._child:
                self._child.kill()
            self._child = None


def _exchange(child: "subprocess.Popen[bytes]", job: object) -> Parsed:  # type: ignore[type-var]
    assert child.stdin
    assert child.stdout
    pickle.dump(job, child.stdin)
    child.stdin.flush()
    result: Parsed = pickle.load(child.stdout)
    return result


def serve() -> None:
    """The child's loop."""
    os.nice(10)
    with suppress(EOFError, BrokenPipeError):
        while True:
            limit_s, parse, *document = pickle.load(sys.stdin.buffer)
            signal.setitimer(signal.ITIMER_PROF, limit_s)  # which ends the process
            try:
                result = parse(*document)
            except Unreadable as unreadable:
                result = unreadable
            except Exception as error:  # libraries fail in many ways on what the web holds
                result = Unreadable(f"could not be parsed ({type(error).__name__}: {error})")
            signal.setitimer(signal.ITIMER_PROF, 0)
            pickle.dump(result, sys.stdout.buffer)
            sys.stdout.buffer.flush()
