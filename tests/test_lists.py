"""Lists of images, as people and spreadsheets save them."""

import datetime
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tubemllm.cohort.lists import read_list
from tubemllm.errors import InputError
from tubemllm.imaging.spacing import parse_spacing
from tubemllm.io.spreadsheet import as_text, read_table, write_csv

CLEAN = "id,path,mask,spacing_um,Größe\n007,é.png,m.png,6.5,5 €\n008,b.png,m.png,20,\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", "b.png", "é.png", "m.png", "#1.png"):
        Path(name).touch()


def read(text, command="measure", encoding="utf-8"):
    Path("list.csv").write_bytes(text.encode(encoding))
    return read_list(Path("list.csv"), command)[0]


def workbook(merged=None, **sheets):
    book = openpyxl.Workbook()
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        for line in lines:
            sheet.append(line)
    if merged:
        sheet.merge_cells(merged)
    book.save("list.xlsx")
    return Path("list.xlsx")


def test_a_clean_list_says_which_columns_it_took():
    first, second = read(CLEAN)
    assert (first.path, first.mask, first.spacing) == (Path("é.png"), Path("m.png"), "6.5um")
    assert (first.listed["id"], first.listed["Größe"], second.spacing) == ("007", "5 €", "20um")
    assert read_list(Path("list.csv"), "measure")[1] == (
        "list.csv: 2 rows; image from 'path', mask from 'mask', spacing from 'spacing_um'; "
        "only copied: 'id', 'Größe'"
    )
    assert "only copied: 'id', 'mask'," in read_list(Path("list.csv"), "segment")[1]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace("\n", "\r\n"), "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        ("sep=;\n" + CLEAN.replace(",", ";") + ";;;;\n", "utf-8"),
        ("Images\nFile;export 2\n\n" + CLEAN.replace(",", ";"), "utf-8"),
        (f"```csv\n{CLEAN}# excluded, since blurred\n```\n", "utf-8"),
        (CLEAN.replace("é.png", "e\u0301.png"), "utf-8"),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(text, encoding):
    assert read(text, encoding=encoding) == read(CLEAN)


def test_a_workbook_is_read_as_it_shows():
    header = ["ID", "Image path", "Spacing\n(µm/px)", "Frame", "Seen"]
    lines = [["Visit 2"], [], header, [7, "a.png", 6.5, 3, datetime.date(2024, 3, 1)]]
    path = workbook(Notes=[["nothing"]], Eyes=[*lines, ["008", "b.png", "#N/A"]])
    (first, second), said = read_list(path, "measure")
    assert (first.path, first.spacing, first.frame) == (Path("a.png"), "6.5um", "3")
    assert (first.listed["ID"], first.listed["Seen"]) == ("7", "2024-03-01")
    assert (second.listed["ID"], second.spacing) == ("008", "#N/A")
    assert "sheet 'Eyes'" in said
    assert read_list(workbook(A=[["a.png"]]), "segment")[0][0].path == Path("a.png")
    eyes = workbook("A2:A3", A=[["id", "path"], [7, "a.png"], [None, "b.png"]])
    assert [item.listed["id"] for item in read_list(eyes, "segment")[0]] == ["7", "7"]
    with pytest.raises(InputError, match="'A' and 'B'"):
        read_list(workbook(A=lines, B=lines), "measure")
    path.write_text(CLEAN)
    with pytest.raises(InputError, match="is no workbook"):
        read_list(path, "measure")


@pytest.mark.parametrize("name", ["mask_path", "Mask file", "MaskFilename", "vessel mask", "masks"])
def test_a_mask_column_is_used_under_its_usual_names(name):
    assert read(f"image_path,{name}\na.png,m.png")[0].mask == Path("m.png")


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("Spacing (µm/px)", "20"),
        ("pixel_size_um", "2E+01"),
        ("Pixel spacing [mm]", "0,02"),
        ("microns per pixel", "２０"),
        ("Resolution (um/pixel)", "20"),
        ("PixelSpacing", "20 µm"),
    ],
)
def test_a_spacing_column_is_used_under_its_usual_names(name, cell):
    (item,) = read(f"path;{name}\na.png;{cell}")
    assert parse_spacing(item.spacing).row_mm == 0.02


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("ground_truth", "m.png"),
        ("maks", "m.png"),
        ("mask_2", "m.png"),
        ("spaceing", "6um"),
        ("px_per_mm", "160"),
        ("spacing_cm", "0.02"),
        ("Spacing X", "0.02"),
        ("resolution", "6.5"),
        ("modalty", "xray"),
        ("frame_index", "0"),
    ],
)
def test_a_column_that_only_looks_like_ours_stops_the_run(name, cell):
    with pytest.raises(InputError, match=f"'{name}' looks like"):
        read(f"path,{name}\na.png,{cell}")


def test_a_studys_own_columns_are_copied():
    own = {"label": "2", "mask_quality": "good", "resolution": "2048x2048", "mortality": "1"}
    own |= {"pacing": "60", "frame_rate": "15", "axial_length_mm": "23.5", "image_id": "4"}
    (item,) = read(f"path,{','.join(own)}\na.png,{','.join(own.values())}")
    assert (item.listed, item.mask, item.spacing, item.frame) == (own, None, "", "")


def test_a_row_that_lacks_something_fails_alone():
    text = "path,mask\na.png,m.png\na.png,\na.png\n,m.png\na.png,m.png,5\n"
    problems = [item.problem.partition("list.csv ")[2] for item in read(text)]
    lacks = ["", "has no mask", "has no mask", "has no path", "has more cells than its header"]
    assert problems == lacks
    assert not read(text, "segment")[1].problem


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("id,path\n#1,a.png\n#2,typo.png\n#N/A,gone.png\n", ["a.png", "typo.png", "gone.png"]),
        ("# my list\na.png\n#b.png\n#1.png\n#N/A\n", ["a.png", "#1.png", "#N/A"]),
        ("id;path;note\n1;a.png;ok\n2;b.png;blurred, image, dark\n", ["a.png", "b.png"]),
        ("Image,File path\nfirst visit,a.png\n", ["a.png"]),
        ("Image,File path\nfirst visit,gone.png\n", ["gone.png"]),
        ("path,Photo\nD:,a.png\n", ["a.png"]),
        ('path,note\na.png,"two\nlines, of text"\nb.png,5" wide\n', ["a.png", "b.png"]),
        ('\ufeffpath\r\n"a.png"\r\n x\\b.png \r\n', ["a.png", "x/b.png"]),
    ],
)
def test_every_row_is_found_with_its_path(text, paths):
    assert [item.path.as_posix() for item in read(text)] == paths


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('id\tpath\tnote\n1\ta.png\t"blurred\n2\ta.png\tok\n3\ta.png\tok\n', "line 2: a quote"),
        ('path,note\na.png,ok\na.png,"blurred\nb.png,5"\n', "line 3: a quote"),
        ('path,note,spacing\na.png,"blurred,6um', "line 2: a quote"),
        ("id,where\n1,a.png\n", "no column named path"),
        ("1,a.png\nid,path\n2,b.png\n", "line 1: a row stands above"),
        ("image,file\na.png,b.png\n", "both 'image' and 'file'"),
        ("path,mask,mask_file\na.png,m.png,b.png\n", "two columns for the mask"),
    ],
)
def test_an_ambiguous_list_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@given(st.lists(st.text(' ab,;\t"\né#'), min_size=1, max_size=6))
def test_any_notes_survive_being_written_and_read(tmp_path_factory, notes):
    path = tmp_path_factory.mktemp("list") / "list.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, ["path", "note"], (["a.png", note.strip()] for note in notes))
    lines = read_table(path, lambda cells: "path" in cells).lines
    assert [cells for _, cells in lines] == [["a.png", note.strip()] for note in notes]


@given(st.text())
def test_no_cell_is_a_formula(text):
    cell = as_text(text)
    assert cell in (text, f"'{text}")
    if cell.startswith(("=", "@", "+", "-")):
        assert set(cell) <= set("+-.eE") | set(filter(str.isdigit, cell))
