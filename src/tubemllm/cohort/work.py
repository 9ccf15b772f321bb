"""One item's work, in whichever process runs it. It writes nothing, and returns everything."""

from dataclasses import replace
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tubemllm.api import TubeMLLM
from tubemllm.cohort.records import CORRECTED, CohortSettings, Item, Outcome
from tubemllm.cohort.tables import row_and_tables
from tubemllm.errors import InputError
from tubemllm.imaging.picture import Picture, open_picture
from tubemllm.imaging.spacing import Spacing
from tubemllm.imaging.write import draw_overlay, encode_mask, encode_overlay
from tubemllm.io.fingerprint import content_of, stamp_of
from tubemllm.models.locate import locate, model_hash


def process(settings: CohortSettings, item: Item, threads: int = 1) -> Outcome:
    """Run an item. Only a model that cannot be used raises, as that is no fault of the item's."""
    model = load_model(settings, threads)
    frame = item.frame or ("best" if settings.frame == "all" else settings.frame)
    try:
        if item.problem:
            raise InputError(item.problem)
        if missing := [path for path in item.input_files if not path.exists()]:
            raise InputError(f"{missing[0]} does not exist")
        stamp = stamp_of(item.input_files)
        picture, content = _opened(tuple(item.input_files), stamp)
        if frame != "best" and not frame.isdecimal():
            raise InputError(f"the frame must be a whole number from 1, not {frame!r}")
        number = picture.best_frame() if frame == "best" else int(frame)
        run = _measure if settings.command == "measure" else _draw
        outcome = run(model, settings, item, picture, number)
    except Exception as error:  # no single image may stop a cohort
        return Outcome(
            failure=str(error) if isinstance(error, InputError | OSError) else repr(error)
        )
    if picture.frame_count > 1:
        outcome.row["frame"] = number
    return replace(outcome, stamp=stamp, content=content)


@lru_cache(maxsize=1)
def load_model(settings: CohortSettings, threads: int) -> TubeMLLM:
    """Load the model once in each process, and check that it is the one that the run records."""
    folder = locate(settings.model)
    if (version("tubemllm"), model_hash(folder)) != (settings.version, settings.model_hash):
        raise InputError("a worker has another version of tubemllm, or other weights")
    return TubeMLLM.load(
        folder, threads=threads, device=settings.device, keep_ungradable=settings.keep_ungradable
    )


@lru_cache(maxsize=1)
def _opened(files: tuple[Path, ...], stamp: str) -> tuple[Picture, str]:
    """Open the image and hash it and its mask, once for all the frames of a cine."""
    return open_picture(files[0]), content_of(files)


def _measure(
    model: TubeMLLM, settings: CohortSettings, item: Item, picture: Picture, frame: int
) -> Outcome:
    from tubemllm.biomarkers.inputs import parse_point, parse_points  # spares `segment`

    corrected: dict[str, Any] = item.corrected
    scale = item if item.spacing or item.catheter else settings
    found = model.measure(
        picture,
        item.mask,
        modality=item.modality or settings.modality,
        frame=frame,
        spacing=scale.spacing or None,
        catheter=scale.catheter or None,
        between=parse_points(item.between) if item.between else settings.between,
        fovea=parse_point(item.fovea, "fovea") if item.fovea else None,
        eye=item.eye or None,
        threshold=settings.threshold,
        **corrected,
    )
    assert found.mask is not None
    files = {
        "mask": encode_mask(found.mask),
        "overlay": encode_overlay(found.picture(picture.frame(frame))),
        "graph": found.graphml().encode(),
    }
    files |= {CORRECTED[name]: encode_mask(mask) for name, mask in found.masks.items()}
    row, tables = row_and_tables(found)
    supplied = {"mask": item.mask, **item.corrected, "fovea": item.fovea}
    row["given"] = " ".join(filter(supplied.get, supplied))
    return Outcome(row | _spacing_cells(found.spacing), files, tables)


def _draw(
    model: TubeMLLM, settings: CohortSettings, item: Item, picture: Picture, frame: int
) -> Outcome:
    asked, modality = (settings.prompt, settings.reconnect), item.modality or settings.modality
    if settings.command == "segment":
        result = model.segment(picture, *asked, modality=modality, frame=frame)
    elif item.mask:
        result = model.refine(
            picture, item.mask, *asked, modality=modality, frame=frame, threshold=settings.threshold
        )
    else:
        raise InputError("it has no mask to refine: give the list a `mask` column")
    described = ("status", "reason", "modality", "structure", "quality")
    row = {name: getattr(result, name) for name in described}
    row |= {"warnings": " ".join(result.warnings), **_spacing_cells(picture.spacing)}
    if result.status == "ok" or result.mask.any():
        row |= {"components": result.components, "loops": result.loops}
        row |= {"bridges": len(result.bridges), "dropped_area_px": result.dropped_area}
    overlay = draw_overlay(picture.frame(frame), result.mask, result.structure, result.bridges)
    return Outcome(row, {"mask": encode_mask(result.mask), "overlay": encode_overlay(overlay)})


def _spacing_cells(spacing: Spacing | None) -> dict:
    return {f"spacing_{name}": value for name, value in vars(spacing).items()} if spacing else {}
