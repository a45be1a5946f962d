"""Jobs that run beside a block of code."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager


@asynccontextmanager
async def running(*jobs: Coroutine[None, None, None]) -> AsyncIterator[None]:
    """Run `jobs` until the block ends. The first error, theirs or the block's, ends all and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = list(map(group.create_task, jobs))
            yield
            for task in tasks:
                task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
