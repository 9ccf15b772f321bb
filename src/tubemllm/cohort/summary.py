"""What `measure` writes for a statistician: the main values, and a paragraph of methods."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tubemllm.cohort.records import CohortSettings
from tubemllm.domain import FUNDUS, XRAY
from tubemllm.domain.warnings import WARNINGS

METHODS = "methods.txt"
OF_PHOTOGRAPHS = (
    "In fundus photographs, the vessels were divided into arterial and venous trees, and the optic "
    "disc and the fovea were located. The central retinal artery and vein equivalents (CRAE, CRVE) "
    "were computed by Knudtson's formulas from up to six of the widest vessels of each kind, 0.5 "
    "to 1 disc diameter from the disc's margin, and AVR is their ratio. Tortuosity is the ratio of "
    "arc to chord in windows along whole vessels, weighted by the squared calibre. Density is the "
    "share of the field of view that vessels cover, and the fractal dimension was found by box "
    "counting on their centrelines. Lengths are also given relative to the distance from the disc "
    "to the fovea."
)
OF_ANGIOGRAMS = (
    "In X-ray angiograms, diameters were measured along the main arteries. A lesion's diameter "
    "stenosis is 100 × (1 − minimal lumen diameter ÷ reference diameter), and each angiogram is "
    "described by its tightest lesion."
)
HOW = {FUNDUS.name: OF_PHOTOGRAPHS, XRAY.name: OF_ANGIOGRAMS}
NOUNS = {FUNDUS.name: "fundus photograph", XRAY.name: "X-ray angiogram"}


def summary_columns(rows: Iterable[dict]) -> list[str]:
    """Return the main values of the rows' modalities, in physical units too if a row has those."""
    from tubemllm.biomarkers.columns import main_columns

    modalities, filled = set(), set()
    for row in rows:
        if row["status"] == "ok":
            modalities.add(row.get("modality"))
            filled |= {name for name, value in row.items() if value not in (None, "")}
    optional = [name for name in ("frame", "modality") if name in filled]
    if len(modalities) < 2:
        optional = optional[:-1]
    values = (name for each in HOW if each in modalities for name in main_columns(each))
    main = [name for name in values if name in filled or not name.endswith(("_um", "_mm"))]
    return [*dict.fromkeys(["input", *optional, "status", "warnings", "quality", *main])]


def methods(rows: Iterable[dict], settings: Sequence[CohortSettings]) -> str:
    """Describe what was done to these rows, under each of the `settings` that made some."""
    statuses, modalities, warned, given = (Counter[str]() for _ in range(4))
    for row in rows:
        statuses[row["status"]] += 1
        if row["status"] == "ok":
            modalities[row.get("modality", "")] += 1
            warned.update(row.get("warnings", "").split())
            given.update(row.get("given", "").split())
    tools = dict.fromkeys(
        f"TubeMLLM {each.version} (model: {each.model or 'packaged'}, {each.model_hash[:12]})"
        for each in settings
    )
    measured = [
        _counted(modalities[name], noun) for name, noun in NOUNS.items() if modalities[name]
    ]
    sentences = [
        f"Vessels were segmented and measured with {' and '.join(tools)}.",
        f"Of {_counted(statuses.total(), 'image')}, {' and '.join(measured) or 'none'} could be "
        "measured.",
    ]
    lost = {"ungradable": "ungradable", "failed": "not usable", "pending": "not yet run"}
    if counts := [f"{statuses[key]:,} {word}" for key, word in lost.items() if statuses[key]]:
        sentences.append(f"The others were: {', '.join(counts)}.")
    sentences += [HOW[name] for name in HOW if modalities[name]]
    sentences.append("Widths were read from the image across each vessel.")
    if count := given.pop("mask", 0):
        sentences[-1] = (
            f"In {_counted(count, 'image')}, a supplied vessel mask was measured, with its own "
            "widths; any other widths were read from the image."
        )
    if given:
        parts = (f"the {name} in {_counted(count, 'image')}" for name, count in given.items())
        sentences.append(f"Supplied in place of the model's own were {', '.join(parts)}.")
    sentences.append(
        "A value that could not be measured, or rested on a doubtful structure, was left missing."
    )
    notes = [
        f"{code} ({_counted(warned[code], 'image')}): {WARNINGS[code]}"
        for code in WARNINGS
        if warned[code]
    ]
    paragraph = " ".join(sentences)
    return "\n".join([paragraph, *(["", "Warnings:", *notes] if notes else [])]) + "\n"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
