"""Where items are run: in this process, in one process a core, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from itertools import islice
from pathlib import Path

from tubemllm.cohort.inputs import Item
from tubemllm.cohort.request import Outcome, Request
from tubemllm.errors import InputError

DIED = "the process that worked on it died, again and again; it may have run out of memory"
TRIES = 2
CONNECT_SECONDS = 10

Finished = Generator[tuple[Item, Outcome], None, None]


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def in_this_process(request: Request, items: Sequence[Item]) -> Finished:
    """With every core on one image at a time."""
    return ((item, _process(request, item, threads=0)) for item in items)


def in_processes(request: Request, items: Sequence[Item], count: int) -> Finished:
    """Each worker has a pool of its own, because one death breaks a whole pool."""
    waiting, pools = iter(items), set[ProcessPoolExecutor]()
    running: dict[Future[Outcome], tuple[ProcessPoolExecutor, Item, int]] = {}

    def start(item: Item, pool: ProcessPoolExecutor | None = None, tries: int = 1) -> None:
        pool = pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), prepare_worker)
        pools.add(pool)
        try:
            running[pool.submit(_process, request, item)] = pool, item, tries
            # While we hold this end too, a worker that dies in mid-reply is waited for without end.
            pool._result_queue._writer.close()  # type: ignore[attr-defined]
        except BrokenProcessPool:  # it died between two items
            start(item)

    try:
        for item in islice(waiting, count):
            start(item)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                pool, item, tries = running.pop(future)
                has_died = isinstance(future.exception(), BrokenProcessPool)
                if has_died and tries < TRIES:
                    start(item, None, tries + 1)
                    continue
                outcome = Outcome.failed(DIED, item.frame) if has_died else future.result()
                for following in islice(waiting, 1):
                    start(following, pool)
                yield item, outcome
    finally:
        for pool in pools:
            pool.shutdown(wait=False)


def on_cluster(request: Request, items: Sequence[Item], address: str) -> Finished:
    """The workers read the inputs, so they must see them at the same absolute paths."""
    from distributed import Client, KilledWorker, as_completed

    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    if request.model and Path(request.model).exists():
        request = replace(request, model=str(Path(request.model).absolute()))
    waiting, running, finished = iter(items), dict[object, Item](), as_completed()

    def fill() -> None:
        # Workers come and go, so the queue is sized anew each time.
        room = 2 * max(1, sum(client.nthreads().values())) - len(running)
        for item in islice(waiting, max(0, room)):
            sent = replace(item, path=item.path.absolute(), mask=item.mask and item.mask.absolute())
            future = client.submit(_process, request, sent, pure=False)
            running[future] = item
            finished.add(future)

    with client:
        fill()
        for future in finished:
            item = running.pop(future)
            fill()
            try:
                yield item, future.result()
            except KilledWorker:
                yield item, Outcome.failed(DIED, item.frame)


def _process(request: Request, item: Item, threads: int = 1) -> Outcome:
    from tubemllm.cohort.work import process  # the process that hands out work needs no model

    return process(request, item, threads)


def prepare_worker() -> None:
    """It keeps to one core, leaves Ctrl-C to its parent, and ends when that does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _leave_with_parent() -> None:
    """A worker would otherwise wait for ever, once its parent was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
