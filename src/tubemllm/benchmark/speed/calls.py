"""Python and HTTP, one request at a time, with the model loaded."""

import base64
import json
import operator
import os
import re
import signal
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from statistics import median

from tubemllm import topology
from tubemllm.api import TubeMLLM
from tubemllm.benchmark.speed.timing import QUESTIONS, Photographs, Timing, end, start, timed
from tubemllm.errors import InputError
from tubemllm.imaging.read import read_mask

FEATURES = ("segment", "refine", "measure")

# From a feature, an image, its masks and perhaps a question, to whatever the interface returns.
Call = Callable[..., object]


def time_python(sets: list[Photographs]) -> Iterator[Timing]:
    model = TubeMLLM.load()

    def call(feature: str, image: Path, *masks: Path, question: str = "") -> object:
        return (
            model.ask(question, image, *masks)
            if question
            else getattr(model, feature)(image, *masks)
        )

    for photos in sets:
        yield from _features(call, photos)
        pairs = [[*map(read_mask, pair)] for pair in photos.masks]
        for name, metric in (
            ("β0 matching", topology.betti0_matching),
            ("all six metrics", topology.score),
        ):
            yield Timing(name, photos.size, timed(lambda pair: metric(*pair), pairs))  # noqa: B023


def time_http(sets: list[Photographs]) -> Iterator[Timing]:
    """Time each request over HTTP. A new image's time includes its upload."""
    server = start("serve", "--port", 0, "--no-browser")
    try:
        greeting = server.stdout.readline() if server.stdout else ""
        if not (address := re.search(r"http://(\S+)", greeting)):
            raise InputError(f"the server did not start: {greeting}")
        call = partial(_request, HTTPConnection(address[1]), {})
        timings = [timing for photos in sets for timing in _features(call, photos)]
    finally:
        os.killpg(server.pid, signal.SIGINT)
    peak = end(server)[1]
    yield from (timing._replace(megabytes=peak) for timing in timings)


def _features(call: Call, photos: Photographs) -> Iterator[Timing]:
    """Pair each feature with photographs of its own, so that none is encoded already."""
    seconds = defaultdict(list)
    for feature, image, pair in zip(cycle(FEATURES), photos.images, photos.masks):
        work = {f"`{feature}`": partial(call, feature, image, *pair[: feature == "refine"])}
        for name, (question, count) in QUESTIONS.items() if feature == "segment" else ():
            work[f"then {name}"] = partial(call, "ask", image, *pair[:count], question=question)
        for name, each in work.items():
            seconds[name].append(timed(operator.call, [each]))
    return (Timing(name, photos.size, median(times)) for name, times in seconds.items())


def _request(
    connection: HTTPConnection,
    uploaded: dict[Path, str],
    feature: str,
    image: Path,
    *masks: Path,
    question: str = "",
) -> object:
    def post(route: str, body: bytes, kind: str) -> dict:
        connection.request("POST", f"/api/images{route}", body, {"Content-Type": kind})
        response = connection.getresponse()
        if response.status != 200:
            raise InputError(f"a timed request failed: {response.read()!r}")
        return json.load(response)

    if image not in uploaded:
        uploaded[image] = post("", image.read_bytes(), "application/octet-stream")["id"]
    texts = [base64.b64encode(mask.read_bytes()).decode() for mask in masks]
    body = (
        {"prompt": question, "masks": texts}
        if question
        else dict(zip(["mask"], texts, strict=False))
    )
    return post(f"/{uploaded[image]}/{feature}", json.dumps(body).encode(), "application/json")
