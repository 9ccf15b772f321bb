"""Worker processes on this computer, for cohorts and the benchmark."""

import os
import pickle
import shutil
import signal
import threading
import warnings
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import count, islice
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from loky import BrokenProcessPool, ProcessPoolExecutor

from tubemllm.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")
ONE_CORE = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
ONE_CORE["OPENCV_FOR_THREADS_NUM"] = "1"


def run_in_processes(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    workers: int,
    tries: int = 1,
    prepare: Callable[[], object] = object,
) -> Generator[tuple[Task, Result | None], None, None]:
    """Yield each task with its result, as they finish. Closing the generator ends the workers.

    A task whose process dies in each of its `tries` gets None, and costs no other task. `prepare`
    runs before each task; a process that dies there is no fault of the task's, and stops the run.
    """
    # loky renews a worker that has grown, as one does on a large image. That is no fault.
    warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
    waiting, numbers, pools = iter(tasks), count(), set[ProcessPoolExecutor]()
    running: dict[Future, tuple[ProcessPoolExecutor, Task, Path, int]] = {}
    lifeline, held = Pipe(duplex=False)

    def start(task: Task, pool: ProcessPoolExecutor | None = None, attempt: int = 1) -> None:
        # Each worker has a pool of its own, because one death breaks a whole pool.
        pool = pool or ProcessPoolExecutor(
            1, initializer=_start_worker, initargs=(lifeline, spool), env=ONE_CORE
        )
        pools.add(pool)
        reply = Path(spool, str(next(numbers)))
        try:
            running[pool.submit(_run, prepare, function, task, reply)] = pool, task, reply, attempt
        except BrokenProcessPool:  # it died between two tasks
            pools.remove(pool)
            start(task)

    with lifeline, held, TemporaryDirectory(prefix="tubemllm", ignore_cleanup_errors=True) as spool:
        for task in islice(waiting, workers):
            start(task)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                pool, task, reply, attempt = running.pop(future)
                if not isinstance(future.exception(), BrokenProcessPool):
                    future.result()
                    result = pickle.loads(reply.read_bytes())
                elif attempt < tries:
                    start(task, pool=None, attempt=attempt + 1)
                    continue
                elif reply.exists():
                    result = None
                else:
                    raise InputError("a worker died as it started; it may have run out of memory")
                reply.unlink()
                for following in islice(waiting, 1):
                    start(following, pool)
                yield task, result
        for pool in pools:
            pool.shutdown()


def _run(prepare: Callable[[], object], function: Callable, task: object, reply: Path) -> None:
    """Reply through a file: a pool waits for ever on a worker that dies in a long message."""
    prepare()
    reply.touch()
    reply.write_bytes(pickle.dumps(function(task)))


def _start_worker(lifeline: Connection, spool: str) -> None:
    """Leave Ctrl-C to the parent, and end as soon as that lets go of the lifeline or is killed."""

    def leave_with_parent() -> None:
        try:
            lifeline.poll(None)
        finally:
            shutil.rmtree(spool, ignore_errors=True)
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()
