"""Components and loops of binary masks.

`connectivity` is the foreground's, 8 or 4. The background always takes the other one.
"""

import cv2
import numpy as np

from tubemllm.errors import InputError
from tubemllm.topology.masks import as_mask, as_mask_pair


def label_components(mask: np.ndarray, connectivity: int = 8) -> tuple[int, np.ndarray]:
    """Return the number of components and an int32 map: 0 for background, else 1 to count."""
    _require_connectivity(connectivity)
    count_with_background, labels = cv2.connectedComponents(
        as_mask(mask).view(np.uint8), connectivity=connectivity
    )
    return count_with_background - 1, labels


def count_components(mask: np.ndarray, connectivity: int = 8) -> int:
    """Return β0, the number of foreground components.

    Parameters
    ----------
    mask : (H, W) ndarray
        Any value but 0 is foreground.
    connectivity : {8, 4}
        The foreground's neighbours. The background has the other number.

    Returns
    -------
    int

    Raises
    ------
    InputError
        If the mask is not a 2D array of numbers, or the connectivity is another.

    Examples
    --------
    >>> count_components(np.eye(3)), count_components(np.eye(3), connectivity=4)
    (1, 3)
    """
    return label_components(mask, connectivity)[0]


def count_loops(mask: np.ndarray, connectivity: int = 8) -> int:
    """Return β1, the number of background components that do not reach the border.

    Parameters
    ----------
    mask : (H, W) ndarray
        Any value but 0 is foreground.
    connectivity : {8, 4}
        The foreground's neighbours. The background has the other number.

    Returns
    -------
    int

    Raises
    ------
    InputError
        If the mask is not a 2D array of numbers, or the connectivity is another.

    Examples
    --------
    >>> ring = np.pad([[0]], 1, constant_values=1)
    >>> count_loops(ring)
    1
    """
    _require_connectivity(connectivity)
    # The frame joins all background that reaches the border into one component.
    framed_background = np.pad(~as_mask(mask), 1, constant_values=True)
    return count_components(framed_background, 4 if connectivity == 8 else 8) - 1


def count_outlines(mask: np.ndarray) -> tuple[int, int]:
    """Return β0 and β1 at 8-connectivity, in a fifth of the memory if the mask is tidy."""
    _, family = cv2.findContours(
        as_mask(mask).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
    )
    is_hole = np.zeros(0, bool) if family is None else family[0, :, 3] >= 0
    return int((~is_hole).sum()), int(is_hole.sum())


COUNTERS = {"components": count_components, "loops": count_loops}


def betti0_matching(prediction: np.ndarray, reference: np.ndarray, connectivity: int = 8) -> int:
    """Return the Betti matching error in dimension 0: the components left without a partner.

    Each component of the union that holds pixels of both masks pairs one component of each.
    """
    prediction, reference = as_mask_pair(prediction, reference)
    union_count, union_labels = label_components(prediction | reference, connectivity)
    holds_prediction = np.bincount(union_labels[prediction], minlength=union_count + 1) > 0
    holds_reference = np.bincount(union_labels[reference], minlength=union_count + 1) > 0
    matched = int(np.count_nonzero(holds_prediction & holds_reference))
    total = count_components(prediction, connectivity) + count_components(reference, connectivity)
    return total - 2 * matched


def _require_connectivity(connectivity: int) -> None:
    if connectivity not in (4, 8):
        raise InputError(f"Connectivity must be 4 or 8, not {connectivity!r}.")
