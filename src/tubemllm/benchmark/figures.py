"""The benchmark's pictures: each method's faults in an image, and the first table as a chart."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tubemllm import topology
from tubemllm.benchmark.jobs import Bench
from tubemllm.benchmark.methods import WAYS
from tubemllm.benchmark.records import Record, file_name
from tubemllm.benchmark.tables import compared, marked_titles, score_of
from tubemllm.domain import FUNDUS, MODALITIES, VESSELS
from tubemllm.imaging.read import read_image, read_mask, sample_photograph
from tubemllm.topology.faults import find_breaks, find_false_bridges

# Shape tells them apart as well as colour does.
MARKS = {
    "Break": (find_breaks, "o", "#E69F00"),
    "False bridge": (find_false_bridges, "s", "#56B4E9"),
}
WAY_STYLES = (("o", "#999999"), ("^", "#E69F00"), ("s", "#0072B2"))
CHARTED = {"dice": "Dice", "betti0_matching": "β0 matching error", "correct_paths": "Correct paths"}
CLOSE_UP = 0.45  # of the image's short side
PANELS_ACROSS = 4
LABEL = "Label"


def write_figures(records: dict[str, Record], bench: Bench) -> None:
    folder, names = bench.folder.path / "figures", compared(records)
    folder.mkdir(exist_ok=True)
    titles = marked_titles(records, FUNDUS.name)
    if charted := [
        replace(records[name], title=titles[name])
        for name in names
        if score_of(records[name], "fundus, raw", "dice")
    ]:
        _chart(charted).savefig(folder / "fundus.png", dpi=110)
    firsts = {row.dataset: row for row in reversed(bench.tested(*MODALITIES))}
    for row in (None, *firsts.values()):
        paths = {records[name].title: bench.folder.mask(name, row) for name in names}
        masks = {title: read_mask(path) for title, path in paths.items() if path.is_file()}
        if row and masks:
            figure = _faults(row.image, {LABEL: read_mask(row.labels[VESSELS.name])} | masks, LABEL)
            figure.savefig(folder / f"faults-{file_name(row.dataset)}.png", dpi=100)
        elif "model" in records and records["model"].title in masks:  # the sample has no label
            figure = _faults(sample_photograph(), masks, records["model"].title)
            figure.savefig(folder / "sample.png", dpi=80)


def _faults(image: Path, masks: dict[str, np.ndarray], reference: str) -> Figure:
    """Draw a close-up of the densest part, as in the paper's Figure 4."""
    truth = masks[reference]
    side = round(CLOSE_UP * min(truth.shape))
    density = cv2.blur(truth.astype(np.float32), (side, side), anchor=(0, 0))[:-side, :-side]
    top, left = np.unravel_index(density.argmax(), density.shape)
    down = -(-(len(masks) + 1) // PANELS_ACROSS)
    figure = Figure((3 * PANELS_ACROSS, 3.5 * down + 0.8), layout="constrained")
    panels = figure.subplots(down, PANELS_ACROSS).ravel()
    panels[0].imshow(read_image(image))
    for panel, (title, mask) in zip(panels[1:], masks.items(), strict=False):
        panel.imshow(mask, cmap="gray", vmin=0, vmax=1)
        pieces = topology.count_components(mask)
        panel.set_title(f"{title}\nβ0 = {pieces}", fontsize=10, parse_math=False)
        for find, shape, colour in MARKS.values():
            rows, columns = find(mask, truth).T
            panel.scatter(columns, rows, 130, "none", marker=shape, edgecolors=colour, lw=1.8)
    for panel in panels:
        panel.set(xlim=(left, left + side), ylim=(top + side, top))
        panel.set_axis_off()
    keys = [
        Line2D([], [], ls="", marker=shape, ms=11, mfc="none", mec=colour, mew=1.8, label=name)
        for name, (_, shape, colour) in MARKS.items()
    ]
    legend = figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
    legend.set_title(f"Against: {reference}")
    return figure


def _chart(records: list[Record]) -> Figure:
    figure = Figure((11, 1.3 + 0.42 * len(records)), layout="constrained")
    panels = figure.subplots(1, len(CHARTED), sharey=True)
    for panel, (metric, heading) in zip(panels, CHARTED.items(), strict=True):
        for shift, (way, (shape, colour)) in enumerate(zip(WAYS, WAY_STYLES, strict=True), -1):
            mean, low, high = np.array([score_of(r, f"fundus, {way}", metric) for r in records]).T
            places, spread = np.arange(len(records)) + 0.24 * shift, np.abs([low, high] - mean)
            panel.errorbar(mean, places, xerr=spread, fmt=shape, color=colour, ms=4, label=way)
        panel.set_title(heading)
        panel.grid(axis="x", alpha=0.3)
    panels[0].set_yticks(range(len(records)), [r.title for r in records], parse_math=False)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
