import logging
import struct
import subprocess
import sys
import traceback
import warnings
from io import BytesIO
from unittest.mock import Mock

import imagecodecs
import numpy as np
import pydicom
import pytest
from dicom_files import ENCODERS, PATIENT, as_bytes, dataset, dicom, encoded
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from tubemllm.errors import InputError
from tubemllm.imaging import jpeg
from tubemllm.imaging.picture import open_picture
from tubemllm.imaging.read import read_image, read_mask
from tubemllm.imaging.spacing import AT_DETECTOR, CORRECTED, IN_PATIENT

LOSSLESS = [
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEG2000Lossless,
    uid.JPEGLSLossless,
]
GREY = np.random.default_rng(0).permutation(256 * 5).astype(np.uint8).reshape(32, 40)
WIDE = GREY.astype(np.uint16)
SIGNED = GREY.astype(np.int16)


@pytest.fixture(scope="module")
def colour(photograph):
    return np.ascontiguousarray(photograph[200:500:6, 50:400:6])


def error_of(pixels, expected):
    return np.abs(pixels.astype(int) - np.atleast_3d(expected))


def lut(entries, first=0, bits=16):
    item = dataset(LUTDescriptor=[len(entries), first, bits])
    item["LUTDescriptor"].VR = "US"
    item.add_new("LUTData", "OW", np.asarray(entries, "<u2").tobytes())
    return [item]


@pytest.mark.parametrize("syntax", LOSSLESS, ids=lambda syntax: syntax.keyword)
def test_lossless_syntaxes_lose_nothing(syntax, colour):
    assert np.array_equal(read_image(dicom([colour], syntax)), colour)
    assert not error_of(read_image(dicom([GREY], syntax)), GREY).any()
    for bits in (10, 12, 16):
        cine = open_picture(dicom([WIDE << bits - 8, WIDE << bits - 9], syntax, BitsStored=bits))
        assert not error_of(cine.frame(2), GREY // 2).any()
        assert not error_of(cine.frame(1), GREY).any()


@given(arrays(np.uint16, (5, 7)), st.sampled_from(LOSSLESS))
def test_any_values_read_as_the_same_array_would(pixels, syntax):
    assert np.array_equal(read_image(dicom([pixels], syntax)), read_image(pixels))


def test_big_endian_is_read():
    content = dicom([(WIDE << 4).astype(">u2")], uid.ExplicitVRBigEndian, BitsStored=12)
    assert not error_of(read_image(content), GREY).any()


@pytest.mark.parametrize(
    ("mode", "options", "stated"),
    [
        ("RGB", {}, "YBR_FULL_422"),
        ("RGB", {}, "RGB"),
        ("RGB", {"keep_rgb": True}, "RGB"),
        ("RGB", {"extra": b"\xff\xee\0\x0eAdobe\0d\0\0\0\0\1"}, "YBR_FULL_422"),
        ("L", {}, "MONOCHROME2"),
    ],
    ids=["YBR", "YBR stated as RGB", "RGB", "Adobe", "grey"],
)
def test_baseline_jpeg_keeps_its_colours(colour, mode, options, stated):
    pixels = np.asarray(Image.fromarray(colour).convert(mode))
    stream = encoded(pixels, "JPEG", quality=98, subsampling=0, **options)
    content = dicom([pixels], uid.JPEGBaseline8Bit, [stream], PhotometricInterpretation=stated)
    assert error_of(read_image(content), pixels).mean() < 1.5


@pytest.mark.parametrize("syntax", [LOSSLESS[0], uid.RLELossless, uid.JPEGLosslessSV1])
def test_ybr_becomes_rgb(colour, syntax):
    ybr = np.asarray(Image.fromarray(colour).convert("YCbCr"))
    content = dicom([ybr], syntax, PhotometricInterpretation="YBR_FULL")
    assert error_of(read_image(content), colour).max() <= 3


def test_colour_planes_and_deep_colour_are_read(colour):
    planes = colour.transpose(2, 0, 1).reshape(colour.shape)
    assert np.array_equal(read_image(dicom([planes], PlanarConfiguration=1)), colour)
    assert np.array_equal(read_image(dicom([colour * np.uint16(16)], BitsStored=12)), colour)


def test_a_palette_is_looked_up():
    palette = np.random.default_rng(0).integers(0, 256, (256, 3), np.uint8)
    attributes = {"PhotometricInterpretation": "PALETTE COLOR"}
    for name, entries in zip(("Red", "Green", "Blue"), palette.T, strict=True):
        attributes[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        attributes[f"{name}PaletteColorLookupTableData"] = (entries * np.uint16(257)).tobytes()
    assert np.array_equal(read_image(dicom([GREY], **attributes)), palette[GREY])


WINDOW = {"WindowCenter": 1512, "WindowWidth": 1021}
GREY_SCALES = {
    "MONOCHROME1": (255 - GREY, {"PhotometricInterpretation": "MONOCHROME1"}),
    "12 bits stated as 16": (WIDE * 16, {}),
    "litter above the stored bits": (WIDE * 16 + 0x8000, {"BitsStored": 12}),
    "signed": (SIGNED * 16 - 2048, {"BitsStored": 12}),
    "signed with an offset": (SIGNED * 16 - 1024, {}),
    "signed but positive": (SIGNED * 16, {}),
    "window": (WIDE * 4 + 1002, WINDOW),
    "two windows": (WIDE * 4 + 1002, {"WindowCenter": [1512, 9], "WindowWidth": [1021, 9]}),
    "exact window": (WIDE * 4 + 1002, {**WINDOW, "VOILUTFunction": "LINEAR_EXACT"}),
    "window of no width": (GREY, {"WindowCenter": 0, "WindowWidth": 0}),
    "empty window": (GREY, {"WindowCenter": None, "WindowWidth": None}),
    "inverted window": (2022 - WIDE * 4, {**WINDOW, "PhotometricInterpretation": "MONOCHROME1"}),
    "rescale": (SIGNED * 2 - 99, {**WINDOW, "RescaleSlope": 2, "RescaleIntercept": 1200}),
    "negative slope": (255 - GREY, {"RescaleSlope": -1, "RescaleIntercept": 255}),
    "VOI LUT": (355 - WIDE, {"VOILUTSequence": lut(range(4080, -1, -16), 100, 12)}),
    "modality LUT": (255 - GREY, {"ModalityLUTSequence": lut(range(255, -1, -1))}),
    "LUT for subtraction": (
        GREY,
        {"ModalityLUTSequence": lut(np.arange(256) ** 2), "PixelIntensityRelationship": "LOG"},
    ),
    "LUT of what is ready for display": (
        GREY,
        {"ModalityLUTSequence": lut(np.arange(256) ** 2), "PixelIntensityRelationship": "DISP"},
    ),
    "enhanced window": (
        WIDE * 4 + 1002,
        {"SharedFunctionalGroupsSequence": [dataset(FrameVOILUTSequence=[dataset(**WINDOW)])]},
    ),
}


@pytest.mark.parametrize("name", GREY_SCALES)
def test_grey_scales_give_the_same_picture(name):
    stored, attributes = GREY_SCALES[name]
    for frames in ([stored], [stored, stored]):
        assert error_of(open_picture(dicom(frames, **attributes)).frame(1), GREY).max() <= 1


@pytest.mark.parametrize(
    "display",
    [
        {"WindowCenter": 2048, "WindowWidth": 4096},
        {"WindowCenter": 250, "WindowWidth": 40},
        {"WindowCenter": 250, "WindowWidth": 200, "VOILUTFunction": "SIGMOID"},
        {"VOILUTSequence": lut(np.arange(512) // 64, bits=8)},
        {"RescaleSlope": 0.01, "RescaleIntercept": -1000},
    ],
    ids=["wide", "narrow", "sigmoid", "coarse LUT", "rescale"],
)
def test_display_settings_cost_the_analysis_no_grey_level(display):
    for stored, kind in ((WIDE * 2, "MONOCHROME2"), (1023 - WIDE * 2, "MONOCHROME1")):
        for frames in ([stored], [stored, stored]):
            content = dicom(frames, BitsStored=10, PhotometricInterpretation=kind, **display)
            assert not error_of(open_picture(content).pixels(1), GREY).any()


def test_the_frames_of_a_cine_share_their_grey_scale():
    picture = open_picture(dicom([WIDE * 16, WIDE * 4]))
    assert picture.pixels(2)[..., 0] == pytest.approx(GREY / 4, abs=0.3)


ROWS, COLUMNS = np.mgrid[1:33, 1:41]
RECTANGLE = {
    "ShutterUpperHorizontalEdge": 5,
    "ShutterLowerHorizontalEdge": 20,
    "ShutterLeftVerticalEdge": 3,
    "ShutterRightVerticalEdge": 30,
}
IN_RECTANGLE = (ROWS >= 5) & (ROWS <= 20) & (COLUMNS >= 3) & (COLUMNS <= 30)
CIRCLE = {"CenterOfCircularShutter": [12, 25], "RadiusOfCircularShutter": 10}


@pytest.mark.parametrize(
    ("attributes", "visible"),
    [
        ({"ShutterShape": "RECTANGULAR", **RECTANGLE}, IN_RECTANGLE),
        (
            {"ShutterShape": ["CIRCULAR", "RECTANGULAR"], **CIRCLE, **RECTANGLE},
            IN_RECTANGLE & (np.hypot(ROWS - 12, COLUMNS - 25) <= 10),
        ),
        (
            {"ShutterShape": "CIRCULAR", "PixelAspectRatio": [2, 1], **CIRCLE},
            np.hypot(2 * (ROWS - 12), COLUMNS - 25) <= 10,
        ),
        (
            {"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": [1, 1, 1, 30, 30, 30]},
            (ROWS <= COLUMNS) & (COLUMNS <= 30),
        ),
        (
            {
                "SharedFunctionalGroupsSequence": [
                    dataset(
                        FrameDisplayShutterSequence=[
                            dataset(ShutterShape="RECTANGULAR", **RECTANGLE)
                        ]
                    )
                ]
            },
            IN_RECTANGLE,
        ),
        ({"ShutterShape": "RECTANGULAR", **dict.fromkeys(RECTANGLE, 0)}, ROWS > 0),
        ({"ShutterShape": "CIRCULAR", **CIRCLE, "RadiusOfCircularShutter": 99}, ROWS > 0),
        (RECTANGLE, ROWS > 0),
    ],
)
def test_what_is_behind_the_shutter_is_black(attributes, visible):
    picture = open_picture(dicom([GREY], WindowCenter=128, WindowWidth=256, **attributes))
    for pixels in (picture.frame(), picture.pixels()):
        assert not error_of(pixels, GREY * visible).any()
    assert ("shutter_applied" not in picture.warnings) == visible.all()


@pytest.mark.parametrize("channels", [1, 0], ids=["grey", "colour"])
def test_12_bit_jpeg_is_read_unless_it_has_lost_data(photograph, channels):
    pixels = photograph[200:397, 50:253]
    pixels = np.ascontiguousarray(pixels[..., 0] if channels else pixels)
    deep = pixels * np.uint16(16)
    whole = imagecodecs.jpeg8_encode(deep, 98, bitspersample=12, subsampling="444")
    streams = [whole, whole[:-900], whole[:-900] + whole[-2:], whole[:2000] + whole[2512:]]
    space = "MONOCHROME2" if channels else "YBR_FULL"
    picture = open_picture(
        dicom(
            [deep] * 4,
            uid.JPEGExtended12Bit,
            streams,
            BitsStored=12,
            PhotometricInterpretation=space,
        )
    )
    assert error_of(picture.frame(1), pixels).max() <= 1
    for number in (2, 3, 4):
        with pytest.raises(InputError, match="truncated or damaged"):
            picture.frame(number)


@pytest.mark.parametrize("predictor", [1, 4, 7])
def test_a_lossless_frame_that_lost_a_few_bytes_is_refused_and_a_mid_grey_one_is_not(predictor):
    noisy = np.random.default_rng(0).integers(2000, 2100, (64, 400), np.uint16)
    noisy[-8:] = 2048
    whole = imagecodecs.jpeg8_encode(noisy, lossless=True, predictor=predictor, bitspersample=12)
    streams = [whole, whole[:3000] + whole[3064:]]
    picture = open_picture(dicom([noisy] * 2, uid.JPEGLossless, streams, BitsStored=12))
    assert np.array_equal(picture.pixels(1), open_picture(noisy).pixels())
    with pytest.raises(InputError, match="truncated or damaged"):
        picture.frame(2)


def test_a_jpeg_with_restart_markers_is_read_unless_some_are_lost(colour):
    whole = encoded(colour, "JPEG", quality=98, keep_rgb=True, restart_marker_rows=1)
    bare = whole.replace(b"Adobe", b"Other").replace(b"\xff\xee", b"\xff\xfe", 1)
    picture = open_picture(
        dicom([colour] * 2, uid.JPEGBaseline8Bit, [bare, bare[:-1500] + bare[-2:]])
    )
    assert error_of(picture.frame(1), colour).mean() < 1.5
    with pytest.raises(InputError, match="truncated or damaged"):
        picture.frame(2)


def test_deep_colour_jpeg_2000_is_read(colour):
    deep = colour * np.uint16(16)
    stream = imagecodecs.jpeg2k_encode(deep, codecformat="j2k", bitspersample=12, reversible=True)
    content = dicom([deep], uid.JPEG2000Lossless, [stream], BitsStored=12)
    assert np.array_equal(read_image(content), colour)


@pytest.mark.parametrize(
    ("syntax", "decoder"),
    [(uid.JPEGBaseline8Bit, "decode_common"), (uid.JPEGLosslessSV1, "decode_any")],
    ids=["lossy", "lossless"],
)
def test_a_frame_is_decoded_once_for_analysis_and_display(monkeypatch, syntax, decoder):
    monkeypatch.setattr(jpeg, decoder, counted := Mock(wraps=getattr(jpeg, decoder)))
    picture = open_picture(dicom([GREY], syntax, **WINDOW))
    assert picture.pixels().shape == picture.frame().shape
    assert counted.call_count == 1


def test_a_sigmoid_window_follows_the_standard():
    content = dicom([GREY], WindowCenter=100, WindowWidth=80, VOILUTFunction="SIGMOID")
    expected = 255 / (1 + np.exp(-4 * (GREY - 100.0) / 80))
    assert error_of(open_picture(content).frame(), expected).max() <= 0.5


def test_a_file_without_preamble_or_extension_is_read(tmp_path):
    header = pydicom.dcmread(BytesIO(dicom([GREY], ImageType="ORIGINAL")))
    del header.file_meta
    header.preamble = None
    header.save_as(tmp_path / "IM0001", implicit_vr=True)
    assert not error_of(read_image(tmp_path / "IM0001"), GREY).any()


def test_a_mask_may_be_dicom_but_not_a_cine():
    mask = (GREY > 200).astype(np.uint8)
    assert np.array_equal(read_mask(dicom([mask])), mask)
    with pytest.raises(InputError, match="2 frames"):
        read_mask(dicom([mask, mask]))


DETECTOR = {"ImagerPixelSpacing": [0.3, 0.15]}
DISTANCES = {"DistanceSourceToDetector": 1200, "DistanceSourceToPatient": 800}


def enhanced(where, **macros):
    groups = dataset(**{f"{name}Sequence": [dataset(**item)] for name, item in macros.items()})
    return {f"{where}FunctionalGroupsSequence": [groups]}


@pytest.mark.parametrize(
    ("attributes", "row_mm", "source"),
    [
        ({"PixelSpacing": [0.2, 0.1]}, 0.2, IN_PATIENT),
        ({"PixelSpacing": [0.24, 0.12], **DETECTOR, **DISTANCES}, 0.24, IN_PATIENT),
        (DETECTOR, 0.3, AT_DETECTOR),
        ({"PixelSpacing": [0.3001, 0.15], **DETECTOR}, 0.3, AT_DETECTOR),
        ({"PixelSpacing": [0.3, 0.15], **DETECTOR, **DISTANCES}, 0.2, CORRECTED),
        ({"PixelSpacing": [0, 0], **DETECTOR}, 0.3, AT_DETECTOR),
        ({"EstimatedRadiographicMagnificationFactor": 1.25, **DETECTOR}, 0.24, CORRECTED),
        ({"EstimatedRadiographicMagnificationFactor": 1, **DETECTOR, **DISTANCES}, 0.2, CORRECTED),
        ({**DETECTOR, **DISTANCES, "DistanceSourceToPatient": 0}, 0.3, AT_DETECTOR),
        ({**DETECTOR, **DISTANCES, "DistanceSourceToPatient": 80}, 0.3, AT_DETECTOR),
        ({**DETECTOR, **DISTANCES, "DistanceSourceToPatient": 1300}, 0.3, AT_DETECTOR),
        (enhanced("Shared", PixelMeasures={"PixelSpacing": [0.2, 0.1]}), 0.2, IN_PATIENT),
        (
            enhanced("Shared", FramePixelDataProperties=DETECTOR)
            | enhanced(
                "PerFrame",
                XRayGeometry={"DistanceSourceToDetector": 1200, "DistanceSourceToIsocenter": 800},
            ),
            0.2,
            CORRECTED,
        ),
        (
            enhanced(
                "PerFrame",
                FramePixelDataProperties=DETECTOR,
                ProjectionPixelCalibration={"ObjectPixelSpacingInCenterOfBeam": [0.25, 0.125]},
            ),
            0.25,
            CORRECTED,
        ),
    ],
)
def test_spacing_says_where_it_comes_from(attributes, row_mm, source):
    spacing = open_picture(dicom([GREY], **attributes)).spacing
    assert (spacing.row_mm, spacing.column_mm) == pytest.approx((row_mm, row_mm / 2))
    assert spacing.source == source


@pytest.mark.parametrize("sides", [None, [0, 0], [1, 1], [-0.2, 0.2], [200, 200]])
def test_placeholders_are_no_spacing(sides):
    picture = open_picture(dicom([GREY], PixelSpacing=sides, **DISTANCES))
    assert picture.spacing is None
    assert picture.ignores_spacing == any(sides or ())


def test_a_decimal_comma_is_read_and_nonsense_is_not():
    content = dicom([GREY], PixelSpacing=["0.25", "0.25"])
    assert open_picture(content.replace(b"0.25", b"0,25")).spacing.row_mm == 0.25
    assert open_picture(content.replace(b"0.25", b"none")).spacing is None


@pytest.mark.parametrize("number", [0, -1, 4, 1.5])
def test_a_frame_out_of_range_names_the_range(number):
    with pytest.raises(InputError, match="frames are 1 to 3"):
        open_picture(dicom([GREY] * 3)).frame(number)
    with pytest.raises(InputError, match="only frame is 1"):
        open_picture(GREY).frame(number)


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_a_corrupt_frame_leaves_the_others(syntax):
    good = ENCODERS[syntax](GREY)
    of_another_size = ENCODERS[syntax](GREY[:20])
    for bad in (bytes(64), good[: len(good) // 2], of_another_size):
        picture = open_picture(dicom([GREY] * 3, syntax, [bad, good, good]))
        with pytest.raises(InputError, match="frame 1 is truncated or damaged"):
            picture.frame(1)
        assert picture.best_frame() == 2
        assert error_of(picture.frame(3), GREY).mean() < 3
    with pytest.raises(InputError, match="all of its 2 frames"):
        read_image(dicom([GREY] * 2, syntax, [bytes(64)] * 2))


@pytest.mark.parametrize("has_offsets", [True, False])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLosslessSV1])
def test_a_cine_that_was_cut_short_keeps_its_first_frames(syntax, has_offsets):
    header = pydicom.dcmread(BytesIO(dicom([GREY] * 6, syntax)))
    if syntax.is_encapsulated:
        header.PixelData = encapsulate([ENCODERS[syntax](GREY)] * 6, has_bot=has_offsets)
    content = as_bytes(header)
    picture = open_picture(content[: len(content) * 2 // 3])
    assert not error_of(picture.frame(2), GREY).any()
    with pytest.raises(InputError, match="frame 6"):
        picture.frame(6)


def without_image(kind):
    header = dataset(SOPClassUID=kind, SOPInstanceUID="1.2.3", PatientName=PATIENT)
    header.file_meta = pydicom.FileMetaDataset(dataset(TransferSyntaxUID=LOSSLESS[1]))
    return as_bytes(header)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (without_image(uid.BasicTextSRStorage), r"without an image \(Basic Text SR\)"),
        (without_image(uid.MediaStorageDirectoryStorage), "DICOMDIR"),
        (dicom([GREY], Rows=10_001, Columns=10_000), "100 megapixels"),
        (dicom([GREY])[: -GREY.size - 12], "ends before its pixels"),
        (dicom([GREY], NumberOfFrames=2**30), "damaged"),
        (dicom([GREY.astype(np.uint32)]), "up to 16 bits"),
        (dicom([GREY], uid.MPEG2MPML, [bytes(8)]), r"compression \(MPEG2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_are_refused_on_opening(content, cause):
    with pytest.raises(InputError, match=cause):
        open_picture(content)


def everything_said_about(content):
    """The result's repr, or the traceback, with all warnings and log records."""
    records = []
    handler = logging.Handler()
    handler.emit = lambda record: records.append(handler.format(record))
    logging.getLogger("pydicom").addHandler(handler)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            picture = open_picture(content)
            assert picture.frame(picture.best_frame()).dtype == np.uint8
            said = repr(picture)
        except InputError as error:
            said = "".join(traceback.format_exception(error))
    logging.getLogger("pydicom").removeHandler(handler)
    return said, [*records, *caught]


@pytest.mark.parametrize("element", [b"\x28\0\x08\0IS", b"\x28\0\x04\0CS", b"\2\0\x10\0UI"])
def test_a_name_in_the_wrong_place_is_not_quoted(element):
    content = dicom([GREY])
    start = content.index(element) + 6
    end = start + 2 + struct.unpack_from("<H", content, start)[0]
    said, noise = everything_said_about(
        content[:start] + struct.pack("<H", 14) + PATIENT.encode() + b" " + content[end:]
    )
    assert "InputError" in said
    assert "Hidden" not in said
    assert not noise


CINE = dicom([GREY] * 2, uid.JPEGBaseline8Bit, PixelSpacing=[0.2, 0.2], **WINDOW)


@given(st.dictionaries(st.integers(132, 700), st.integers(0, 255), min_size=1, max_size=6))
def test_any_damage_gives_a_picture_or_a_discreet_error(changes):
    content = bytearray(CINE)
    for place, value in changes.items():
        content[place] = value
    said, noise = everything_said_about(bytes(content))
    assert "Hidden" not in said
    assert not noise


def test_other_files_do_not_import_pydicom():
    code = (
        "import sys; from tubemllm.imaging import read; "
        "read.read_image(read.sample_photograph()); sys.exit('pydicom' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_standards_lossless_frame_equals_its_original(shared):
    names = "xa_jpeg_lossless.dcm", "xa_uncompressed.dcm"
    compressed, original = (read_image(shared / "data" / "dicom" / name) for name in names)
    assert original.std() > 10
    assert np.array_equal(compressed, original)


def test_a_deflated_file_is_not_inflated_without_limit(monkeypatch):
    content = dicom([np.zeros((500, 500), np.uint8)] * 8, uid.DeflatedExplicitVRLittleEndian)
    monkeypatch.setattr("tubemllm.imaging.dicom.file.LARGEST_INFLATED", 10**6)
    with pytest.raises(InputError, match="deflated from over 1 MB"):
        open_picture(content)
