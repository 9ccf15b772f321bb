"""Places where the model saw a gap in a vessel, and reconnection bridged it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tubemllm.biomarkers.curves import norm
from tubemllm.biomarkers.stenosis import Profile

SAME_PLACE = 16  # steps; one faint stretch often gets several bridges
ON_BRANCH = 4  # steps from a profile's bridged points


@dataclass(frozen=True)
class Occlusion:
    """A possible one. Lengths are in pixels."""

    x: float
    y: float
    length: float
    branch: int | None  # None if it is on no profile


def find_occlusions(
    bridges: Sequence[np.ndarray], profiles: Sequence[Profile], step: float
) -> list[Occlusion]:
    """`bridges` are paths of (x, y)."""
    places: list[list[np.ndarray]] = []
    for bridge in bridges:
        near = (p for p in places if _gap(np.concatenate(p), bridge) < SAME_PLACE * step)
        if place := next(near, None):
            place.append(bridge)
        else:
            places.append([bridge])

    def occlusion(place: list[np.ndarray]) -> Occlusion:
        points = np.concatenate(place)
        length = sum(float(norm(np.diff(bridge, axis=0)).sum()) for bridge in place)
        on = (p.branch for p in profiles if _gap(p.points[p.on_bridge], points) < ON_BRANCH * step)
        x, y = points.mean(0).tolist()
        return Occlusion(x, y, length, next(on, None))

    return [occlusion(place) for place in places]


def _gap(first: np.ndarray, second: np.ndarray) -> float:
    return norm(first[:, None] - second).min(initial=np.inf)
