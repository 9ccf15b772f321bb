"""The rows of a folder in brief, the most doubtful first.

A run notes them in its journal, so that a review need not read every result before it opens.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tubemllm.cohort.decisions import image_of
from tubemllm.cohort.folder import LISTING, OutputFolder
from tubemllm.cohort.records import CORRECTED
from tubemllm.cohort.register import Origin
from tubemllm.cohort.report import CHARTED
from tubemllm.imaging.spacing import FROM_CATHETER, GIVEN

OUTLYING = 3.5  # Iglewicz and Hoaglin's modified z-score
MAD_PER_DEVIATION = 0.6745
FEWEST_COMPARED = 10


class Brief(NamedTuple):
    """What a review needs of one row."""

    name: str
    input: str
    listed: str  # the list's other cells
    places: list[str]  # of the input: absolute, and relative to the folder
    image: str  # as in a `Decision`
    result: str
    run: int
    given: dict[str, str]  # the saved copies of the masks that were given, by `measure`'s option
    spacing: str  # unless it is the file's
    asked: dict[str, str]  # as in its origin
    cells: dict  # of `results.csv`, among `CELLS`
    values: dict[str, float]
    outlying: list[str]


CELLS = ("status", "warnings", "frame", "modality", "structure", "mask", "overlay", "between")
LONGEST_REASON = 300


def write_listing(folder: OutputFolder) -> None:
    briefs = [_brief(folder, origin, row) for origin, row in folder.rows(is_reviewed=False)]
    _mark_outliers(briefs)
    # A row without a picture comes last, as there is nothing to look at.
    briefs.sort(key=lambda each: ("overlay" not in each.cells, each.values.get("quality", 0)))
    history = [vars(settings) for settings in folder.history]
    listing = {"briefs": briefs, "history": history, "last": vars(folder.settings)}
    folder.journal.put_note(LISTING, listing)


def values_of(row: dict) -> dict[str, float]:
    return {column: row[column] for column in CHARTED if row.get(column) is not None}


def _brief(folder: OutputFolder, origin: Origin, row: dict) -> Brief:
    entry = folder.journal.entry(origin.name)
    cells = {column: row[column] for column in CELLS if row.get(column)}
    cells["reason"] = "" if row["status"] == "ok" else row["reason"][:LONGEST_REASON]
    is_given = row.get("spacing_source") in (GIVEN, FROM_CATHETER)
    supplied = row.get("given", "mask" * (" " in entry.content and "structure" not in row)).split()
    columns = {"mask": "mask", **CORRECTED}
    given = {
        name: row[column] for name, column in columns.items() if name in supplied and column in row
    }
    return Brief(
        name=origin.name,
        input=origin.typed,
        listed=" · ".join(f"{name} {cell}" for name, cell in origin.listed.items() if cell),
        places=[origin.absolute, origin.relative],
        image=image_of(entry),
        result=entry.settings,
        run=entry.run,
        given=given,
        spacing=f"{min(row['spacing_row_mm'], row['spacing_column_mm'])}mm" if is_given else "",
        asked=origin.asked,
        cells=cells,
        values=values_of(row),
        outlying=[],
    )


def _mark_outliers(briefs: list[Brief]) -> None:
    """Compare each value with those of the other gradable pictures of its kind."""
    groups = defaultdict(list)
    for brief in briefs:
        for column in brief.values if brief.cells["status"] == "ok" else ():
            groups[brief.cells.get("modality"), column].append(brief)
    for (_, column), group in groups.items():
        values = np.array([brief.values[column] for brief in group])
        distances = np.abs(values - np.median(values))
        # Where most values are equal, as counts can be, the mean distance stands in.
        deviation = np.median(distances) / MAD_PER_DEVIATION or distances.mean() * 1.2533
        if len(group) >= FEWEST_COMPARED:
            for place in np.flatnonzero(distances > OUTLYING * deviation):
                group[place].outlying.append(column)
