"""An image at the size at which a network sees it, and the way back to its own pixels."""

import cv2
import numpy as np

from tubemllm.imaging.field import Field
from tubemllm.imaging.normalise import normalise
from tubemllm.imaging.resize import resize, resize_mask

RIM = 4  # pixels


class ScaledImage:
    """An image, cut to its field of view and scaled to `long_side`."""

    def __init__(self, image: np.ndarray, field: Field, long_side: int) -> None:
        self.field = field
        self.image_shape = image.shape[:2]
        self.shape = field.scaled_shape(long_side)
        # The image's pixels in one of these: down and across, and on average.
        across = max(field.shape[0] * field.aspect, field.shape[1]) / long_side
        self.scales, self.scale = (across / field.aspect, across), across / field.aspect**0.5
        self.inside = field.mask(self.shape)
        self.pixels = resize(image[field.box], self.shape)
        if self.pixels.dtype != np.uint8:  # enlarging overshoots
            self.pixels.clip(0, 255, out=self.pixels)

    def network_input(self, modality: str, multiple: int) -> np.ndarray:
        """Pad and normalise the pixels: [channel, row, column]."""
        return normalise(self.pad(self.pixels, multiple), self.pad(self.inside, multiple), modality)

    def reduce_mask(self, mask: np.ndarray) -> np.ndarray:
        return resize_mask(mask[self.field.box], self.shape)

    def within_field(self, probability: np.ndarray) -> np.ndarray:
        """Clear what lies outside the field or runs along its rim. A vessel may still reach it."""
        square = np.ones((2 * RIM + 1,) * 2, np.uint8)
        interior = cv2.erode(self.inside.view(np.uint8), square, borderValue=0)
        return np.minimum(probability, cv2.dilate(probability * interior, square)) * self.inside

    def pad(self, picture: np.ndarray, multiple: int) -> np.ndarray:
        """Add zeros on the right and below, until each side is a multiple of `multiple`."""
        margins = [(0, -side % multiple) for side in self.shape]
        return np.pad(picture, margins + [(0, 0)] * (picture.ndim - 2))

    def unpad(self, picture: np.ndarray) -> np.ndarray:
        return picture[: self.shape[0], : self.shape[1]]

    def in_whole_image(self, picture: np.ndarray) -> np.ndarray:
        """Pad something of the scaled image's size to the whole image, without enlarging it."""
        sides = zip(self.field.box, self.image_shape, strict=True)
        margins = np.array([(box.start, length - box.stop) for box, length in sides])
        return np.pad(picture, np.round(margins / np.reshape(self.scales, (2, 1))).astype(int))

    def paste(self, picture: np.ndarray) -> np.ndarray:
        """Put something of the field's size in its place in the whole image."""
        whole = np.zeros(self.image_shape, picture.dtype)
        whole[self.field.box] = picture
        return whole if self.field.visible is None else whole * self.field.visible
