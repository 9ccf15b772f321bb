"""Scores for the lesions and diameters of coronary arteries."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tubemllm import topology
from tubemllm.api import TubeMLLM
from tubemllm.benchmark.narrowings import narrowed, sites_in
from tubemllm.benchmark.scores import Case, Result, Score
from tubemllm.biomarkers import measure_xray
from tubemllm.biomarkers.lesions import LISTED
from tubemllm.domain import STENOSES, TRUNKS, VESSELS, XRAY
from tubemllm.domain.warnings import LESION_NOT_GRADED
from tubemllm.imaging.picture import open_picture
from tubemllm.imaging.read import read_mask

NEAR = 10  # pixels from a labelled lesion
HEALTHY, SIGNIFICANT, PASSED_OVER = 30, 50, 35  # percent
NARROWINGS, TOLERANCE = (40, 80), 10  # percent, and points
CINE_REACH = 10  # frames to either side of the best filled


def lesions(model: TubeMLLM, case: Case) -> Iterator[Result]:
    """The reported lesions against labelled ones, and the share of each trunk with a diameter."""
    if STENOSES.name not in case.row.labels:
        return
    found, dataset = model.measure(case.image, modality=XRAY.name), case.row.dataset
    count, labels = topology.label_components(read_mask(case.row.labels[STENOSES.name]))
    pixels = [np.argwhere(labels == number)[:, ::-1] for number in range(1, count + 1)]

    def near(x: float, y: float) -> list[bool]:
        return [bool(np.hypot(*(label - (x, y)).T).min() <= NEAR) for label in pixels]

    rows = [near(each["x_px"], each["y_px"]) for each in found.lesions]
    is_near = np.array(rows, bool).reshape(len(rows), count)
    x, y = found.values["stenosis_x_px"], found.values["stenosis_y_px"]
    scores = {"headline_on_lesion": 100.0 * (x is not None and any(near(x, y)))}
    yield "lesions", dataset, scores | {"false_per_frame": float(np.sum(~is_near.any(1)))}
    for is_found in np.ravel(is_near.any(0)):
        yield "labelled lesions", dataset, {"found": 100.0 * is_found}
    for trunk in TRUNKS:
        if (share := found.values[f"{trunk.name}_measured_share"]) is not None:
            yield "named trunks", dataset, {"with_diameter": 100 * share}


def healthy(model: TubeMLLM, case: Case) -> Iterator[Result]:
    """Whether a frame whose manual mask has no narrowing of 30% gets one of 50% or more."""
    if not _has_arteries(case):
        return
    drawn = [each for each in measure_xray(case.label.mask).lesions if each["confidence"] >= LISTED]
    if all((each["stenosis_percent"] or 100) < HEALTHY for each in drawn):
        percent = model.measure(case.image, modality=XRAY.name).values["max_stenosis_percent"]
        scores = {"false_stenosis": 100.0 * ((percent or 0) >= SIGNIFICANT)}
        yield "healthy frames", case.row.dataset, scores


def narrowings(model: TubeMLLM, case: Case) -> Iterator[Result]:
    """Warp a narrowing into a plain stretch, a bend and a fork, and read each between points."""
    if not _has_arteries(case):
        return
    for site in sites_in(case.label.mask, case.rng):
        percent = case.rng.uniform(*NARROWINGS)
        image = narrowed(case.image, site, percent, case.rng)
        found = model.measure(image, modality=XRAY.name, between=site.ends)
        read = found.values["max_stenosis_percent"]
        is_said = read is None or LESION_NOT_GRADED in found.warnings
        scores = {
            "within_10_points": 100.0 * (read is not None and abs(read - percent) <= TOLERANCE),
            "not_graded": 100.0 * (read is None),
            "missed_in_silence": 100.0
            * (not is_said and read < min(PASSED_OVER, percent - TOLERANCE)),
        }
        for title in ("warped narrowings", f"warped narrowings, {site.kind}"):
            yield title, case.row.dataset, scores


def cine(model: TubeMLLM, path: Path) -> list[Score]:
    """Measure each frame near the best filled on its own, and compare their tightest lesions.

    A frame's headline is the same lesion if it lies on the same artery, within three of its
    diameters of where it lay in the frame before.
    """
    picture = open_picture(path)
    best = picture.best_frame()
    first = model.measure(picture, frame=best).values
    if first["stenosis_x_px"] is None:
        return [Score("cine", path.stem, "", {"lesions": 0})]
    percents, frames = [first["max_stenosis_percent"]], 1
    for way in (-1, 1):
        last = first
        for frame in range(best + way, best + way * (CINE_REACH + 1), way):
            if not 1 <= frame <= picture.frame_count:
                break
            values, frames = model.measure(picture, frame=frame).values, frames + 1
            if values["stenosis_x_px"] is not None and _is_same_lesion(values, last):
                last = values
                percents.append(values["max_stenosis_percent"])
    scores = {"frame": best, "x": first["stenosis_x_px"], "y": first["stenosis_y_px"]}
    scores |= {"same_headline": 100 * len(percents) / frames, "median": np.median(percents)}
    return [Score("cine", path.stem, "", scores | {"deviation": np.std(percents)})]


def _is_same_lesion(values: dict, last: dict) -> bool:
    moved = np.hypot(*(values[name] - last[name] for name in ("stenosis_x_px", "stenosis_y_px")))
    is_near = moved <= 3 * last["reference_diameter_px"]
    return is_near and values["stenosis_artery"] == last["stenosis_artery"]


def _has_arteries(case: Case) -> bool:
    return case.row.modality == XRAY.name and VESSELS.name in case.row.labels
