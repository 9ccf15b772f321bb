from pathlib import Path

import pytest

from tubemllm.errors import InputError
from tubemllm.imaging.files import Found, find_images, pair_files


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
        (["left/a.png", "right/a.png"], ["left/a", "right/a"]),
        (["p1/img/a.png", "p2/img/a.png"], ["a", "a_2"]),
        (["A.png", "a.png", "a_2.png"], ["A", "a_3", "a_2"]),
        (["\u00e9.png", "e\u0301.png"], ["\u00e9", "e\u0301_2"]),
    ],
)
def test_clashing_names_are_told_apart(paths, expected):
    assert names(*paths) == expected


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
        (["l/im1.ppm", "r/im1.ah.ppm", "r/im1.vk.ppm"], r"im1\.ah\.ppm.*im1\.vk\.ppm"),
        (["l/a.jpg", "r/a.gif", "r/a.png"], r"a\.gif.*a\.png"),
        (["l/p1/a.jpg", "l/p2/a.jpg", "r/a.png"], r"p1.a\.jpg.*p2.a\.jpg"),
        (
            ["l/21_training.tif", "r/1st_manual/21_manual1.gif", "r/mask/21_training_mask.gif"],
            "21_manual1.*21_training_mask",
        ),
    ],
)
def test_ambiguity_lists_the_candidates(files, candidates):
    create(*files)
    with pytest.raises(InputError, match=candidates):
        pairs("l", "r")


@pytest.mark.parametrize(("right", "cause"), [("gone", "does not exist"), ("b.png", "folder too")])
def test_unusable_arguments_are_refused(right, cause):
    create("l/a.png", "b.png")
    with pytest.raises(InputError, match=cause):
        pairs("l", right)
