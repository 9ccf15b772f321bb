"""One picture gives one mask, however it is saved."""

import numpy as np
import pytest
from dicom_files import dicom, encoded
from PIL import ExifTags, Image
from pydicom import uid

from tubemllm.imaging.read import read_image, sample_photograph
from tubemllm.imaging.resize import resize
from tubemllm.topology import dice


@pytest.fixture(scope="module")
def sample():
    return read_image(sample_photograph())


@pytest.fixture(scope="module")
def expected(model, sample):
    return model.segment(sample).mask


def turned_jpeg(pixels):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encoded(np.rot90(pixels), "JPEG", quality=95, exif=exif)


# Lossless files give the very same pixels, which test_read and test_dicom check.
LOSSY = {
    "JPEG": (lambda pixels: encoded(pixels, "JPEG", quality=90), 96),
    "turned JPEG": (turned_jpeg, 96),
    "CMYK": (
        lambda pixels: encoded(Image.fromarray(pixels).convert("CMYK"), "JPEG", quality=95),
        96,
    ),
    "WebP": (lambda pixels: encoded(pixels, "WEBP", quality=95, method=0), 96),
    "DICOM": (lambda pixels: dicom([pixels], uid.JPEGBaseline8Bit), 96),
    "GIF": (lambda pixels: encoded(pixels, "GIF"), 93),  # 256 colours lose the faintest vessels
}


@pytest.mark.parametrize("name", LOSSY)
def test_lossy_formats_agree(model, sample, expected, name):
    save, least_dice = LOSSY[name]
    assert dice(model.segment(save(sample)).mask, expected) >= least_dice


@pytest.mark.parametrize("padding", [0, 128, 255])
def test_padding_changes_nothing(model, sample, expected, padding):
    margins = (91, 0), (13, 400)
    padded = np.pad(sample, (*margins, (0, 0)), constant_values=padding)
    assert np.array_equal(model.segment(padded).mask, np.pad(expected, margins))


@pytest.mark.parametrize(("width", "least_dice"), [(300, 80), (3000, 96)])
def test_sizes_agree_as_far_as_the_detail_allows(model, sample, expected, width, least_dice):
    mask = model.segment(resize(sample, (width, width))).mask
    assert dice(resize(mask * np.uint8(255), expected.shape) > 127, expected) >= least_dice
