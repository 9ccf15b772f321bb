"""The API of a cohort's review. A row is asked for by its number, and never a file by its path."""

from collections import Counter
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field

from tubemllm.biomarkers.inputs import parse_point, parse_points
from tubemllm.cohort.decisions import Verdict
from tubemllm.cohort.listing import Brief, values_of
from tubemllm.cohort.review import Review
from tubemllm.domain import VESSELS
from tubemllm.errors import InputError
from tubemllm.imaging.read import open_mask
from tubemllm.imaging.write import encode_mask
from tubemllm.web.requests import Name, ToMeasure
from tubemllm.web.responses import OpenImage, mask_text
from tubemllm.web.routes import Images, Model

ROWS_AT_ONCE = 100
UNDECIDED, ANY = "undecided", "any"
OF_THE_RUN = ("frame", "modality", "spacing", "threshold", "is_edit", "eye", "with_masks")

router = APIRouter(prefix="/api/review")


async def _review(request: Request) -> Review:
    return request.app.state.review


Cohort = Annotated[Review, Depends(_review)]


async def _brief(review: Cohort, number: int) -> Brief:
    if not 0 <= number < len(review.briefs):
        raise HTTPException(404)
    return review.briefs[number]


Listed = Annotated[Brief, Depends(_brief)]


class Filters(BaseModel):
    review: Literal["", "undecided", "accepted", "corrected", "excluded"] = ""
    status: str = ""
    warning: str = Field("", description=f"A code, or {ANY}")
    outlying: str = Field("", description=f"A column, or {ANY}")
    text: str = Field("", description="A part of the path, or of the list's other cells")
    after: int = Field(-1, ge=-1, description="The number of the last row that you have")


class ToDecide(BaseModel):
    verdict: Verdict = Field(description="Empty to take one back")
    reason: Name = ""


def _facets(review: Review, brief: Brief) -> dict[str, list[str]]:
    decision = review.decisions.of(brief.name, brief.image)
    return {
        "review": [(decision and decision.review) or UNDECIDED],
        "status": [brief.cells["status"]],
        "warning": brief.cells.get("warnings", "").split(),
        "outlying": brief.outlying,
    }


def _row(review: Review, number: int) -> dict[str, Any]:
    brief = review.briefs[number]
    decision = review.decision(brief)
    corrected = review.decisions.corrected(brief.name)[0] if decision.is_corrected else {}
    return {
        "number": number,
        "input": _shown(brief.input),
        "listed": brief.listed,
        "frame": brief.cells.get("frame"),
        "status": brief.cells["status"],
        "reason": _shown(brief.cells["reason"]),
        "warnings": brief.cells.get("warnings", "").split(),
        "has_result": "mask" in brief.cells,
        "values": brief.values,
        "corrected_values": values_of(corrected) if corrected else None,
        "outlying": brief.outlying,
        "review": decision.review,
        "review_reason": decision.reason,
    }


def _shown(path: str) -> str:
    return path.encode(errors="backslashreplace").decode()  # a file's name need not be valid text


@router.get("")
def overview(review: Cohort) -> dict[str, Any]:
    """The folder's name, how many rows each filter has, and the reasons that were given."""
    briefs = review.briefs
    decided = [review.decision(each) for each in briefs if each.name in review.decisions]
    verdicts = Counter(each.review for each in decided if each.review)
    warned = Counter(each.cells.get("warnings", "") for each in briefs)
    codes = Counter(code for text in warned.elements() for code in text.split())
    reasons = Counter(each.reason for each in decided if each.reason)
    return {
        "name": _shown(review.folder.resolve().name),
        "rows": len(briefs),
        "counts": {
            "review": {UNDECIDED: len(briefs) - verdicts.total(), **verdicts},
            "status": Counter(each.cells["status"] for each in briefs),
            "warning": codes,
            "outlying": Counter(column for each in briefs for column in each.outlying),
        },
        "reasons": [reason for reason, _ in reasons.most_common(20)],
        "table_problem": _shown(review.table_problem),
    }


@router.get("/rows")
def rows(review: Cohort, filters: Annotated[Filters, Query()]) -> list[dict[str, Any]]:
    """The next hundred rows that pass the filters, the most doubtful first."""
    text = filters.text.casefold()

    def passes(number: int) -> bool:
        brief = review.briefs[number]
        for name, found in _facets(review, brief).items():
            if (wanted := getattr(filters, name)) and not (
                found if wanted == ANY else wanted in found
            ):
                return False
        return text in f"{brief.input} {brief.listed}".casefold()

    numbers = filter(passes, range(filters.after + 1, len(review.briefs)))
    return [_row(review, number) for number in islice(numbers, ROWS_AT_ONCE)]


@router.get("/rows/{number}")
def row(review: Cohort, _: Listed, number: int) -> dict[str, Any]:
    """One row."""
    return _row(review, number)


@router.get("/rows/{number}/overlay.jpeg", response_class=Response)
def overlay(review: Cohort, brief: Listed) -> Response:
    """The row's overlay, as corrected if it is."""
    cells = brief.cells
    if review.decision(brief).is_corrected:
        cells = review.decisions.corrected(brief.name)[0]
    if "overlay" not in cells:
        raise HTTPException(404)
    return Response(review.output(cells["overlay"]).read_bytes(), media_type="image/jpeg")


@router.post("/rows/{number}/verdict")
def decide(review: Cohort, brief: Listed, number: int, asked: ToDecide) -> dict[str, Any]:
    """Accept the row, or exclude it with a reason."""
    review.decide(brief, asked.verdict, asked.reason)
    return _row(review, number)


@router.post("/rows/{number}/open")
def open_row(review: Cohort, brief: Listed, store: Images) -> dict[str, Any]:
    """Open the row's input as `/api/images` does, and add its mask and its correction."""
    image, decision = store.add(review.input_of(brief).read_bytes()), review.decision(brief)
    paths = {name: path for name, path in brief.given.items() if name != "mask"} | decision.masks
    correction = {name: mask_text(open_mask(review.output(p)).mask) for name, p in paths.items()}
    fovea = brief.asked.get("fovea")
    return OpenImage.of(*image).model_dump() | {
        "name": _shown(brief.input),
        "row": {
            "frame": brief.cells.get("frame", 1),
            "modality": brief.cells["modality"],
            "structure": brief.cells.get("structure", VESSELS.name),
            "spacing": brief.spacing or None,
            "between": parse_points(between) if (between := brief.cells.get("between")) else [],
            "is_measured": "structure" not in brief.cells,
            "is_given": "mask" in brief.given,
            "mask": mask_text(open_mask(review.output(brief.cells["mask"])).mask),
            "correction": {
                "fovea": fovea and parse_point(fovea, "fovea"),
                **decision.options,
                **correction,
            },
        },
    }


@router.post("/rows/{number}/correction")
def correct(
    request: Request, review: Cohort, brief: Listed, number: int, model: Model, asked: ToMeasure
) -> dict[str, Any]:
    """Replace the row's correction, which is given as for `measure`. An empty one removes it."""
    if fixed := [name for name in OF_THE_RUN if getattr(asked, name)]:
        raise InputError(f"a correction cannot change the run's {fixed[0]}")
    corrected = {name: value for name, value in asked if value}
    if "structure" in brief.cells and corrected.keys() - {"mask"}:
        raise InputError("this run measured nothing, so only its mask can be corrected")
    if corrected:
        shape = open_mask(review.output(brief.cells.get("mask", ""))).mask.shape
        for name, value in corrected.items():
            if isinstance(value, bytes):
                corrected[name] = encode_mask(open_mask(value, shape=shape).mask)
    review.correct(brief, model, request.app.state.model_hash, corrected)
    return _row(review, number)
