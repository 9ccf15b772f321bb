"""The two encoders' graphs in 8-bit integers, which makes them smaller and faster."""

import logging
from pathlib import Path

import numpy as np
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantType,
    quantize_dynamic,
    quantize_static,
)

from tubemllm.domain import FUNDUS
from tubemllm.imaging.field import find_field
from tubemllm.imaging.read import read_image, sample_photograph
from tubemllm.imaging.scaled import ScaledImage


class _Views(CalibrationDataReader):
    """The sample in colour and in grey, from large to small. Inputs are normalised, so the
    ranges that these give suit other images too."""

    def __init__(self, patch: int) -> None:
        colour = read_image(sample_photograph())
        field = find_field(colour)
        self._inputs = (
            {"image": ScaledImage(image, field, width).network_input(FUNDUS.name, patch)[None]}
            for image in (colour, read_image(colour[..., 1]))
            for width in (832, 416, 160)
        )

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def quantise_vision(path: Path, patch: int) -> None:
    logging.disable(logging.WARNING)  # advice on preprocessing, which the exporter has done
    try:
        quantize_static(
            path,
            path,
            _Views(patch),
            per_channel=True,
            activation_type=QuantType.QUInt8,
            reduce_range=True,  # 7-bit weights cannot overflow on processors without VNNI
        )
    finally:
        logging.disable(logging.NOTSET)


def quantise_prompt_encoder(path: Path) -> None:
    logging.disable(logging.WARNING)
    try:
        quantize_dynamic(path, path, ["MatMul"], per_channel=True, reduce_range=True)
    finally:
        logging.disable(logging.NOTSET)
