import struct
import warnings
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps
from skimage import data

from tubemllm.datasets.drawn import draw_angiogram
from tubemllm.errors import InputError
from tubemllm.imaging.picture import open_picture
from tubemllm.imaging.read import open_mask, read_image, read_mask, require_same_size

LZW = [cv2.IMWRITE_TIFF_COMPRESSION, 5]


@pytest.fixture(scope="module")
def photo():
    return np.ascontiguousarray(data.retina()[::8, ::7])


@pytest.fixture(scope="module")
def mask():
    canvas = np.zeros((120, 160), np.uint8)
    for index, width in enumerate((1, 2, 3, 5, 9)):
        cv2.line(canvas, (10, 8 + 20 * index), (150, 25 + 21 * index), 1, width)
    return canvas > 0


def saved(path, pixels, **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, **options)
    return path


def coloured(mask, colour):
    return mask[..., None] * np.array(colour, np.uint8)


def as_rgb(grey):
    return np.dstack([grey] * 3)


def deepened(pixels, bits):
    return (pixels / 255 * (2**bits - 1)).round().astype(np.uint16)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def exif_with(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.mark.parametrize("extension", ["png", "tif", "bmp", "ppm", "webp"])
def test_lossless_formats_agree(tmp_path, photo, extension):
    path = saved(tmp_path / f"œil 眼.{extension}", photo, lossless=True)
    assert_same(read_image(str(path)), photo)
    assert_same(read_image(path.read_bytes()), photo)


@pytest.mark.parametrize(("name", "mode"), [("a.jpg", "RGB"), ("a.jpg", "CMYK"), ("a.tif", "CMYK")])
def test_jpeg_and_cmyk_keep_their_colours(tmp_path, photo, name, mode):
    options = {"quality": 95, "subsampling": 0} if name == "a.jpg" else {}
    path = saved(tmp_path / name, Image.fromarray(photo).convert(mode), **options)
    assert np.abs(read_image(path).astype(int) - photo).mean() < 2


@pytest.mark.parametrize("extension", ["png", "pgm", "gif", "tif"])
def test_grey_fills_three_channels(tmp_path, photo, extension):
    grey = photo[..., 0]
    assert_same(read_image(saved(tmp_path / f"a.{extension}", grey)), as_rgb(grey))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_palette_is_looked_up(tmp_path, photo, name):
    image = Image.fromarray(photo).quantize()
    assert_same(read_image(saved(tmp_path / name, image)), np.asarray(image.convert("RGB")))


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize("extension", ["png", "tif", "pnm"])
def test_16_bit_files_lose_nothing(tmp_path, photo, extension, bits):
    path = tmp_path / f"a.{extension}"
    options = LZW if extension == "tif" else []
    cv2.imwrite(path, deepened(photo, bits)[..., ::-1], options)
    assert_same(read_image(path), photo)
    assert_same(read_image(path.read_bytes()), photo)
    cv2.imwrite(path, deepened(photo, bits)[..., 0], options)
    assert_same(read_image(path), as_rgb(photo[..., 0]))


@pytest.mark.parametrize(
    "write",
    [
        lambda path, rgb: tifffile.imwrite(path, deepened(rgb, 12), compression="zlib"),
        lambda path, rgb: tifffile.imwrite(path, deepened(rgb, 16), byteorder=">", bigtiff=True),
        lambda path, rgb: tifffile.imwrite(path, rgb / 255, photometric="rgb"),
        lambda path, rgb: tifffile.imwrite(
            path, deepened(rgb, 12).transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
        ),
        lambda path, rgb: saved(path, rgb, compression="tiff_lzw"),
        lambda path, rgb: tifffile.imwrite(
            path, (rgb / 255).astype(np.float32), photometric="rgb", compression="zlib", predictor=3
        ),
        lambda path, rgb: tifffile.imwrite(path, deepened(rgb, 16), compression="zstd"),
        lambda path, rgb: tifffile.imwrite(path, rgb, byteorder=">", bigtiff=True, tile=(64, 64)),
        lambda path, rgb: tifffile.imwrite(
            path,
            np.moveaxis(deepened(rgb, 16), 2, 0),
            photometric="rgb",
            planarconfig="separate",
            compression="lzw",
        ),
        lambda path, rgb: tifffile.imwrite(
            path,
            deepened(np.dstack([rgb, rgb[..., 2] // 9]), 16),
            photometric="rgb",
            extrasamples=[0],
        ),
    ],
    ids=[
        "deflate",
        "big",
        "float",
        "planar",
        "8-bit LZW",
        "predictor 3",
        "ZSTD",
        "big-endian tiles",
        "LZW planes",
        "spare sample",
    ],
)
def test_tiff_layouts_agree(tmp_path, photo, write):
    write(tmp_path / "a.tif", photo)
    assert_same(read_image(tmp_path / "a.tif"), photo)


def test_a_ppm_may_state_12_bits(photo):
    header = f"P6 {photo.shape[1]} {photo.shape[0]} 4095\n".encode()
    assert_same(read_image(header + deepened(photo, 12).astype(">u2").tobytes()), photo)


@given(st.integers(1, 600), st.sampled_from(["L", "P", "RGB", "CMYK", "RGBA"]))
def test_conversion_in_bands_leaves_no_seam(height, mode):
    noise = np.random.default_rng(height).integers(0, 256, (height, 3, 4), np.uint8)
    image = Image.fromarray(noise if mode == "RGBA" else noise[..., :3]).convert(mode)
    shown = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    assert np.abs(read_image(image) - np.asarray(shown, int)[..., :3]).max() <= 1


@pytest.mark.parametrize("where", ["after", "in a SubIFD"])
@pytest.mark.parametrize("marked", [1, 0])
@pytest.mark.parametrize("bits", [8, 16])
def test_the_full_picture_is_read_and_not_the_thumbnail(tmp_path, photo, where, marked, bits):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        subifds = int(where != "after")
        tiff.write(photo[::4, ::4], subfiletype=marked, subifds=subifds, metadata=None)
        tiff.write(photo if bits == 8 else deepened(photo, 16), metadata=None)
    assert_same(read_image(tmp_path / "a.tif"), photo)


def test_a_jpeg_tiff_is_read_unless_it_is_cut_short(tmp_path, photo):
    tifffile.imwrite(tmp_path / "a.tif", photo, compression="jpeg")
    whole = (tmp_path / "a.tif").read_bytes()
    assert np.abs(read_image(whole).astype(int) - photo).mean() < 3
    with pytest.raises(InputError, match="truncated or damaged"):
        read_image(whole[:-500])


def test_a_white_is_zero_tiff_is_inverted(tmp_path, photo):
    grey = photo[..., 0]
    tifffile.imwrite(tmp_path / "a.tif", deepened(255 - grey, 16), photometric="miniswhite")
    assert_same(read_image(tmp_path / "a.tif"), as_rgb(grey))


def test_previews_are_not_further_pages(tmp_path, photo):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(photo)
        tiff.write(photo[::4, ::4], subfiletype=1)
    assert_same(read_image(tmp_path / "a.tif"), photo)
    preview = Image.fromarray(photo[::4, ::4])
    path = saved(tmp_path / "a.jpg", photo, format="MPO", save_all=True, append_images=[preview])
    assert read_image(path).shape == photo.shape


def test_transparent_parts_become_black(tmp_path, photo):
    alpha = np.full(photo.shape[:2], 255, np.uint8)
    alpha[:80] = 0
    rgba, expected = np.dstack([photo, alpha]), photo * (alpha > 0)[..., None]
    cv2.imwrite(
        tmp_path / "deep.png", np.dstack([deepened(photo, 12)[..., ::-1], deepened(alpha, 16)])
    )
    for source in (rgba, rgba / 255, saved(tmp_path / "a.png", rgba), tmp_path / "deep.png"):
        assert_same(read_image(source), expected)
    assert_same(read_image(Image.fromarray(rgba[..., [0, 3]])), as_rgb(expected[..., 0]))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("extension", ["jpg", "png", "tif"])
def test_exif_rotation_is_applied(tmp_path, photo, extension, orientation):
    path = saved(tmp_path / f"a.{extension}", photo, exif=exif_with(orientation))
    with Image.open(path) as shown, Image.open(path) as image:
        expected = np.asarray(ImageOps.exif_transpose(shown))
        assert expected.shape[0] == photo.shape[orientation > 4]
        for source in (path, image, image):
            assert_same(read_image(source), expected)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_a_16_bit_tiff_is_rotated_once(tmp_path, photo, compression):
    grey = photo[..., 0]
    path = saved(tmp_path / "a.tif", deepened(grey, 16), exif=exif_with(6), compression=compression)
    assert_same(read_image(path), as_rgb(np.rot90(grey, -1)))


@pytest.mark.parametrize(
    "encode",
    [
        lambda rgb: rgb.astype(np.int64),
        lambda rgb: deepened(rgb, 12).astype(np.int16),
        lambda rgb: rgb.astype(np.uint16) << 8,
        lambda rgb: rgb.astype(np.float32),
        lambda rgb: (rgb / 255).astype(np.float16),
        np.asfortranarray,
        Image.fromarray,
    ],
)
def test_arrays_agree(photo, encode):
    assert_same(read_image(encode(photo)), photo)


@pytest.mark.parametrize("bits", [9, 10, 12, 14])
@pytest.mark.parametrize("stray", ["hot pixel", "text", "smooth text", "margin"])
def test_what_is_far_brighter_than_the_picture_does_not_set_its_scale(photo, bits, stray):
    grey, cover = photo[..., 0], np.zeros(photo.shape[:2], np.uint8)
    if "text" in stray:
        cv2.putText(cover, "LAO 30", (55, 120), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2)
        cover = cv2.blur(cover, (2, 2)) if "smooth" in stray else (cover > 127) * np.uint8(255)
    else:
        cover[np.s_[:60] if stray == "margin" else np.s_[0, 0]] = 255
    deep = np.maximum(grey.astype(np.uint16) << bits - 8, cover * np.uint16(257))
    for source in (deep, deep.astype(np.float32)):
        found = open_picture(source).pixels()[..., 0]
        errors = np.abs(found - grey.astype(int))
        assert errors[cv2.dilate(cover, np.ones((3, 3))) == 0].max() < 1
        assert stray == "margin" or errors[cover > 0].mean() < 8


@pytest.mark.parametrize("offset", [0, 30_000])
def test_analysis_gets_every_level_of_a_deep_picture(offset):
    ramp = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    picture = open_picture(ramp + np.uint16(offset))
    assert picture.pixels()[..., 0] == pytest.approx(ramp * (255 / 4095), abs=1e-3)
    assert_same(picture.frame()[..., 0], deepened(ramp / 4095 * 255, 8).astype(np.uint8))


def test_each_jpeg_is_decoded_once(tmp_path, photo, monkeypatch):
    path = saved(tmp_path / "a.jpg", photo)
    with Image.open(path) as image:
        expected = np.asarray(image)
    monkeypatch.setattr("PIL.JpegImagePlugin.JpegImageFile.load", None)
    assert_same(read_image(path), expected)


def test_grey_arrays_agree(photo):
    for grey in (photo[..., 0], photo[..., :1]):
        assert_same(read_image(grey), as_rgb(photo[..., 0]))


def test_an_rgb_array_is_not_copied(photo):
    assert np.shares_memory(read_image(photo), photo)


def test_floats_that_overshoot_a_little_are_clipped():
    assert read_image(np.array([[-0.02, 0.2, 1.03]]))[0, :, 0].tolist() == [0, 51, 255]


@pytest.mark.parametrize("read", [read_image, read_mask])
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.full((8, 8), np.nan), "NaN"),
        (np.zeros((0, 8)), "empty"),
        (np.zeros((3, 8, 8)), "channel-first"),
        (np.zeros((8, 8, 2)), r"\(8, 8, 2\)"),
        (np.zeros((1, 8, 8, 3)), r"\(1, 8, 8, 3\)"),
        (np.zeros((8, 8), complex), "complex"),
        (np.array([[-900, 900]]), "negative"),
        (np.array([[-2.0, 2.0]]), "-2"),
        (np.broadcast_to(0, (10_001, 10_000)), "100 megapixels"),
        (None, "NoneType"),
        (b"", "empty"),
        (b"<html>", "not an image"),
    ],
)
def test_unusable_arrays_are_refused(read, source, cause):
    with pytest.raises(InputError, match=cause):
        read(source)


@pytest.mark.parametrize(
    ("prepare", "cause"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.mkdir(), "is a folder"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.write_text("<html>"), "not an image"),
        (lambda path: path.write_bytes(bytes(128) + b"DICM"), "DICOM without an image"),
    ],
)
def test_unusable_files_are_refused_by_name(tmp_path, prepare, cause):
    prepare(tmp_path / "eye.png")
    with pytest.raises(InputError, match=rf"eye\.png: .*{cause}"):
        read_image(tmp_path / "eye.png")


@pytest.mark.parametrize(
    ("extension", "bits"),
    [(extension, 8) for extension in ("png", "jpg", "tif", "bmp", "ppm", "webp")]
    + [(extension, 16) for extension in ("png", "tif", "ppm")],
)
def test_half_a_file_is_refused(tmp_path, photo, extension, bits):
    path = tmp_path / f"a.{extension}"
    cv2.imwrite(path, photo if bits == 8 else deepened(photo, bits))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="truncated or damaged"):
        read_image(path)


@pytest.mark.parametrize("options", [{}, {"progressive": True}], ids=str)
def test_a_jpeg_that_lost_data_is_refused_and_one_with_spare_bytes_is_not(tmp_path, photo, options):
    whole = saved(tmp_path / "a.jpg", photo, quality=95, **options).read_bytes()
    start, end = whole[:-1500], whole[-1500 + 512 :]
    for damaged in (start + end, start + bytes(512) + end, start + whole[-2:]):
        with pytest.raises(InputError, match="truncated or damaged"):
            read_image(damaged)
    for padded in (whole[:-2] + bytes(40) + whole[-2:], whole + bytes(40)):
        assert np.array_equal(read_image(padded), read_image(whole))


@pytest.mark.parametrize("extension", ["tif", "gif", "png", "webp"])
def test_stacks_are_refused(tmp_path, photo, extension):
    more = [Image.fromarray(255 - photo), Image.fromarray(photo // 2)]
    with pytest.raises(InputError, match="stack of 3"):
        read_image(saved(tmp_path / f"a.{extension}", photo, save_all=True, append_images=more))


@pytest.mark.parametrize(
    ("height", "cause"),
    [(9_500, "truncated"), (10_001, "100 megapixels"), (50_000, "100 megapixels")],
)
def test_size_is_judged_from_the_header_without_warnings(tmp_path, height, cause):
    path = saved(tmp_path / "a.png", np.zeros((8, 8), np.uint8))
    png = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 10_000, height) + png[24:29]
    path.write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        pytest.raises(InputError, match=cause),
    ):
        read_image(path)
    assert not caught


MASK_ENCODINGS = {
    "1-bit": lambda mask: mask,
    "0/1": lambda mask: mask.astype(np.uint8),
    "0/255": lambda mask: mask * np.uint8(255),
    "3/253": lambda mask: mask * np.uint8(250) + np.uint8(3),
    "16-bit 0/1": lambda mask: mask.astype(np.uint16),
    "16-bit": lambda mask: mask * np.uint16(65535),
    "white": lambda mask: coloured(mask, (255, 255, 255)),
    "blue": lambda mask: coloured(mask, (0, 0, 128)),
    "viridis": lambda mask: coloured(mask, (253, 231, 37)) + coloured(~mask, (68, 1, 84)),
    "palette": lambda mask: Image.fromarray(coloured(mask, (128, 0, 0))).quantize(2),
    "opaque": lambda mask: coloured(mask, (1, 1, 1, 0)) + np.uint8([0, 0, 0, 255]),
    "white layer": lambda mask: coloured(mask, (0, 0, 0, 255)) + np.uint8([255, 255, 255, 0]),
    "black layer": lambda mask: coloured(mask, (0, 0, 0, 255)),
    "translucent layer": lambda mask: coloured(mask, (255, 0, 0, 100)),
}


@pytest.mark.parametrize("encoding", MASK_ENCODINGS)
@pytest.mark.parametrize("extension", ["png", "tif"])
def test_mask_encodings_agree(tmp_path, mask, encoding, extension):
    pixels = MASK_ENCODINGS[encoding](mask)
    assert_same(read_mask(pixels), mask)
    path = saved(tmp_path / f"a.{extension}", pixels)
    assert_same(read_mask(path), mask)
    assert_same(read_mask(path.read_bytes()), mask)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
def test_vessels_are_the_minority(mask, dtype):
    nothing = np.zeros_like(mask)
    for pixels, expected, codes in (
        (mask, mask, []),
        (~mask, mask, ["mask_inverted"]),
        (nothing, nothing, ["mask_empty"]),
        (~nothing, nothing, ["mask_inverted", "mask_empty"]),
    ):
        found = open_mask(pixels.astype(dtype))
        assert_same(found.mask, expected)
        assert found.warnings == codes


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 0, 0), (0, 0, 255), (90, 90, 90)])
def test_dark_vessels_on_white_are_inverted(tmp_path, mask, colour):
    pixels = coloured(mask, colour) + coloured(~mask, (255, 255, 255))
    for name, most_wrong in (("a.png", 0), ("a.tif", 0), ("a.gif", 0), ("a.jpg", 0.01)):
        found, codes = open_mask(
            saved(tmp_path / name, pixels, **{"quality": 90} if most_wrong else {})
        )
        assert (found != mask).sum() <= most_wrong * mask.sum()
        assert "mask_inverted" in codes


def test_a_boolean_tiff_gives_its_true_pixels(tmp_path, mask):
    for expected in (mask, mask & False):
        tifffile.imwrite(tmp_path / "a.tif", expected)
        assert_same(read_mask(tmp_path / "a.tif"), expected)


def as_every_file_type(folder, probability):
    tifffile.imwrite(folder / "float.tif", probability.astype(np.float32))
    cv2.imwrite(folder / "deep.png", (probability * 65535).round().astype(np.uint16))
    grey = (probability * 255).round().astype(np.uint8)
    files = saved(folder / "a.png", grey), saved(folder / "rgb.png", as_rgb(grey))
    return [probability, probability * 255, folder / "float.tif", folder / "deep.png", *files]


@pytest.mark.parametrize(("floor", "peak"), [(0, 1), (0, 0.45), (0.2, 0.9), (0.3, 0.8), (1, 0)])
@pytest.mark.parametrize("blur", [1, 3])
def test_a_map_is_cut_at_the_threshold_whatever_its_file_type(tmp_path, mask, floor, peak, blur):
    soft = cv2.GaussianBlur(np.pad(mask, 60).astype(float), None, blur).clip(0, 1)
    stored = ((floor + (peak - floor) * soft) * 255).round() / 255
    probability = stored if peak > floor else 1 - stored
    for source in as_every_file_type(tmp_path, stored):
        found, codes = open_mask(source)
        assert_same(found, probability > 0.5)
        assert "mask_thresholded" in codes
        assert ("mask_empty" in codes, "mask_inverted" in codes) == (peak == 0.45, peak == 0)
        assert_same(read_mask(source, 0.35), probability > 0.35)


def test_a_constant_map_is_empty(tmp_path):
    for source in as_every_file_type(tmp_path, np.full((40, 50), 0.003)):
        assert "mask_empty" in open_mask(source).warnings


def test_a_threshold_cuts_votes_and_leaves_a_plain_mask(mask):
    votes = np.hstack([mask, mask / 3, mask * 2 / 3])
    with pytest.raises(InputError, match="give a threshold"):
        read_mask(votes)
    assert_same(read_mask(votes, 0.5), votes > 0.5)
    assert_same(read_mask(mask.astype(np.uint8), 0.9), mask)


@pytest.mark.parametrize("threshold", [0, -1, 128, float("nan"), "0.5"])
def test_a_threshold_is_a_probability(mask, threshold):
    with pytest.raises(InputError, match="above 0 and at most 1"):
        read_mask(mask, threshold)


@pytest.mark.parametrize("quality", [50, 75, 95])
@pytest.mark.parametrize(("colour", "most_wrong"), [((255, 255, 255), 0), ((255, 0, 0), 0.05)])
def test_jpeg_ringing_is_not_foreground(tmp_path, mask, colour, most_wrong, quality):
    path = saved(tmp_path / "a.jpg", coloured(mask, colour), quality=quality)
    assert (read_mask(path) != mask).sum() <= most_wrong * mask.sum()


@pytest.mark.parametrize(
    "smooth",
    [
        lambda grey: cv2.GaussianBlur(grey, None, 1),
        lambda grey: cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
        lambda grey: cv2.resize(grey, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC),
        lambda grey: np.maximum(grey, np.roll(grey, 1, axis=0) // 2),
    ],
    ids=["blurred", "halved", "enlarged", "one fringe value"],
)
def test_smooth_edges_are_cut_half_way(mask, smooth):
    grey = smooth(mask * np.uint8(255))
    for source in (grey, grey / 255, grey[..., None] * np.uint8([0, 1, 0])):
        assert_same(read_mask(source), grey > 127)


@pytest.mark.parametrize(
    ("first", "second", "extension"),
    [
        ((1, 1, 1), (2, 2, 2), "png"),
        ((1, 1, 1), (255, 255, 255), "png"),
        ((128, 128, 128), (255, 255, 255), "png"),
        ((128, 128, 128), (255, 255, 255), "jpg"),
        ((255, 0, 0), (0, 0, 255), "png"),
        ((255, 0, 0), (0, 0, 255), "jpg"),
        ((255, 0, 0), (0, 130, 0), "png"),
    ],
)
def test_several_classes_are_refused(tmp_path, mask, first, second, extension):
    pixels = np.hstack([coloured(mask, first), coloured(mask, second)])
    with pytest.raises(InputError, match="several classes"):
        read_mask(saved(tmp_path / f"a.{extension}", pixels))


def test_a_photograph_is_no_mask(photo):
    green, angiogram = photo[..., 1], draw_angiogram(np.random.default_rng(0))[0]
    for source in (photo, green, 255 - green, photo / 255, np.pad(green, 200), angiogram):
        with pytest.raises(InputError, match="photograph"):
            read_mask(source)


def test_a_size_mismatch_gives_both_sizes(mask):
    require_same_size(mask, (120, 160, 3))
    with pytest.raises(InputError, match=r"160×120.*120×160.*EXIF"):
        require_same_size(mask, (160, 120, 3))
