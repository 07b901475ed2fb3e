"""The one seam through which independent tasks reach local cores or a Dask cluster.

Tasks carry their own seeds, so a result never depends on the number of workers.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import Any

from tqdm import tqdm

# None for every local core, a number of threads, or a `distributed.Client`.
type Workers = int | Any | None

_worker = threading.local()


def stop_if_cancelled() -> None:
    """End a task whose caller has gone. Long tasks call this at least once a second."""
    cancelled = getattr(_worker, "cancelled", None)
    if cancelled is not None and cancelled.is_set():
        raise CancelledError


def map_tasks[Task, Result](
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    workers: Workers = None,
    progress: str | None = None,
) -> list[Result]:
    """Apply `function` to each task and return the results in order.

    Local workers are threads, so `function` should spend its time in code that releases the GIL.
    `progress` labels a progress bar; None shows none.
    """
    tasks = list(tasks)
    # A text bar renders alike in a terminal and in Jupyter, with no widgets to install.
    with tqdm(total=len(tasks), desc=progress, disable=progress is None, leave=False) as bar:
        if workers is None or isinstance(workers, int):
            return _on_threads(function, tasks, _thread_count(workers), bar.update)
        if not hasattr(workers, "scheduler_info"):
            raise ValueError(f"workers must be a number or a distributed.Client, not {workers!r}.")
        return _on_cluster(function, tasks, workers, bar.update)


def _thread_count(workers: int | None) -> int:
    if workers is not None and workers < 1:
        raise ValueError(f"workers must be at least 1, not {workers}.")
    if hasattr(_worker, "cancelled"):
        return 1  # Inside a task the cores are taken already.
    if allowed := getattr(_worker, "allowed", None):
        return int(min(allowed, workers or allowed))
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return workers or len(usable) or os.cpu_count() or 1


def _on_threads[Task, Result](
    function: Callable[[Task], Result], tasks: list[Task], threads: int, done: Callable[[], object]
) -> list[Result]:
    if threads == 1 or len(tasks) <= 1:
        # A task that shares out work of its own gets no more threads than its caller allowed.
        results, outer = [], getattr(_worker, "allowed", None)
        _worker.allowed = threads
        try:
            for task in tasks:
                stop_if_cancelled()
                results.append(function(task))
                done()
        finally:
            _worker.allowed = outer
        return results

    cancelled = threading.Event()
    pool = ThreadPoolExecutor(
        threads, "pathflow", initializer=setattr, initargs=(_worker, "cancelled", cancelled)
    )
    try:
        futures = [pool.submit(function, task) for task in tasks]
        for future in as_completed(futures):
            future.result()
            done()
        return [future.result() for future in futures]
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def _on_cluster[Task, Result](
    function: Callable[[Task], Result], tasks: list[Task], client: Any, done: Callable[[], object]
) -> list[Result]:
    import distributed

    # Inputs travel with each task: scattered data would die with the worker that held it.
    futures = [client.submit(function, task, pure=False) for task in tasks]
    try:
        for future in distributed.as_completed(futures):
            future.result()
            done()
        return list(client.gather(futures))
    finally:
        client.cancel(futures)
