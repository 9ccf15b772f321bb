"""The API. Each route is a call to the library."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import cv2
from fastapi import APIRouter, Depends, Request, Response

from tubemllm import biomarkers
from tubemllm.api import TubeMLLM
from tubemllm.biomarkers.columns import repeatability
from tubemllm.cohort.tables import encode_table
from tubemllm.domain import VESSELS
from tubemllm.domain.warnings import SHUTTER_APPLIED, WARNINGS
from tubemllm.imaging.pixels import to_8_bits
from tubemllm.imaging.read import open_mask, sample_photograph
from tubemllm.web.inspection import find_faults, find_regions
from tubemllm.web.problems import Problem
from tubemllm.web.requests import About, AboutMask, ToAsk, ToMeasure, ToSegment, ToTabulate
from tubemllm.web.responses import (
    Answer,
    Column,
    Drawing,
    Faults,
    Mask,
    Measurements,
    OpenImage,
    Regions,
    mask_text,
)
from tubemllm.web.store import Store, Upload

BINARY = {"schema": {"type": "string", "format": "binary"}}
# A form upload would be spooled to disk.
RAW_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": BINARY}}}
FRAME_OPTIONS = {"jpeg": [cv2.IMWRITE_JPEG_QUALITY, 95], "png": []}
FAILURES = {
    403: "Another Host or Origin",
    410: "The image is not open any more",
    413: "Too large",
    422: "The input cannot be used",
}


async def _model(request: Request) -> TubeMLLM:
    return request.app.state.model


async def _store(request: Request) -> Store:
    return request.app.state.store


def _upload(request: Request, image: str) -> Iterator[Upload]:
    store = request.app.state.store
    upload = store.get(image)
    with store.turn(*upload.shape):
        yield upload


async def _file(request: Request) -> bytes:
    return await request.body()


Model = Annotated[TubeMLLM, Depends(_model)]
Images = Annotated[Store, Depends(_store)]
Image = Annotated[Upload, Depends(_upload)]
File = Annotated[bytes, Depends(_file)]

router = APIRouter(
    prefix="/api",
    responses={code: {"model": Problem, "description": why} for code, why in FAILURES.items()},
)


def _gives(*media_types: str) -> dict[str, Any]:
    content = dict.fromkeys(media_types, BINARY)
    return {"response_class": Response, "responses": {200: {"content": content}}}


@router.get("/sample", **_gives("image/jpeg"))
def sample() -> Response:
    """The sample photograph."""
    return Response(sample_photograph().read_bytes(), media_type="image/jpeg")


@router.get("/warnings")
def warnings() -> dict[str, str]:
    """What each code in a result's `warnings` means."""
    return WARNINGS


@router.get("/columns")
def columns() -> dict[str, Column]:
    """What each of a measurement's `values` means."""
    return {
        name: Column(
            unit=each.unit, description=each.description, retest_icc=repeatability().get(name)
        )
        for name, each in biomarkers.DICTIONARY.items()
    }


@router.post("/images", openapi_extra=RAW_BODY)
def open_image(content: File, store: Images) -> OpenImage:
    """Keep an image or a cine in memory, under an id."""
    return OpenImage.of(*store.add(content))


@router.delete("/images/{image}", status_code=204)
def close_image(image: str, store: Images) -> None:
    """Forget the file."""
    store.remove(image)


@router.get("/images/{image}/frames/{frame}.{kind}", **_gives("image/jpeg", "image/png"))
def show_frame(upload: Image, frame: int, kind: Literal["jpeg", "png"]) -> Response:
    """A frame, from 1, as the model sees it and without the file's metadata."""
    bgr = cv2.cvtColor(to_8_bits(upload.picture.pixels(frame)), cv2.COLOR_RGB2BGR)
    content = cv2.imencode(f".{kind}", bgr, FRAME_OPTIONS[kind])[1].tobytes()
    return Response(content, media_type=f"image/{kind}")


@router.post("/images/{image}/segment")
def segment(model: Model, upload: Image, asked: ToSegment | None = None) -> Drawing:
    """All vessels, or what the prompt asks for."""
    asked = asked or ToSegment.model_validate({})
    return Drawing.of(model.segment(upload.picture, asked.prompt, **_options(asked)))


@router.post("/images/{image}/refine")
def refine(model: Model, upload: Image, asked: AboutMask) -> Drawing:
    """Mend a mask of all vessels."""
    return Drawing.of(model.refine(upload.picture, asked.mask, **_options(asked)))


@router.post("/images/{image}/ask")
def ask(model: Model, upload: Image, asked: ToAsk) -> Answer:
    """Any request about the image and up to two masks, alone or in a conversation."""
    options = {"spacing": asked.spacing or None, "structures": asked.structures, **_options(asked)}
    chat = model.chat(upload.picture, *asked.masks, **options)
    chat.recall(asked.before)
    return Answer.of(chat.send(asked.prompt))


@router.post("/images/{image}/measure")
def measure(model: Model, upload: Image, asked: ToMeasure | None = None) -> Measurements:
    """The biomarkers of the model's mask, or of a given one."""
    asked = asked or ToMeasure.model_validate({})
    return Measurements.of(_measure(model, upload, asked), asked.with_masks)


@router.post("/images/{image}/table", **_gives("text/csv"))
def table(model: Model, upload: Image, asked: ToTabulate) -> Response:
    """The same measurements as CSV."""
    found, frame = _measure(model, upload, asked), asked.frame or upload.picture.best_frame()
    content = encode_table(asked.table, found, asked.name, frame)
    return Response(content, media_type="text/csv")


@router.post("/images/{image}/read-mask", openapi_extra=RAW_BODY)
def read_mask_file(content: File, upload: Image, threshold: float | None = None) -> Mask:
    """A mask file of any format, as a PNG."""
    mask, codes = open_mask(content, threshold, upload.shape)
    return Mask(mask=mask_text(mask), warnings=codes)


@router.post("/images/{image}/regions")
def regions(upload: Image, asked: AboutMask) -> Regions:
    """Where a mask's components and loops are."""
    mask, codes = open_mask(asked.mask, asked.threshold, upload.shape)
    if (visible := upload.picture.visible) is not None:
        mask, codes = mask & visible, [*codes, SHUTTER_APPLIED]
    return Regions.of(find_regions(mask), codes)


@router.post("/images/{image}/faults")
def faults(model: Model, upload: Image, asked: AboutMask) -> Faults:
    """Where a mask's topology departs from that of the model's own."""
    pipeline, (mask,), codes = model.look(upload.picture, asked.mask, **_options(asked))
    return Faults.of(find_faults(mask, pipeline.segment(VESSELS.name).mask), codes)


def _options(asked: About) -> dict[str, Any]:
    return asked.model_dump(include={"frame", "modality", "threshold"})


def _measure(model: TubeMLLM, upload: Upload, asked: ToMeasure) -> biomarkers.Measurements:
    return model.measure(
        upload.picture,
        asked.mask,
        spacing=asked.spacing or None,
        between=asked.between,
        catheter=asked.catheter,
        arteries=asked.arteries,
        veins=asked.veins,
        disc=asked.disc,
        fovea=asked.fovea,
        eye=asked.eye,
        is_edit=asked.is_edit,
        **_options(asked),
    )
