"""The inputs that are timed, and the clock."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from tubemllm.errors import InputError

YARDSTICK_SIDE = 1536
QUESTIONS = {  # and how many masks each is about
    "a count": ("How many loops are there?", 0),
    "a verdict": ("Is this mask good?", 1),
    "a choice": ("Which mask is better?", 2),
}


class Timing(NamedTuple):
    feature: str
    given: str
    seconds: float
    megabytes: float | None = None  # the peak of the largest process


@dataclass(frozen=True)
class Photographs:
    size: str
    images: list[Path]
    masks: list[tuple[Path, Path]]  # two faulty ones of each
    cohort: Path  # a folder with `images` and `masks`, which holds each many times
    count: int


def timed(work: Callable[[Any], object], inputs: Iterable[Any]) -> float:
    """Take the median time over inputs that differ, so that nothing comes from a cache."""
    seconds = []
    for each in inputs:
        began = time.perf_counter()
        work(each)
        seconds.append(time.perf_counter() - began)
    return median(seconds)


def yardstick() -> float:
    """Time one float32 product of two square matrices, on every core."""
    matrix = np.random.default_rng(0).random((YARDSTICK_SIDE,) * 2, np.float32)
    return timed(lambda other: matrix @ other, [matrix.copy()] * 15)


def start(*arguments: object) -> subprocess.Popen:
    # Through a small process, since a child's peak memory starts at that of its parent.
    command = [sys.executable, "-c", _REPORTER, *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    )


def end(process: subprocess.Popen) -> tuple[float, float]:
    """Wait for the command, and return its seconds and peak megabytes."""
    *printed, last = process.communicate()[0].splitlines()
    code, seconds, peak = map(float, last.split())
    if code not in (0, 130):
        raise InputError(f"a timed command failed: {os.linesep.join(printed)}")
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


_REPORTER = """
import resource, signal, subprocess, sys, time
signal.signal(signal.SIGINT, lambda *_: None)
began = time.perf_counter()
code = subprocess.call([sys.executable, "-m", "tubemllm", *sys.argv[1:]])
print()
print(code, time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
