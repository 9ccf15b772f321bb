"""Writes the DICOM files that the tests read."""

import struct
from io import BytesIO

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

PATIENT = "Hidden^Person"


def dataset(**attributes):
    item = Dataset()
    item.update(attributes)
    return item


def dicom(frames, syntax=uid.ExplicitVRLittleEndian, streams=None, **attributes):
    """The bytes of a file of `frames`, a list of arrays. `streams` replace their encodings."""
    first = frames[0]
    header = dataset(
        SOPClassUID=uid.XRayAngiographicImageStorage,
        SOPInstanceUID="1.2.3",
        PatientName=PATIENT,
        PatientID=PATIENT,
        Rows=first.shape[0],
        Columns=first.shape[1],
        NumberOfFrames=len(frames),
        SamplesPerPixel=1 if first.ndim == 2 else 3,
        PlanarConfiguration=0,
        PhotometricInterpretation="MONOCHROME2" if first.ndim == 2 else "RGB",
        BitsAllocated=8 * first.itemsize,
        BitsStored=8 * first.itemsize,
        PixelRepresentation=int(first.dtype.kind == "i"),
    )
    header.update(attributes)
    header.HighBit = header.BitsStored - 1
    header.file_meta = FileMetaDataset()
    is_rle = syntax == uid.RLELossless
    header.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if is_rle else syntax
    if syntax.is_encapsulated and not is_rle:
        header.PixelData = encapsulate(streams or [ENCODERS[syntax](frame) for frame in frames])
    else:
        header.PixelData = b"".join(frame.tobytes() for frame in frames)
    header["PixelData"].VR = "OB" if first.itemsize == 1 or syntax.is_encapsulated else "OW"
    if is_rle:
        header.compress(syntax)
    return as_bytes(header)


def as_bytes(header):
    file = BytesIO()
    header.save_as(file, enforce_file_format=True)
    return file.getvalue()


def encoded(pixels, kind, **options):
    file = BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(
        file, kind, **options
    )
    return file.getvalue()


def lossless_jpeg(pixels):
    """ITU T.81 process 14, predicting from the left, with a 5-bit code for each size of step."""
    samples = np.atleast_3d(pixels.view(f"u{pixels.itemsize}")).astype(int)
    height, width, channels = samples.shape
    precision = 8 * pixels.itemsize
    predicted = np.roll(samples, 1, axis=1)
    predicted[1:, 0], predicted[0, 0] = samples[:-1, 0], 2 ** (precision - 1)
    steps = ((samples - predicted + 32767) % 65536 - 32767).ravel().tolist()

    def code(step):
        size = abs(step).bit_length()
        rest = f"{step if step > 0 else step + 2**size - 1:0{size}b}" if 0 < size < 16 else ""
        return f"{size:05b}{rest}"

    def segment(marker, content):
        return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content

    bits = "".join(map({step: code(step) for step in set(steps)}.get, steps))
    bits += "1" * (-len(bits) % 8)
    names = range(1, channels + 1)
    layout = b"".join(bytes([name, 0x11, 0]) for name in names)
    return (
        b"\xff\xd8"
        + segment(0xC3, struct.pack(">BHHB", precision, height, width, channels) + layout)
        + segment(0xC4, bytes([0, 0, 0, 0, 0, 17, *[0] * 11, *range(17)]))
        + segment(0xDA, bytes([channels, *(n for name in names for n in (name, 0)), 1, 0, 0]))
        + int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")
        + b"\xff\xd9"
    )


ENCODERS = {
    uid.JPEGBaseline8Bit: lambda pixels: encoded(pixels, "JPEG", quality=95, subsampling=0),
    uid.JPEGLosslessSV1: lossless_jpeg,
    uid.JPEGLossless: lossless_jpeg,
    uid.JPEG2000Lossless: lambda pixels: encoded(pixels, "JPEG2000", no_jp2=True),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
}
