"""Running many images into one output folder, with a row of `results.csv` for each."""

import csv
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from tubemllm.errors import InputError
from tubemllm.imaging.files import Found
from tubemllm.imaging.read import read_image
from tubemllm.imaging.write import draw_overlay, write_mask, write_overlay
from tubemllm.inference.segmentation import Segmentation

RESULTS, MASKS, OVERLAYS = "results.csv", "masks", "overlays"
COLUMNS = (
    *("input", "status", "reason", "mask", "overlay", "modality", "structure"),
    *("components", "loops", "bridges", "dropped_area_px"),
)
MOST_WORKERS = 8  # past this, threads mostly wait for the interpreter

Work = Callable[[Found, np.ndarray], Segmentation]


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_WORKERS)


def output_folders(out: Path) -> list[Path]:
    """The folders whose pictures are results, and so never inputs."""
    return [out / MASKS, out / OVERLAYS] if _holds_our_results(out) else []


def require_safe_outputs(images: list[Found], other_inputs: list[Path], out: Path) -> None:
    """Refuse to replace an input, or any file that an earlier run here did not write."""
    inputs = {os.path.realpath(path) for path in (*other_inputs, *(f.path for f in images))}
    is_ours = _holds_our_results(out)
    names = (RESULTS, *(name for found in images for name in _output_names(found)))
    for path in (out / name for name in names):
        if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            if os.path.realpath(path) in inputs:
                raise InputError(f"the input {path} would be overwritten: choose another folder")
            if not is_ours:
                raise InputError(f"{path} would be overwritten: choose another folder")


def run(images: list[Found], work: Work, out: Path, workers: int) -> int:
    """Returns how many images failed. Rows are written in order, as they are finished."""
    out.mkdir(parents=True, exist_ok=True)
    failed = 0
    # The byte order mark has Excel read accents right.
    with (out / RESULTS).open(
        "w", encoding="utf-8-sig", errors="backslashreplace", newline="", buffering=1
    ) as file:
        table = csv.DictWriter(file, COLUMNS)
        table.writeheader()
        rows = _in_parallel(lambda found: _process(found, work, out), images, workers)
        for row in tqdm(rows, total=len(images), unit="image", disable=len(images) < 2 or None):
            table.writerow({column: _as_text(value) for column, value in row.items()})
            if row["status"] == "failed":
                failed += 1
                tqdm.write(f"tubemllm: {row['input']}: {row['reason']}", file=sys.stderr)
    return failed


def _process(found: Found, work: Work, out: Path) -> dict:
    mask_name, overlay_name = _output_names(found)
    try:
        for name in (mask_name, overlay_name):  # an earlier run's must not outlive a failure
            (out / name).unlink(missing_ok=True)
        image = read_image(found.path)
        result = work(found, image)
        write_mask(result.mask, out / mask_name)
        overlay = draw_overlay(image, result.mask, result.structure, result.bridges)
        write_overlay(overlay, out / overlay_name)
    except Exception as error:  # no single image may stop a cohort
        reason = str(error) if isinstance(error, InputError | OSError) else repr(error)
        return {"input": str(found.path), "status": "failed", "reason": reason}
    return {
        "input": str(found.path),
        "status": "ok",
        "mask": mask_name,
        "overlay": overlay_name,
        "modality": result.modality,
        "structure": result.structure,
        "components": result.components,
        "loops": result.loops,
        "bridges": len(result.bridges),
        "dropped_area_px": result.dropped_area,
    }


def _in_parallel(
    process: Callable[[Found], dict], images: Iterable[Found], workers: int
) -> Iterator[dict]:
    """Only a few images are queued at a time, so Ctrl-C stops the run at once."""
    with ThreadPoolExecutor(workers) as pool:
        queued: deque[Future[dict]] = deque()
        for found in images:
            queued.append(pool.submit(process, found))
            if len(queued) > 2 * workers:
                yield queued.popleft().result()
        yield from (future.result() for future in queued)


def _output_names(found: Found) -> tuple[str, str]:
    return f"{MASKS}/{found.name}.png", f"{OVERLAYS}/{found.name}.jpg"


def _holds_our_results(out: Path) -> bool:
    if not (out / RESULTS).is_file():
        return False
    with (out / RESULTS).open("rb") as file:
        header = file.readline(1000)
    return all(column.encode() in header for column in COLUMNS)


def _as_text(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
