"""`tubemllm segment`, `refine` and `measure`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path

from tubemllm.cohort import workers
from tubemllm.cohort.folder import RESULTS
from tubemllm.cohort.inputs import Item, each_frame, gather, is_list
from tubemllm.cohort.request import Request
from tubemllm.cohort.run import run
from tubemllm.errors import InputError
from tubemllm.imaging.sample import sample_photograph
from tubemllm.imaging.spacing import parse_spacing
from tubemllm.models.identity import is_large, model_hash


def segment(options: Namespace) -> int:
    return _run(options, _inputs(options), None)


def refine(options: Namespace) -> int:
    if not (options.masks or is_list(options.images)):
        raise InputError("name the mask or the folder of masks to refine")
    return _run(options, [options.images], options.masks)


def measure(options: Namespace) -> int:
    if options.spacing is not None:
        parse_spacing(options.spacing)
    options.between = options.between and tuple(options.between)
    return _run(options, _inputs(options), options.mask)


def _inputs(options: Namespace) -> list[Path]:
    inputs = [*options.inputs, *([sample_photograph()] if options.sample else [])]
    if not inputs:
        raise InputError("name a file, a folder or a list of files, or use --sample")
    return inputs


def _run(options: Namespace, inputs: list[Path], masks: Path | None) -> int:
    given = {
        each.name: getattr(options, each.name) for each in fields(Request) if each.name in options
    }
    request = Request(version=version("tubemllm"), model_hash=model_hash(options.model), **given)
    if request.prompt is not None:
        from tubemllm.api import require_usable_prompt

        require_usable_prompt(request.prompt)
    if (options.out / RESULTS).resolve() in [path.resolve() for path in inputs if is_list(path)]:
        raise InputError(
            f"the input {options.out / RESULTS} would be overwritten: choose another folder"
        )
    items = gather(inputs, masks, options.out)
    if request.frame == "all":
        items = each_frame(items)

    def work_on(request: Request, waiting: Sequence[Item]) -> workers.Finished:
        if options.scheduler:
            return workers.on_cluster(request, waiting, options.scheduler)
        has_room_for_one = request.device != "cpu" or is_large(request.model)
        if len(items) == 1 or (has_room_for_one and not options.workers):
            return workers.in_this_process(request, waiting)
        return workers.in_processes(request, waiting, options.workers or workers.usable_cores())

    counts = run(request, items, options.out, work_on)
    summary = ", ".join(f"{count} {status}" for status, count in counts.items())
    print(f"{summary}: see {options.out / RESULTS}")
    return int(counts["failed"] > 0)
