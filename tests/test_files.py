from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tubemllm.errors import InputError
from tubemllm.io.files import Found, find_images, pair_files
from tubemllm.io.names import folded, unique_names


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def names(*paths, exclude=()):
    return [found.name for found in find_images(paths, exclude)]


def pairs(left, right):
    paired = pair_files(Path(left), Path(right))
    return {found.path.as_posix(): partner and partner.as_posix() for found, partner in paired}


def test_folders_are_walked_in_order_and_keep_their_nesting():
    create("in/z.JPG", "in/p1/left.v2.tiff", "in/cine.dcm", "in/a.png")
    assert names("in") == ["a", "cine", "p1/left.v2", "z"]


def test_clutter_and_outputs_are_not_inputs():
    create("a.jpg", "._a.jpg", ".cache/b.png", "Thumbs.db", "notes.txt", "out/a.png")
    assert names(".", "out", exclude=[Path("out").resolve()]) == ["a"]


def test_clutter_is_no_input_even_where_a_shell_names_it():
    create("in/a.jpg", "in/__MACOSX/a.jpg", "in/Thumbs.db", "in/._a.jpg")
    assert names("in") == names(*Path("in").iterdir()) == ["a"]


def test_dicom_is_found_by_its_header():
    create("in/README", "in/report.pdf", "in/phone.HEIC")
    for name in ("IM0001", "1.2.840.7", "1.2.840.8", "run.img", "DICOMDIR"):
        Path("in", name).write_bytes(bytes(128) + b"DICM")
    assert names("in") == ["1.2.840.7", "1.2.840.8", "IM0001", "phone", "run"]


def test_named_files_are_always_listed():
    create("notes.txt", "out/a.png")
    assert names("gone.png", "notes.txt", "out/a.png", exclude=[Path("out")]) == [
        "gone",
        "notes",
        "a",
    ]


def test_a_file_given_twice_is_listed_once():
    create("in/sub/a.png")
    paths = ["in", "in/sub", "in/sub/../sub/a.png", Path("in/sub/a.png").resolve()]
    assert find_images(paths) == [Found(Path("in/sub/a.png"), "sub/a")]


def test_linked_folders_are_followed_but_not_in_circles():
    create("in/a.png", "elsewhere/b.png")
    Path("in/linked").symlink_to("../elsewhere")
    Path("elsewhere/back").symlink_to("../in")
    assert names("in") == ["a", "linked/b"]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["a.jpg", "a.png", "b.png"], ["a_jpg", "a_png", "b"]),
        (["a.jpg", "a.png", "a_jpg.png"], ["a_jpg_2", "a_png", "a_jpg"]),
        (["a.dcm", "a_frame0007.png"], ["a", "a_frame0007_2"]),
        (["a.dcm", "a.png", "a_dcm_frame0001.png"], ["a_dcm_2", "a_png", "a_dcm_frame0001"]),
        (["my eye.v1.2.JPG", "IM1", "IM1.png"], ["my eye.v1.2", "IM1", "IM1_png"]),
        (["left/a.png", "right/a.png"], ["left/a", "right/a"]),
        (["p1/img/a.png", "p2/img/a.png"], ["a", "a_2"]),
        (["A.png", "a.png", "a_2.png"], ["A", "a_3", "a_2"]),
        (["\u00e9.png", "e\u0301.png"], ["\u00e9", "e\u0301_2"]),
    ],
)
def test_clashing_names_are_told_apart(paths, expected):
    assert names(*paths) == expected


def test_outputs_can_be_written_whatever_the_names():
    create("in/" + "é" * 125 + "1.png", "in/" + "é" * 125 + "2.png", "in/a.jpg", "in/a.png/b.jpg")
    outputs = [f"out/{name}{frame}.png" for name in names("in") for frame in ("", "_frame0007")]
    create(*outputs)
    assert sum(path.is_file() for path in Path("out").rglob("*")) == 8


PARTS = st.sampled_from(
    ["a", "A", "\u00e9", "e\u0301", "_2", "_png", "_frame0001", "/a", "x" * 199]
)
FILES = st.tuples(
    st.sampled_from(["a", "b"]),
    st.lists(PARTS, max_size=3).map(lambda parts: "a" + "".join(parts)),
    st.sampled_from(["", ".png", ".PNG"]),
)


@given(st.lists(FILES, min_size=10, max_size=40))
def test_no_two_outputs_collide(files):
    outputs = [name + frame for name in unique_names(files) for frame in ("", "_frame0001")]
    assert len(set(map(folded, outputs))) == 2 * len(files)
    assert all(len(part.encode()) < 250 for name in outputs for part in name.split("/"))


def test_thousands_of_namesakes_stay_unique():
    assert len(set(names(*(f"{patient}/img/a.png" for patient in range(3000))))) == 3000


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("21_training.tif", "21_manual1.gif"),
        ("Image_01L.jpg", "Image_01L_1stHO.png"),
        ("im0001.ppm", "im0001.ah.ppm"),
        ("01_dr.JPG", "01_DR.tif"),
        ("1.pgm", "1_gt.pgm"),
        ("x_pred.png", "x_mask.png"),
        ("p1/x.jpg", "p1/x_mask.png"),
        ("1.2.840.7.dcm", "1.2.840.7.png"),
        ("caf\u00e9 1.jpg", "cafe\u0301 1.png"),
        ("p1/x.jpg", "x.png"),
        ("x.jpg", "manual/x_gt.png"),
    ],
)
def test_partners_are_found(image, mask):
    create(f"l/{image}", f"r/{mask}", "r/other.png")
    assert pairs("l", "r") == {f"l/{image}": f"r/{mask}"}


@pytest.mark.parametrize(
    ("image", "other"),
    [("1", "10"), ("1", "10_gt"), ("1", "1_2"), ("01_dr", "01_g"), ("p1/x", "p2/x"), ("a", "aah")],
)
def test_lookalikes_are_not_partners(image, other):
    create(f"l/{image}.png", f"r/{other}.png")
    assert pairs("l", "r") == {f"l/{image}.png": None}


def test_an_equal_name_wins_over_a_suffix():
    create("l/01_dr.jpg", "r/01_dr.tif", "r/01_dr_mask.tif")
    assert pairs("l", "r") == {"l/01_dr.jpg": "r/01_dr.tif"}


def test_a_partner_is_not_given_to_a_second_picture():
    create("l/x.jpg", "l/p1/x.jpg", "r/x.png")
    assert pairs("l", "r") == {"l/x.jpg": "r/x.png", "l/p1/x.jpg": None}


def test_images_and_masks_may_share_a_folder():
    create("d/1.pgm", "d/1_gt.pgm", "d/10.pgm")
    assert pairs("d", "d") == {"d/1.pgm": "d/1_gt.pgm", "d/10.pgm": None}
    assert pairs("d/1.pgm", "d") == {"d/1.pgm": "d/1_gt.pgm"}


def test_a_folder_of_one_kind_pairs_with_itself():
    create("d/1_gt.png")
    assert pairs("d", "d") == {"d/1_gt.png": "d/1_gt.png"}


def test_masks_below_the_images_are_not_images():
    create("d/a.jpg", "d/masks/a.png")
    assert pairs("d", "d/masks") == {"d/a.jpg": "d/masks/a.png"}


def test_two_files_pair_whatever_their_names():
    create("a.jpg", "b.png")
    assert pairs("a.jpg", "b.png") == {"a.jpg": "b.png"}


@pytest.mark.parametrize(
    ("files", "candidates"),
    [
        (["l/a.ppm", "r/a.ah.ppm", "r/a.vk.ppm", "r/a_gt.ppm"], r"a\.ah.*a\.vk.*a_gt"),
        (["l/a.ppm", "r/v1/a.ah.ppm", "r/v2/a.vk.ppm"], r"a\.ah.*a\.vk"),
        (["l/a.png", "r/gt/a.png", "r/labels/a.gif"], r"gt.a\.png.*labels.a\.gif"),
        (["l/a.jpg", "r/a.gif", "r/a.png"], r"a\.gif.*a\.png"),
        (["l/p1/a.jpg", "l/p2/a.jpg", "r/a.png"], r"p1.a\.jpg.*p2.a\.jpg"),
    ],
)
def test_ambiguity_lists_the_candidates(files, candidates):
    create(*files)
    with pytest.raises(InputError, match=candidates):
        pairs("l", "r")


# For each data set: its images with their vessel masks, and its other files.
LAYOUTS = {
    "DRIVE": (
        {
            "training/images/21_training.tif": "training/1st_manual/21_manual1.gif",
            "test/images/01_test.tif": "test/1st_manual/01_manual1.gif",
        },
        [
            "training/mask/21_training_mask.gif",
            "test/mask/01_test_mask.gif",
            "test/2nd_manual/01_manual2.gif",
        ],
    ),
    "CHASE": (
        {"Image_01L.jpg": "Image_01L_1stHO.png", "Image_01R.jpg": "Image_01R_1stHO.png"},
        ["Image_01L_2ndHO.png", "Image_01R_2ndHO.png"],
    ),
    "STARE": ({"im0001.ppm": "im0001.ah.ppm"}, ["im0001.vk.ppm"]),
    "STARE2": ({"stare-images/im0001.ppm": "labels-ah/im0001.ah.ppm"}, ["labels-vk/im0001.vk.ppm"]),
    "STARE3": ({"images/im0001.ppm": "labels/im0001.ah.ppm"}, ["labels/im0001.vk.ppm"]),
    "HRF": (
        {"images/01_dr.JPG": "manual1/01_dr.tif", "images/01_g.jpg": "manual1/01_g.tif"},
        ["mask/01_dr_mask.tif", "mask/01_g_mask.tif"],
    ),
    "FIVES": (
        {
            "train/Original/1_A.png": "train/Ground truth/1_A.png",
            "test/Original/1_A.png": "test/Ground truth/1_A.png",
        },
        ["train/Original/Thumbs.db", "train/Ground truth/Thumbs.db"],
    ),
    "DCA1": ({"1.pgm": "1_gt.pgm", "10.pgm": "10_gt.pgm"}, []),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_official_layouts_pair_from_any_of_their_folders(name):
    expected, others = LAYOUTS[name]
    expected = {f"{name}/{image}": f"{name}/{mask}" for image, mask in expected.items()}
    create(*expected, *expected.values(), *(f"{name}/{other}" for other in others))
    image, mask = next(iter(expected.items()))
    for left in Path(image).parents[:-1]:
        for right in Path(mask).parents[:-1]:
            assert pairs(left, right) == {
                image: mask if right in Path(mask).parents else None
                for image, mask in expected.items()
                if left in Path(image).parents
            }, (left, right)
    assert pairs(image, name) == {image: mask}


def test_a_field_mask_does_not_stand_in_for_a_missing_tracing():
    create("d/images/1.jpg", "d/images/2.jpg", "d/manual1/1.tif", "d/mask/2_mask.tif")
    assert pairs("d/images", "d") == {"d/images/1.jpg": "d/manual1/1.tif", "d/images/2.jpg": None}


@pytest.mark.parametrize("right", ["d", "d/mask"])
def test_field_masks_alone_are_told_by_their_look(right):
    create("d/images/01_test.tif", "d/mask/01_test_mask.gif")
    for thickness in (3, cv2.FILLED):
        drawing = cv2.circle(np.zeros((100, 100), np.uint8), (50, 50), 46, 255, thickness)
        Image.fromarray(drawing).save("d/mask/01_test_mask.gif")
        if thickness == cv2.FILLED:
            with pytest.raises(InputError, match="only masks of the camera's field"):
                pairs("d/images", right)
        else:
            assert pairs("d/images", right) == {"d/images/01_test.tif": "d/mask/01_test_mask.gif"}


@pytest.mark.parametrize(("right", "cause"), [("gone", "does not exist"), ("b.png", "folder too")])
def test_unusable_arguments_are_refused(right, cause):
    create("l/a.png", "b.png")
    with pytest.raises(InputError, match=cause):
        pairs("l", right)
