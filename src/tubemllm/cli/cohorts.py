"""`tubemllm segment`, `refine` and `measure`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields, replace
from importlib.metadata import version
from pathlib import Path

from tubemllm.cli import address_space_limit
from tubemllm.cohort import workers
from tubemllm.cohort.folder import OutputFolder
from tubemllm.cohort.inputs import each_frame, gather, with_corrections
from tubemllm.cohort.lists import is_list
from tubemllm.cohort.records import CORRECTED, CohortSettings, Item
from tubemllm.cohort.run import run, say
from tubemllm.cohort.tables import RESULTS
from tubemllm.errors import InputError
from tubemllm.imaging.read import sample_photograph
from tubemllm.imaging.spacing import parse_spacing
from tubemllm.models.locate import is_large, model_hash, pinned_name


def segment(options: Namespace) -> int:
    return _run(options, _inputs(options), None)


def refine(options: Namespace) -> int:
    if not (options.masks or is_list(options.images)):
        raise InputError("name the mask or the folder of masks to refine")
    return _run(options, [options.images], options.masks)


def measure(options: Namespace) -> int:
    if options.spacing is not None:
        parse_spacing(options.spacing)
    if options.between and len(options.between) < 2:
        raise InputError("--between takes two points or more")
    if options.catheter:
        from tubemllm.biomarkers.catheter import as_catheter

        as_catheter(catheter := " ".join(options.catheter))
        options.catheter = catheter
        if options.spacing is not None:
            raise InputError("give --spacing or --catheter, not both")
    return _run(options, _inputs(options), options.mask)


def _inputs(options: Namespace) -> list[Path]:
    inputs = [*options.inputs, *([sample_photograph()] if options.sample else [])]
    if not inputs:
        raise InputError("name a file, a folder or a list of files, or use --sample")
    return inputs


def _run(options: Namespace, inputs: list[Path], masks: Path | None) -> int:
    given = {f.name: getattr(options, f.name) for f in fields(CohortSettings) if f.name in options}
    here = CohortSettings(
        version=version("tubemllm"), model_hash=model_hash(options.model), **given
    )
    # A folder in this computer's download cache means nothing to a reader, or to a cluster.
    settings = replace(here, model=pinned_name(here.model) or here.model)
    if settings.prompt is not None:
        from tubemllm.api import require_usable_prompt

        require_usable_prompt(settings.prompt)
    items, interpretations = gather(inputs, masks, options.out, settings.command)
    for sentence in interpretations:
        say(sentence)
    corrected = {name: path for name in CORRECTED if (path := getattr(options, name, None))}
    if (fovea := getattr(options, "fovea", None)) or corrected:
        items = with_corrections(items, inputs, corrected, "{},{}".format(*fovea) if fovea else "")
    if settings.threshold is not None and not any(i.mask or i.corrected for i in items):
        raise InputError("--threshold cuts the probability maps that you give as masks: give some")
    if settings.frame == "all":
        items = each_frame(items)

    def work_on(waiting: Sequence[Item]) -> workers.Finished:
        if options.scheduler:
            return workers.on_cluster(settings, waiting, options.scheduler)
        has_room_for_one = here.device != "cpu" or is_large(here.model)
        # Under `ulimit -v` a worker fits where a thread for each core does not.
        if (len(items) == 1 and not address_space_limit()) or (
            has_room_for_one and not options.workers
        ):
            return workers.in_this_process(here, waiting)
        return workers.in_processes(here, waiting, options.workers)

    lists = [path for path in inputs if is_list(path)]
    counts = run(OutputFolder(options.out, settings, items, lists, options.overwrite), work_on)
    summary = ", ".join(f"{count} {status}" for status, count in counts.items())
    print(f"{summary}: see {options.out / RESULTS}")
    return int(counts["failed"] > 0)
