"""An image as the network sees it, and the way back to the image's own pixels."""

import cv2
import numpy as np

from tubemllm.imaging.field import Field
from tubemllm.imaging.normalise import normalise
from tubemllm.imaging.resize import resize, resize_mask
from tubemllm.models.nano.config import PATCH

RIM = 4  # pixels


class Frame:
    """The field of view, scaled to `long_side` and padded on the right and below."""

    def __init__(self, image: np.ndarray, field: Field, long_side: int) -> None:
        self.field = field
        self.image_shape = image.shape[:2]
        self.shape = field.scaled_shape(long_side)
        self.scale = max(field.shape) / long_side  # the image's pixels in one of the frame's
        self.inside = field.mask(self.shape)
        self.pixels = resize(image[field.box], self.shape)

    def network_input(self, modality: str = "fundus") -> np.ndarray:
        return normalise(self.pad(self.pixels), self.pad(self.inside), modality)

    def reduce_mask(self, mask: np.ndarray) -> np.ndarray:
        return resize_mask(mask[self.field.box], self.shape)

    def within_field(self, probability: np.ndarray) -> np.ndarray:
        """Clear what lies outside the field or runs along its rim. A vessel may still reach it."""
        square = np.ones((2 * RIM + 1,) * 2, np.uint8)
        interior = cv2.erode(self.inside.view(np.uint8), square, borderValue=0)
        return np.minimum(probability, cv2.dilate(probability * interior, square)) * self.inside

    def pad(self, picture: np.ndarray) -> np.ndarray:
        margins = [(0, -side % PATCH) for side in self.shape]
        return np.pad(picture, margins + [(0, 0)] * (picture.ndim - 2))

    def unpad(self, picture: np.ndarray) -> np.ndarray:
        return picture[: self.shape[0], : self.shape[1]]

    def paste(self, picture: np.ndarray) -> np.ndarray:
        """Put something of the field's size in its place in the whole image."""
        whole = np.zeros(self.image_shape, picture.dtype)
        whole[self.field.box] = picture
        return whole
