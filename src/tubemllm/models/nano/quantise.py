"""The vision encoder's graph in 8-bit integers, which makes it three times as fast."""

import logging
from pathlib import Path

import numpy as np
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from tubemllm.domain import FUNDUS
from tubemllm.imaging.field import find_field
from tubemllm.imaging.read import read_image, sample_photograph
from tubemllm.imaging.scaled import ScaledImage
from tubemllm.models.nano.config import PATCH


class _Views(CalibrationDataReader):
    """The sample in colour and in grey, from large to small. Inputs are normalised, so the
    ranges that these give suit other images too."""

    def __init__(self) -> None:
        colour = read_image(sample_photograph())
        field = find_field(colour)
        self._inputs = (
            {"image": ScaledImage(image, field, width).network_input(FUNDUS.name, PATCH)[None]}
            for image in (colour, read_image(colour[..., 1]))
            for width in (832, 416, 160)
        )

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def quantise_vision(path: Path) -> None:
    logging.disable(logging.WARNING)  # advice on preprocessing, which the exporter has done
    try:
        quantize_static(
            path,
            path,
            _Views(),
            per_channel=True,
            activation_type=QuantType.QUInt8,
            reduce_range=True,  # 7-bit weights cannot overflow on processors without VNNI
        )
    finally:
        logging.disable(logging.NOTSET)
