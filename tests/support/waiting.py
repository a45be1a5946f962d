"""Waiting for a condition rather than for a time, so that a loaded machine fails no test."""

import asyncio
import time


def wait_until(condition, *, timeout=90, what=None):
    """Return the first true result of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{what or condition.__qualname__} did not come true in {timeout} s")
        time.sleep(0.1)
    return result


async def until(condition, *, timeout=60):
    """The same in an event loop."""
    async with asyncio.timeout(timeout):
        while not (result := condition()):
            await asyncio.sleep(0.02)
    return result
