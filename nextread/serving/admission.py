"""Shares the worker's one thread between requests and the stream, and sheds the requests for which there is no time.

Requests are answered in short slices. Between two slices the event loop runs, which costs next to nothing when the
stream is idle. So requests get all the time that the stream leaves, and no more.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from nextread.engine.rules.search import Unfinished
from nextread.serving.replies import Refusal

T = TypeVar("T")

SLICE_S = 0.002
# A round of the stream takes many turns of the loop, most of them short. A pause ends at the first of these limits.
PAUSE_TURNS = 16
PAUSE_S = 0.02
MAX_WAIT_S = 0.5


class _Waiting(NamedTuple):
    since: float
    work: Callable[[], Any]
    answer: asyncio.Future[Any]


class Admission:
    """Runs each request's work at once, or in its turn, or refuses it."""

    def __init__(self) -> None:
        self._spent_s = 0.0  # of this slice; once it is used up, a pause is under way
        self._urgent: deque[_Waiting] = deque()
        self._ordinary: deque[_Waiting] = deque()
        self._repeating = asyncio.Lock()

    async def run(self, work: Callable[[], T], *, urgent: bool = False) -> T:
        """An urgent request passes the others that wait. Work that is `Unfinished` gets further turns."""
        try:
            return await self._run_once(work, urgent)
        except Unfinished:
            pass
        async with self._repeating:  # one at a time, or these would crowd out the requests that are quick
            while True:
                with suppress(Unfinished):
                    return await self._run_once(work, urgent)

    async def _run_once(self, work: Callable[[], T], urgent: bool) -> T:
        if self._spent_s < SLICE_S:
            return self._timed(work)
        answer = asyncio.get_running_loop().create_future()
        (self._urgent if urgent else self._ordinary).append(_Waiting(perf_counter(), work, answer))
        result: T = await answer
        return result

    def _timed(self, work: Callable[[], T]) -> T:
        started = perf_counter()
        try:
            return work()
        finally:
            ended = perf_counter()
            self._spent_s += ended - started
            if self._spent_s >= SLICE_S:
                asyncio.get_running_loop().call_soon(self._pause, PAUSE_TURNS, ended + PAUSE_S)

    def _pause(self, turns: int, until: float) -> None:
        if turns and perf_counter() < until:
            asyncio.get_running_loop().call_soon(self._pause, turns - 1, until)
            return
        self._spent_s = 0.0
        for queue in self._urgent, self._ordinary:
            self._serve(queue)
            _refuse_overdue(queue)  # only now, so that a stall refuses nothing for which there is room

    def _serve(self, queue: deque[_Waiting]) -> None:
        while queue and self._spent_s < SLICE_S:
            _, work, answer = queue.popleft()
            if not answer.cancelled():
                try:
                    answer.set_result(self._timed(work))
                except Exception as error:
                    answer.set_exception(error)


def _refuse_overdue(queue: deque[_Waiting]) -> None:
    overdue = perf_counter() - MAX_WAIT_S
    while queue and queue[0].since < overdue:
        answer = queue.popleft().answer
        if not answer.cancelled():
            answer.set_exception(Refusal(503, "This worker is busy. Try again, or add workers."))
