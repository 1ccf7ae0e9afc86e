"""Running jobs in threads, with a progress bar, so that Ctrl-C stops them promptly."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

from mnarimpute.errors import require_count

Report = Callable[[str, int, int], None]  # what is being done, its size, and how much is done
Result = TypeVar("Result")


def thread_count(threads: int | None) -> int:
    """The number asked for, or as many as there are cores to use."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    require_count("threads", threads, 1, 1024)
    return threads


def run_jobs(
    jobs: Sequence[Iterable[int]], threads: int, report: Callable[[int], None] = lambda done: None
) -> None:
    """Run jobs that yield how much they have just done, and give up between yields if told to."""
    stop, done = threading.Event(), [0] * len(jobs)

    def work(number: int) -> None:
        steps = iter(jobs[number])
        while not stop.is_set() and (step := next(steps, None)) is not None:
            done[number] += step

    with ThreadPoolExecutor(threads) as pool:
        try:
            running = futures = [pool.submit(work, number) for number in range(len(jobs))]
            while running and not any(f.done() and f.exception() for f in futures):
                running = list(wait(running, 0.1, FIRST_EXCEPTION).not_done)
                report(sum(done))
        finally:
            stop.set()
    for future in futures:  # the earliest job's error, whatever the thread count
        future.result()


@contextmanager
def progress_bar(shown: bool | None) -> Iterator[Report]:
    """A bar with the time left, on standard error. None shows it on a terminal or in a notebook."""
    if shown is None:
        shown = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    if not shown:
        yield lambda doing, total, done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=console.is_terminal or console.is_jupyter) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda doing, total, done: bar.update(
            task, description=doing, completed=done, total=total
        )


def run_on_backend(
    jobs: Iterable[Callable[[], Result]], threads: int | None, report: Callable[[int], None]
) -> list[Result]:
    """Run jobs through joblib: in threads, unless the caller has configured another backend.

    Data belong inside each job, since Dask cannot recover an argument that a lost worker held.
    """
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    (backend, workers), results = get_active_backend(), []
    parallel = Parallel(
        workers or thread_count(threads),
        prefer="threads",
        return_as="generator" if backend.supports_return_generator else "list",
    )
    for result in parallel(delayed(job)() for job in jobs):
        results.append(result)
        report(len(results))
    return results
