"""The main journeys, in Chromium."""

import re

import numpy as np
import pytest
from browsing import (
    ask,
    button,
    choose,
    click,
    download,
    drag,
    drop,
    on_screen,
    open_file,
    rows_of,
    show,
    shown,
    start_download,
)
from dicom_files import dicom, encoded
from PIL import Image
from playwright.sync_api import expect

from tubemllm.errors import InputError
from tubemllm.imaging.picture import open_picture
from tubemllm.imaging.read import read_image, read_mask
from tubemllm.io.files import pair_files

pytestmark = pytest.mark.slow


def cut(page, x=80):
    button(page, "Eraser").click()
    drag(page, (x, 110), (x, 150))


def test_a_photograph_is_seen_and_talked_about(page, photograph, tmp_path):
    open_file(page, encoded(photograph, "PNG"), "eye.png")
    loops = re.search(r"\d+ loops", shown(page).inner_text())[0]
    legends = {"Components": "component", "Loops": loops, "Arteries and veins": "Vein"}
    legends |= {"Disc and zones": "Zone B", "Reconnected": "reconnected"}
    overlays = {download(page, "Overlay", tmp_path).read_bytes()}
    for view, legend in legends.items():
        button(page, view).click()
        expect(page.locator("#legend")).to_contain_text(legend)
        overlays.add(download(page, "Overlay", tmp_path).read_bytes())
    assert len(overlays) == 6 and read_image(overlays.pop()).shape == photograph.shape

    button(page, "Show the optic disc").click()
    expect(shown(page)).to_contain_text("Optic disc")
    page.keyboard.type("How many loops do the vessels have?\n")  # and fires no shortcut
    expect(page.locator(".reply").nth(1)).to_contain_text(f"of the vessels has {loops}")
    expect(button(page, "Pan")).to_have_attribute("aria-pressed", "true")
    expect(ask(page, "Show the veins.")).to_contain_text("Mask: Veins")
    expect(ask(page, "Show the arteries.")).to_contain_text("Mask: Arteries")
    expect(ask(page, "Refine this mask.")).to_contain_text("I can draw")
    show(page, "Vessels")
    expect(ask(page, "Is this mask good?")).to_contain_text("I can draw")
    expect(page.locator("#mask-list label")).to_have_count(4)


def test_other_tools_masks_are_judged_refined_and_compared(page, cine, model):
    whole = model.segment(cine).mask
    broken = whole.copy()
    broken[:, 60:65] = broken[:, 90:95] = broken[:, 180:185] = False
    whole[:, :40] = False
    open_file(page, cine)
    drop(page, encoded(broken, "PNG"), "theirs.png", "drop-mask")
    expect(page.locator("#legend")).to_contain_text("3 breaks")
    expect(page.locator(".reply")).to_contain_text("topology")
    button(page, "After refinement").click()
    expect(shown(page)).to_contain_text("theirs.png, refined")
    drop(page, encoded(whole, "PNG"), "traced.png", "drop-mask")
    expect(button(page, "After refinement")).to_have_count(2)
    expect(ask(page, "Which mask is better?")).to_contain_text("A: theirs.png · B: traced.png")
    expect(ask(page, "How many components does theirs.png have?")).to_contain_text(
        re.compile("A has 4 connected components.*A: theirs.png$")
    )

    page.select_option("#attached-second", label="B: Vessels")
    show(page, "traced.png")
    button(page, "Rename traced.png").click()
    page.keyboard.type("observer2\n")
    expect(ask(page, "Which mask is better?")).to_contain_text("A: observer2 · B: Vessels")
    button(page, "Remove theirs.png").click()
    expect(page.locator("#mask-list label")).to_have_count(4)


def test_strokes_make_one_mask_which_is_measured_and_saved_twice(page, client, cine, tmp_path):
    with page.expect_response("**/api/images") as opened:
        open_file(page, cine)
    cut(page)
    expect(shown(page)).to_contain_text("2 components")
    button(page, "Undo").click()
    expect(shown(page)).to_contain_text("1 component")
    button(page, "Redo").click()
    earlier = download(page, "Mask", tmp_path / "masks")

    assert client.send("DELETE", f"/api/images/{opened.value.json()['id']}").status == 204
    show(page, "Vessels")
    button(page, "Brush").click()
    page.locator("#brush-size").fill("4")
    drag(page, (50, 40), (200, 40))
    expect(page.locator("#mask-list label")).to_have_count(2)
    expect(ask(page, "How many components?")).to_contain_text("3 connected components")
    button(page, "Measurements").click()
    expect(page.get_by_role("row", name="End points").locator("td")).to_have_text("6")
    (row,) = rows_of(download(page, "Measurements", tmp_path))
    assert (row["mask"], row["review"], row["end_points"]) == ("Vessels, edited", "corrected", "6")
    assert (row["spacing_row_mm"], row["spacing_source"]) == ("0.25", "PixelSpacing")

    mask = download(page, "Mask", tmp_path / "masks")
    frame = download(page, "Frame", tmp_path / "images")
    pixels = np.asarray(Image.open(mask))
    assert pixels.shape == (256, 256) and set(np.unique(pixels)) == {0, 255}
    assert np.count_nonzero(pixels[:80, 100]) == 4 and not pixels[110:150, 80].any()
    assert np.array_equal(read_image(frame), open_picture(cine).frame(3))
    with pytest.raises(InputError, match="could pair with any of"):
        pair_files(frame.parent, mask.parent)
    earlier.unlink()
    assert [partner for _, partner in pair_files(frame.parent, mask.parent)] == [mask]


def test_work_lasts_until_it_is_discarded(chromium, client, cine, tmp_path):
    other = encoded(open_picture(cine).frame(4), "PNG")
    with chromium(tmp_path / "profile") as browser:
        page = browser.pages[0]
        page.goto(client.address)
        open_file(page, cine)
        cut(page)
        expect(ask(page, "How many components?")).to_contain_text("2 connected components")
        start_download(page, "Mask").cancel()
        page.reload()
        expect(shown(page)).to_contain_text(re.compile("Vessels, edited.*2 components"))
        expect(page.locator(".reply")).to_contain_text("2 connected components")

        button(page, "Measurements").click()
        page.select_option("#modality", "xray")
        page.locator("#opacity").fill("0")
        second = browser.new_page()
        second.goto(client.address)
        choose(second, cine, "again.dcm")
        expect(second.get_by_role("alert")).to_contain_text("open in another tab")
        second.close()
        open_file(page, other, "other.png")
        expect(page.locator("#opacity")).to_have_value("75")
        button(page, "Kept work").click()
        page.locator("#kept").get_by_text("run.dcm").click()
        expect(shown(page)).to_contain_text("Vessels, edited")

    with chromium(tmp_path / "profile") as browser:
        page = browser.pages[0]
        page.goto(client.address)
        open_file(page, cine, "renamed.dcm")
        expect(shown(page)).to_contain_text("2 components")
        button(page, "Undo").click()
        expect(shown(page)).to_contain_text("1 component")
        button(page, "Kept work").click()
        button(page, "Discard renamed.dcm").click()
        page.click("#question-yes")
        expect(button(page, "Kept work")).to_be_hidden()
        open_file(page, cine)
        expect(page.locator("#mask-list label")).to_have_count(1)


def test_an_edit_outlasts_a_late_refinement_and_a_walk_through_the_cine(page, cine):
    frames = [open_picture(cine).frame(3)[..., 0]] * 12
    open_file(page, dicom(frames))
    cut(page)
    held = []
    page.route("**/ask", lambda route: held.append(route))
    button(page, "Refine this mask").click()
    cut(page, 180)
    held[0].continue_()
    expect(button(page, "After")).to_be_visible()
    expect(shown(page)).to_contain_text(re.compile("^Vessels, edited(?!,).*3 components"))

    button(page, "Remove Vessels, edited, refined").click()
    edited = page.locator("#frame").input_value()
    button(page, "Measurements").click()
    page.select_option("#modality", "xray")
    for frame in [*map(str, range(1, 13)), edited]:
        page.locator("#frame").fill(frame)
        expect(page.locator("#frame-number")).to_have_text(f"{frame} of 12")
    expect(shown(page)).to_contain_text("3 components")


def test_a_lesion_is_listed_profiled_and_calibrated(page, cine, tmp_path):
    frames = [open_picture(cine).frame(3)[..., 0]] * 5
    open_file(page, dicom(frames, PixelSpacing=[0.25, 0.25]))
    summary = page.locator("#profile-summary")
    button(page, "Profile through points").click()
    expect(page.locator("#profile")).to_be_visible()
    click(page, (60, 128))
    expect(summary).to_contain_text("second point")
    click(page, (100, 128))
    click(page, (80, 128))
    drag(page, (100, 128), (200, 128))
    expect(summary).to_contain_text(re.compile(r"Between your points.*[45]\d%.* mm"))
    expect(page.locator("#readings")).to_contain_text("Median")
    (row,) = rows_of(download(page, "Measurements", tmp_path))
    assert row["between"] == "60,128 80,128 200,128"

    # The healthy artery, 12 pixels wide, stands in for a catheter of 2 mm.
    button(page, "Calibrate on the catheter").click()
    click(page, (30, 128))
    click(page, (95, 128))
    expect(page.locator("#catheter-note")).to_contain_text(re.compile(r"0\.1[5-8]\d mm"))
    (lesion,) = rows_of(download(page, "Lesions", tmp_path))
    assert float(lesion["reference_diameter_mm"]) == pytest.approx(2, abs=0.2)
    button(page, "Measurements").click()
    before = page.locator("#zoom").inner_text()
    page.locator("#lesions button").click()
    expect(page.locator("#zoom")).not_to_have_text(before)
    page.locator("#readings").get_by_title("Show frame 4").click()
    expect(page.locator("#frame-number")).to_have_text("4 of 5")
    expect(page.locator("#spacing")).to_have_value(re.compile(r"0\.1\d+mm"))


def test_a_vessel_is_swapped_and_the_landmarks_are_moved(page, photograph, model, tmp_path):
    def row():
        return rows_of(download(page, "Measurements", tmp_path))[0]

    found = model.measure(photograph)
    arteries = [each for each in found.segments if each["kind"] == "artery"]
    artery = max(arteries, key=lambda each: each["length_px"] * (each["calibre_px"] or 0))
    place, disc = (artery["x_px"], artery["y_px"]), np.array([found.disc.x, found.disc.y])
    open_file(page, encoded(photograph, "PNG"), "eye.png")
    button(page, "Measurements").click()
    button(page, "Swap artery and vein").click()
    click(page, place)
    expect(page.locator("#measured-note")).to_contain_text("Veins, edited")
    swapped = row()
    assert float(swapped["vein_density"]) > found.values["vein_density"]
    assert float(swapped["artery_density"]) < found.values["artery_density"]
    assert float(swapped["density"]) == pytest.approx(found.values["density"], rel=0.02)
    button(page, "Undo").click()
    expect(page.locator("#measured-note")).not_to_contain_text("edited")

    button(page, "Place the fovea").click()
    expect(page.locator("#legend")).to_contain_text("Optic disc")
    click(page, (360, 350))
    expect(page.locator("#measured-note")).to_contain_text("Fovea, edited")
    drag(page, disc, disc + 20)
    expect(page.locator("#measured-note")).to_contain_text("Optic disc, edited")
    page.reload()
    expect(page.locator("#send")).to_be_enabled()
    moved = row()
    places = [float(moved[f"{name}_{axis}_px"]) for name in ("disc", "fovea") for axis in "xy"]
    assert places == pytest.approx([*disc + 20, 360, 350], abs=3)
    assert moved["review"] == "corrected"


def test_pixels_that_are_not_square_are_stretched(page, cine, tmp_path):
    open_file(page, dicom([open_picture(cine).frame(3)[::2, :, 0]], PixelAspectRatio=[2, 1]))
    width, height = np.subtract(on_screen(page, (256, 128)), on_screen(page, (0, 0)))
    assert width == pytest.approx(height)
    button(page, "Brush").click()
    click(page, (100, 20))
    mask = read_mask(download(page, "Mask", tmp_path))
    assert mask.shape == (128, 256) and mask[20, 100] and mask[20].sum() > mask[:40, 100].sum()
    assert read_image(download(page, "Overlay", tmp_path)).shape[:2] == (256, 256)


def test_the_keyboard_is_enough_on_a_tablet(page, cine):
    page.set_viewport_size({"width": 768, "height": 1024})
    open_file(page, cine)
    for key in ["Escape", ".", "b"]:
        page.keyboard.press(key)
    expect(page.locator("#frame-number")).to_have_text("4 of 5")
    expect(shown(page)).to_be_visible()
    for key in ["ArrowUp"] * 4 + ["Enter"]:
        page.keyboard.press(key)
    expect(shown(page)).to_contain_text("2 components")
    with page.expect_download() as started:
        page.keyboard.press("s")
    assert started.value.suggested_filename == "run_frame0004_mask_edited1.png"
    assert read_mask(started.value.path())[:110, 128].any()
    page.keyboard.press("Control+z")
    page.keyboard.press("/")
    page.keyboard.type("How many components?\n")
    expect(page.locator(".reply")).to_contain_text("1 connected component")
    assert page.locator("#messages").bounding_box()["height"] > 200
    for width in (768, 390):
        page.set_viewport_size({"width": width, "height": 1024})
        assert page.locator("html").evaluate("(html) => html.scrollWidth") == width
        expect(button(page, "Download")).to_be_in_viewport(ratio=1)


def test_a_failure_moves_nothing_and_can_be_tried_again(page, cine):
    alert = page.get_by_role("alert")
    page.route("**/segment", lambda route: route.fulfill(status=500, body="Broken"))
    choose(page, cine, "run.dcm")
    expect(alert).to_contain_text("failed with status 500")
    box = page.locator("#canvas").bounding_box()
    page.unroute("**/segment")
    button(page, "Try again").click()
    expect(shown(page)).to_be_visible()
    expect(alert).to_be_hidden()
    assert page.locator("#canvas").bounding_box() == box

    page.route("**/frames/5.jpeg", lambda route: route.abort())
    page.locator("#frame").fill("5")
    expect(alert).to_contain_text("Frame 5 is not shown")
    expect(page.locator("#frame")).to_have_value("3")
    button(page, "Measurements").click()
    page.fill("#spacing", "6")
    page.press("#spacing", "Enter")
    expect(alert).to_contain_text("has no unit")
    page.fill("#spacing", "")
    page.press("#spacing", "Enter")
    expect(alert).to_be_hidden()


def test_failures_are_sentences_and_words_stay_text(page):
    markup, alert = "<img src=x><b>bold", page.get_by_role("alert")
    page.wait_for_selector("#views button", state="attached")
    drop(page, b"no picture", "notes.txt")
    expect(alert).to_contain_text(re.compile("notes.txt.*damaged or not an image.*Export it"))
    expect(page.locator("#sample")).to_be_visible()
    drop(page, encoded(np.zeros((64, 64), np.uint8), "PNG"), markup)
    expect(page.locator("#ungradable")).to_contain_text("No vessels can be made out")
    expect(page.locator("#file-name")).to_have_text(markup)
    expect(ask(page, "What kind of image is this?")).to_contain_text("ungradable")
    drop(page, encoded(np.eye(64, dtype=bool), "PNG"), markup, "drop-mask")
    expect(shown(page)).to_contain_text(markup)
    ask(page, markup)
    expect(page.locator(".request").last).to_have_text(markup)
    expect(page.locator("b, img[src=x]")).to_have_count(0)
    drop(page, encoded(np.eye(40, dtype=bool), "PNG"), "small.png", "drop-mask")
    expect(alert).to_contain_text(re.compile("small.png.*they must be the same size"))


def test_a_cohort_is_reviewed_by_keyboard(blank_page, cohort, reviewing, tmp_path):
    page, name = blank_page, blank_page.locator("#row-name")
    cohort("measure")
    with reviewing() as client:
        page.goto(f"{client.address}/?token=secret")
        expect(name).to_have_text("blank.png")
        page.keyboard.press("x")
        expect(page.locator("#question")).to_be_visible()
        page.keyboard.type("=no vessels\n")
        expect(page.locator("#file-facts")).to_have_text("1 of 5 reviewed")
        for query, key in (("P1", "a"), ("run.dcm", "c")):
            page.get_by_label("Search").fill(query)
            page.keyboard.press("Enter")
            expect(page.locator("#rows [role=option]")).to_have_count(1)
            expect(page.locator("#verdict")).to_contain_text(query)
            page.keyboard.press(key)
        expect(shown(page)).to_contain_text("1 component")
        cut(page)
        expect(shown(page)).to_contain_text("2 components")
        expect(page.locator("#saved")).to_have_text("Saved")
        page.reload()
        expect(shown(page)).to_contain_text("2 components")
        cut(page, 180)
        page.keyboard.press("c")
        expect(page.locator("#row-notes")).to_contain_text("corrected")
        expect(page.locator("#file-facts")).to_have_text("3 of 5 reviewed")
    rows = rows_of(tmp_path / "out/results.csv")
    assert [row["review"] for row in rows] == ["accepted", "", "corrected", "excluded", ""]
    assert (rows[2]["end_points"], rows[3]["review_reason"]) == ("6", "'=no vessels")
