"""What the API answers. Points are (x, y) in pixels, from the centre of the top left one."""

from base64 import b64encode
from typing import Self

import cv2
import numpy as np
from pydantic import BaseModel, Field

from tubemllm import biomarkers
from tubemllm.biomarkers.columns import ZONES, main_columns
from tubemllm.biomarkers.disc import Disc
from tubemllm.biomarkers.stenosis import Occlusion, Profile, Stenosis
from tubemllm.dialogue.answers import Value
from tubemllm.dialogue.chat import Reply
from tubemllm.imaging.spacing import Spacing
from tubemllm.pipeline.segmentation import Segmentation
from tubemllm.web import inspection
from tubemllm.web.requests import Point
from tubemllm.web.store import Upload

MOST_MARKS = 5000  # a mask of noise has millions
CENTRELINE_STRIDE = 4
LABEL_STEP = 16  # grey levels between labels, as a browser's canvas may be off by one


class Warned(BaseModel):
    warnings: list[str] = Field(description="Codes, which `/api/warnings` explains")


class OpenImage(Warned):
    id: str
    width: int
    height: int
    frame_count: int
    best_frame: int
    spacing: Spacing | None

    @classmethod
    def of(cls, key: str, upload: Upload) -> Self:
        picture, (height, width) = upload.picture, upload.shape
        return cls(
            id=key,
            width=width,
            height=height,
            frame_count=picture.frame_count,
            best_frame=picture.best_frame(),
            spacing=picture.spacing,
            warnings=picture.warnings,
        )


class Mask(Warned):
    mask: str = Field(description="A 1-bit PNG of the image's size, in base64")


class Graded(Warned):
    modality: str
    status: str = Field(description="ok or ungradable")
    reason: str = Field(description="Why the picture is ungradable, if it is")
    quality: float | None = Field(description="From 0 to 1: the Dice to expect")


class Drawing(Mask, Graded):
    structure: str
    components: int
    loops: int
    bridges: list[Point] = Field(description="The middle of each gap that was reconnected")

    @classmethod
    def of(cls, drawn: Segmentation) -> Self:
        return cls(
            mask=mask_text(drawn.mask),
            structure=drawn.structure,
            components=drawn.components,
            loops=drawn.loops,
            bridges=[path[len(path) // 2, ::-1].tolist() for path in drawn.bridges],
            **_grade(drawn),
        )


class Answer(Warned):
    text: str
    value: Value
    values: list[Value] = Field(description="One for each request in the prompt")
    declined: bool
    drawing: Drawing | None = Field(description="What the model drew in order to reply")

    @classmethod
    def of(cls, reply: Reply) -> Self:
        drawing = Drawing.of(reply.segmentation) if reply.segmentation else None
        return cls(
            text=reply.text,
            value=reply.value,
            values=list(reply.values),
            declined=reply.declined,
            warnings=reply.warnings,
            drawing=drawing,
        )


class Regions(Warned):
    components: int
    loops: int
    loop_places: list[tuple[float, float, float]] = Field(description="x, y and area")
    labels: str = Field(
        description=f"A grey PNG in base64. Divided by {LABEL_STEP}, 1 is the largest component, "
        f"2 to {inspection.SHADES} are the others, and higher ones are inside loops"
    )

    @classmethod
    def of(cls, found: inspection.Regions, warnings: list[str]) -> Self:
        return cls(
            warnings=warnings,
            components=found.components,
            loops=len(found.loops),
            loop_places=found.loops[:MOST_MARKS].round(1).tolist(),
            labels=_png_text(found.labels * np.uint8(LABEL_STEP), []),
        )


class Faults(Warned):
    breaks: list[Point]
    false_bridges: list[Point]
    dice: float = Field(description="In percent")

    @classmethod
    def of(cls, found: inspection.Faults, warnings: list[str]) -> Self:
        return cls(
            warnings=warnings,
            breaks=found.breaks.tolist(),
            false_bridges=found.false_bridges.tolist(),
            dice=found.dice,
        )


class Centreline(BaseModel):
    kind: str = Field(description="artery or vein")
    calibre: float | None
    points: list[Point]


class DiameterProfile(BaseModel):
    """Lengths are in pixels."""

    branch: int
    artery: str | None = Field(description="left_main, lad, lcx or rca, if it is that trunk")
    stenosis: Stenosis | None
    points: list[Point]
    distances: list[float]
    diameters: list[float | None]
    reference: list[float | None]

    @classmethod
    def of(cls, profile: Profile) -> Self:
        return cls(
            branch=profile.branch,
            artery=profile.artery,
            stenosis=profile.stenosis,
            points=profile.points.round(1).tolist(),
            distances=profile.distances.round(2).tolist(),
            diameters=_with_gaps(profile.diameters),
            reference=_with_gaps(profile.reference),
        )


class Column(BaseModel):
    unit: str
    description: str
    retest_icc: float | None = Field(description="On second photographs, with the packaged model")


class Measurements(Graded):
    values: dict[str, int | float | str | None]
    reasons: dict[str, str] = Field(description="Why each null value is null")
    pixel_mm: float | None
    spacing: Spacing | None = Field(description="The one that was used")
    main: list[str] = Field(description="The names of the values that summary.csv has")
    disc: Disc | None
    fovea: Point | None
    masks: dict[str, str] = Field(description="If asked for: arteries, veins and disc, as PNGs")
    equivalents: list[Centreline] = Field(description="The stretches behind CRAE and CRVE")
    zones: dict[str, tuple[float, float]] = Field(description="From and to, in disc radii")
    centrelines: list[Centreline] = Field(description="Of the arteries and veins")
    profiles: list[DiameterProfile]
    occlusions: list[Occlusion]
    lesions: list[dict[str, int | float | str | None]] = Field(description="Rows of lesions.csv")

    @classmethod
    def of(cls, found: biomarkers.Measurements, with_masks: bool = False) -> Self:
        return cls(
            values=found.values,
            reasons=found.reasons,
            pixel_mm=found.pixel_mm,
            spacing=found.spacing,
            main=[name for name in main_columns(found.modality) if name in found.values],
            disc=found.disc,
            fovea=found.fovea,
            masks={name: mask_text(mask) for name, mask in found.masks.items() if with_masks},
            equivalents=[_stretch(found, rows) for rows in found.equivalents],
            zones={name.split("_")[1].upper(): radii for name, radii in ZONES.items()},
            centrelines=[_centreline(found, row) for row in found.segments if row["kind"]],
            profiles=[DiameterProfile.of(profile) for profile in found.profiles],
            occlusions=found.occlusions,
            lesions=found.lesions,
            **_grade(found),
        )


def mask_text(mask: np.ndarray) -> str:
    """Encode a mask as a 1-bit PNG, in base64."""
    options = [cv2.IMWRITE_PNG_BILEVEL, 1, cv2.IMWRITE_PNG_COMPRESSION, 4]
    return _png_text(mask.view(np.uint8), options)


def _png_text(pixels: np.ndarray, options: list[int]) -> str:
    return b64encode(cv2.imencode(".png", pixels, options)[1].tobytes()).decode()


def _grade(result: Segmentation | biomarkers.Measurements) -> dict:
    return {name: getattr(result, name) for name in Graded.model_fields}


def _centreline(found: biomarkers.Measurements, segment: dict) -> Centreline:
    return _line(found.graph.points[found.graph.runs.rows(segment["segment"])], segment)


def _stretch(found: biomarkers.Measurements, rows: np.ndarray) -> Centreline:
    middle = found.graph.runs.owner[rows[len(rows) // 2]]
    return _line(found.graph.points[rows], found.segments[middle])


def _line(points: np.ndarray, segment: dict) -> Centreline:
    fewer = np.concatenate([points[:-1:CENTRELINE_STRIDE], points[-1:]]).astype(float).round(1)
    return Centreline(kind=segment["kind"], calibre=segment["calibre_px"], points=fewer.tolist())


def _with_gaps(lengths: np.ndarray) -> list[float | None]:
    return [round(length, 2) if length == length else None for length in lengths.tolist()]
