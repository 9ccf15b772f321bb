"""The command line, from start to exit, with all outputs written."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tubemllm.benchmark.speed.timing import QUESTIONS, Photographs, Timing, end, start

REPEATS = 3


def time_commands(sets: list[Photographs], huge: Path, cine: Path | None) -> Iterator[Timing]:
    yield Timing("`--help`", "", *_median("--help"))
    for photos in sets:
        images, masks = photos.cohort / "images", photos.cohort / "masks"
        for command, *inputs in (
            ["segment", images],
            ["refine", images, masks],
            ["measure", images],
        ):
            seconds, peak = _cohort(command, *inputs)
            given = f"each of {photos.count}, {photos.size}"
            yield Timing(f"`{command}`", given, seconds / photos.count, peak)
        image, pair, given = photos.images[0], photos.masks[0], f"one, {photos.size}"
        seconds, peak = sorted(_cohort("segment", image) for _ in range(REPEATS))[REPEATS // 2]
        yield Timing("`segment`", given, seconds, peak)
        yield Timing(
            "`ask`, a choice", given, *_median("ask", QUESTIONS["a choice"][0], image, *pair)
        )
        yield Timing("`score`", given, *_median("score", *pair))
    for command in ("segment", "measure"):
        yield Timing(f"`{command}`", f"one, {huge.stem}", *_cohort(command, huge))
    for frames in ("best", "all") if cine else ():
        yield Timing(
            f"`segment --frame {frames}`", "the cine", *_cohort("segment", cine, "--frame", frames)
        )


def _cohort(*arguments: object) -> tuple[float, float]:
    with TemporaryDirectory() as out:
        return end(start(*arguments, "-o", out))


def _median(*arguments: object) -> tuple[float, float]:
    seconds, peaks = zip(*(end(start(*arguments)) for _ in range(REPEATS)), strict=True)
    return median(seconds), max(peaks)
