"""Where items are run: in this process, in one process a core, or on a Dask cluster."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from tubemllm.cohort.records import CohortSettings, Item, Outcome
from tubemllm.errors import InputError

DIED = Outcome(failure="its process died, again and again; it may have run out of memory")
TRIES = 2
CONNECT_SECONDS = 10

Finished = Generator[tuple[Item, Outcome], None, None]


def in_this_process(settings: CohortSettings, items: Sequence[Item]) -> Finished:
    """Run one image at a time, with every core."""
    return ((item, _process(settings, item, threads=0)) for item in items)


def in_processes(settings: CohortSettings, items: Sequence[Item], count: int | None) -> Finished:
    """Run the images in `count` processes, or in one for each core that this process may use."""
    from loky import cpu_count

    from tubemllm.cohort.pool import run_in_processes

    work, prepare = partial(_process, settings), partial(_load_model, settings)
    with closing(run_in_processes(work, items, count or cpu_count(), TRIES, prepare)) as finished:
        yield from ((item, outcome or DIED) for item, outcome in finished)


def on_cluster(settings: CohortSettings, items: Sequence[Item], address: str) -> Finished:
    """Run the images on Dask. Its workers must see them at the same absolute paths."""
    from distributed import Client, KilledWorker, as_completed

    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    if settings.model and Path(settings.model).exists():
        settings = replace(settings, model=str(Path(settings.model).absolute()))
    waiting, running, finished = iter(items), dict[object, Item](), as_completed()

    def fill() -> None:
        # Workers come and go, so the queue is sized anew each time.
        room = 2 * max(1, sum(client.nthreads().values())) - len(running)
        for item in islice(waiting, max(0, room)):
            sent = replace(item, path=item.path.absolute(), mask=item.mask and item.mask.absolute())
            future = client.submit(_process, settings, sent, pure=False)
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
                yield item, DIED


def _process(settings: CohortSettings, item: Item, threads: int = 1) -> Outcome:
    from tubemllm.cohort.work import process  # the process that hands out work needs no model

    return process(settings, item, threads)


def _load_model(settings: CohortSettings) -> None:
    from tubemllm.cohort.work import load_model

    load_model(settings, 1)
