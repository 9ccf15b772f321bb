"""Many short sequences in one array, so that NumPy treats them all at once."""

from collections.abc import Sequence

import cv2
import numpy as np


class Runs:
    """A split of an array's rows into consecutive runs, none of them empty."""

    def __init__(self, counts: Sequence[int] | np.ndarray) -> None:
        self.counts = np.asarray(counts, int)
        self.last = np.cumsum(self.counts) - 1
        self.first = self.last + 1 - self.counts
        self.middle = (self.first + self.last) // 2
        self.owner = np.repeat(np.arange(len(self.counts)), self.counts)

    @classmethod
    def within(
        cls, is_chosen: np.ndarray, owner: np.ndarray | None = None
    ) -> tuple[np.ndarray, "Runs"]:
        """Return the chosen rows, split wherever a row is skipped or the owner changes."""
        rows = np.flatnonzero(is_chosen)
        starts = np.diff(rows, prepend=-2) > 1
        if owner is not None:
            starts |= np.diff(owner[rows], prepend=-1) != 0
        return rows, cls(np.diff(np.flatnonzero(starts), append=len(rows)))

    def __len__(self) -> int:
        return len(self.counts)

    def rows(self, run: int) -> slice:
        return slice(self.first[run], self.last[run] + 1)

    def places(self) -> np.ndarray:
        """Return each row's index within its run."""
        return np.arange(len(self.owner)) - self.first[self.owner]

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner, values, len(self))

    def max(self, values: np.ndarray) -> np.ndarray:
        return np.fmax.reduceat(values, self.first)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of each run's finite values; NaN if it has none."""
        is_known = np.isfinite(values)
        return ratio(self.sum(np.where(is_known, values, 0)), self.sum(is_known))

    def median(self, values: np.ndarray) -> np.ndarray:
        """Return the median of each run's finite values; NaN if it has none."""
        ranks, is_known = np.empty(len(values), int), np.isfinite(values)
        ranks[by_value := np.argsort(values)] = np.arange(len(values))  # NaN sorts last
        ordered = values[by_value[np.sort(self.owner * len(values) + ranks) % max(1, len(values))]]
        known = np.maximum(self.sum(is_known).astype(int), 1)
        return (ordered[self.first + (known - 1) // 2] + ordered[self.first + known // 2]) / 2

    def arc(self, points: np.ndarray) -> np.ndarray:
        """Return each point's distance along its run."""
        travelled = np.cumsum(norm(np.diff(points, axis=0, prepend=points[:1])))
        return travelled - travelled[self.first][self.owner]

    def slope(self, values: np.ndarray) -> np.ndarray:
        """Return the difference between each row's neighbours, or itself and one at an end."""
        rows = np.arange(len(values))
        ahead = np.minimum(rows + 1, self.last[self.owner])
        return values[ahead] - values[np.maximum(rows - 1, self.first[self.owner])]

    def smooth(self, values: np.ndarray, sigma: float, keep_ends: bool = False) -> np.ndarray:
        """Blur each run with a Gaussian. `keep_ends` mirrors through the ends, as suits points."""
        if not len(values):
            return values
        margin = int(3 * sigma + 1)
        padded = Runs(self.counts + 2 * margin)
        place, last = padded.places() - margin, self.counts[padded.owner] - 1
        nearest = place.clip(0, last)
        start = self.first[padded.owner]
        table = values.reshape(len(values), -1)
        extended = table.take(start + (2 * nearest - place).clip(0, last), 0)
        if keep_ends:
            extended = 2 * table.take(start + nearest, 0) - extended
        kernel = cv2.getGaussianKernel(2 * margin + 1, sigma)
        if table.shape[1] > 4:
            blurred = cv2.sepFilter2D(extended, -1, np.ones(1), kernel)
        else:  # OpenCV is slow on short rows, so the columns become the channels of one row
            blurred = cv2.sepFilter2D(extended[None], -1, kernel, np.ones(1))[0]
        return blurred.compress(place == nearest, 0).reshape(values.shape)

    def smooth_known(self, values: np.ndarray, sigma: float) -> np.ndarray:
        """Smooth each run, so that NaN stays NaN and does not spread."""
        is_known = np.isfinite(values)
        total, weight = self.smooth(np.column_stack([np.nan_to_num(values), is_known]), sigma).T
        return np.where(is_known, ratio(total, weight), np.nan)

    def smooth_curves(self, points: np.ndarray, sigma: float) -> np.ndarray:
        """Smooth curves without cutting their corners, by adding back the smoothed remainder."""
        once = self.smooth(points, sigma, keep_ends=True)
        return once + self.smooth(points - once, sigma, keep_ends=True)


def resample(paths: Sequence[np.ndarray], step: float) -> tuple[np.ndarray, Runs]:
    """Return rows about `step` apart along paths whose first two columns are (x, y)."""
    table, given = np.concatenate(paths), Runs([len(path) for path in paths])
    arc = given.arc(table[:, :2])
    lengths = arc[given.last]
    runs = Runs(np.maximum(np.round(lengths / step), 2) + 1)
    starts = np.cumsum(lengths + 1) - lengths  # one axis for all paths, with gaps between
    wanted = starts[runs.owner] + runs.places() * (lengths / (runs.counts - 1))[runs.owner]
    known = starts[given.owner] + arc
    return np.column_stack([np.interp(wanted, known, column) for column in table.T]), runs


def norm(vectors: np.ndarray) -> np.ndarray:
    return np.hypot(vectors[..., 0], vectors[..., 1])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(norm(vectors), 1e-9)[..., None]


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Divide, with NaN where `bottom` is not positive."""
    return top / np.where(bottom > 0, bottom, np.nan)
