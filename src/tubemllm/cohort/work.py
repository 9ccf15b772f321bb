"""One item's work, in whichever process runs it. It writes nothing, and returns everything."""

from functools import lru_cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from tubemllm.api import TubeMLLM
from tubemllm.cohort.inputs import Item
from tubemllm.cohort.request import Outcome, Request, content_of, stamp_of
from tubemllm.errors import InputError
from tubemllm.imaging.picture import Picture, open_picture
from tubemllm.imaging.spacing import Spacing, parse_spacing
from tubemllm.imaging.write import draw_overlay, encode_mask, encode_overlay
from tubemllm.models.identity import model_hash
from tubemllm.pipeline.segmentation import Segmentation


def process(request: Request, item: Item, threads: int = 1) -> Outcome:
    """Raises only if the model cannot be used, which is no fault of the item's."""
    model = _model(request, threads)
    frame = item.frame or ("" if request.frame in ("best", "all") else request.frame)
    try:
        if item.problem:
            raise InputError(item.problem)
        sources = request.sources(item)
        if missing := [path for path in sources if not path.exists()]:
            raise InputError(f"{missing[0]} does not exist")
        stamp = stamp_of(sources)
        picture, content = _opened(tuple(sources), stamp)
        if frame and not frame.isdecimal():
            raise InputError(f"the frame must be a whole number from 1, not {frame!r}")
        number = int(frame) if frame else picture.best_frame()
        spacing = _spacing(request, item, picture)
        row, files, tables = _results(model, request, item, picture.frame(number), spacing)
    except Exception as error:  # no single image may stop a cohort
        is_expected = isinstance(error, InputError | OSError)
        return Outcome.failed(str(error) if is_expected else repr(error), frame)
    if picture.frame_count > 1:
        row["frame"] = number
    if spacing:
        row |= {"spacing_row_mm": spacing.row_mm, "spacing_column_mm": spacing.column_mm}
        row["spacing_source"] = spacing.source
    return Outcome(row, files, tables, stamp, content)


@lru_cache(maxsize=1)
def _model(request: Request, threads: int) -> TubeMLLM:
    if (version("tubemllm"), model_hash(request.model)) != (request.version, request.model_hash):
        raise InputError("a worker has another version of tubemllm, or other weights")
    return TubeMLLM.load(
        request.model,
        threads=threads,
        device=request.device,
        keep_ungradable=request.keep_ungradable,
    )


@lru_cache(maxsize=1)
def _opened(sources: tuple[Path, ...], stamp: str) -> tuple[Picture, str]:
    """Remembered, for the further frames of a cine."""
    return open_picture(sources[0]), content_of(sources)


def _spacing(request: Request, item: Item, picture: Picture) -> Spacing | None:
    given = (item.spacing or request.spacing) if request.command == "measure" else None
    return parse_spacing(given) if given else picture.spacing


def _results(
    model: TubeMLLM, request: Request, item: Item, image: np.ndarray, spacing: Spacing | None
) -> tuple[dict, dict[str, bytes], dict]:
    modality = item.modality or request.modality
    if request.command == "measure":
        from tubemllm.cohort.measured import output_files, row_and_tables

        found = model.measure(
            image, item.mask, modality=modality, spacing=spacing, between=request.between
        )
        row, tables = row_and_tables(found)
        return row, output_files(found, image), tables
    if request.command == "segment":
        result = model.segment(image, request.prompt, request.reconnect, modality=modality)
    elif item.mask:
        result = model.refine(
            image, item.mask, request.prompt, request.reconnect, modality=modality
        )
    else:
        raise InputError("it has no mask to refine: give the list a `mask` column")
    return *_drawn(result, image), {}


def _drawn(result: Segmentation, image: np.ndarray) -> tuple[dict, dict[str, bytes]]:
    row: dict = {
        name: getattr(result, name) for name in ("status", "reason", "modality", "structure")
    }
    row["quality"] = result.quality
    if result.status == "ok" or result.mask.any():
        row |= {"components": result.components, "loops": result.loops}
        row |= {"bridges": len(result.bridges), "dropped_area_px": result.dropped_area}
    overlay = draw_overlay(image, result.mask, result.structure, result.bridges)
    return row, {"mask": encode_mask(result.mask), "overlay": encode_overlay(overlay)}
