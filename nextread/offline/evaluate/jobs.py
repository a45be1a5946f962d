"""Runs the contenders side by side, one process each, and shows how far they are."""

import multiprocessing
import os
import signal
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.sharedctypes import Synchronized

from rich.console import Console
from rich.progress import Progress

from nextread.errors import UserError
from nextread.offline.evaluate.search import Contender, Outcome
from nextread.offline.evaluate.streaming import run_streaming
from nextread.offline.evaluate.study import Study

# A worker is a fork, so it shares the log with the others instead of receiving a copy.
_study: Study
_steps: "Synchronized[int]"


def run_all(study: Study, contenders: list[Contender], jobs: int) -> dict[str, Outcome]:
    context = multiprocessing.get_context("fork")
    console = Console(stderr=True, markup=False, highlight=False)
    steps = context.Value("q", 0)
    sizes = {contender.typed: len(contender.axes(study.periods.length_ms)) + 1 for contender in contenders}
    pool = ProcessPoolExecutor(
        min(jobs, len(contenders)), context, initializer=_adopt, initargs=(study, steps, os.getpid())
    )
    # The longest go first, so that the cores finish together.
    queue = sorted(contenders, key=lambda each: (not each.offline, each.name != "session-knn", -sizes[each.typed]))
    futures: dict[str, Future[Outcome]] = {}
    try:
        futures |= {contender.typed: pool.submit(_run, contender) for contender in queue}
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            bar = progress.add_task("Sweeping", total=sum(sizes.values()))
            running = dict(futures)
            while running:
                wait(running.values(), 0.2, FIRST_COMPLETED)
                progress.update(bar, completed=steps.value)
                for typed in [typed for typed, future in running.items() if future.done()]:
                    running.pop(typed).result()
                    console.print(f"{len(futures) - len(running)} of {len(futures)} done: {typed}")
    except (BrokenProcessPool, EOFError):
        raise UserError(
            "A process was killed, probably for lack of memory. Lower --jobs, or take a --sample."
        ) from None
    finally:
        if not all(future.done() for future in futures.values()):
            for worker in multiprocessing.active_children():
                worker.terminate()
        pool.shutdown(cancel_futures=True)
    return {contender.typed: futures[contender.typed].result() for contender in contenders}


def _adopt(study: Study, steps: "Synchronized[int]", parent: int) -> None:
    global _study, _steps
    _study = study
    _steps = steps
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker at once, with no traceback
    # Nothing else would end a worker whose parent was killed.
    signal.signal(signal.SIGALRM, lambda *_: os.getppid() == parent or os._exit(1))
    signal.setitimer(signal.ITIMER_REAL, 1, 1)


def _advance() -> None:
    with _steps.get_lock():
        _steps.value += 1


def _run(contender: Contender) -> Outcome:
    if not contender.offline:
        return run_streaming(_study, contender, _advance)
    from nextread.offline.evaluate.comparators import run_comparator

    return run_comparator(_study, contender, _advance)
