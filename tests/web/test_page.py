"""The main journeys, in Chromium."""

import csv
import re
import shutil

import numpy as np
import pytest
from dicom_files import encoded
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tubemllm.imaging.picture import open_picture
from tubemllm.imaging.read import read_image, read_mask
from tubemllm.io.files import pair_files

pytestmark = pytest.mark.slow

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
DROP = """([bytes, name, zone]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    const drag = (type) => new DragEvent(type, { dataTransfer, bubbles: true, cancelable: true });
    document.body.dispatchEvent(drag("dragover"));
    const { x, y } = document.getElementById(zone).getBoundingClientRect();
    document.elementFromPoint(x + 30, y + 30).dispatchEvent(drag("drop"));
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need `chromium` on PATH: apt-get install chromium"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def page(browser, client):
    """No journey may throw, break the page's policy, or reach for another server."""
    page, faults, addresses = browser.new_page(viewport={"width": 1280, "height": 760}), [], []
    page.on("pageerror", faults.append)
    page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
    page.on("request", lambda request: addresses.append(request.url))
    page.goto(client.address)
    yield page
    page.close()
    assert not faults
    assert all(address.removeprefix("blob:").startswith(client.address) for address in addresses)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def shown(page):
    return page.locator("#mask-list label:has(:checked)")


def drop(page, content, name, zone="drop-image"):
    page.evaluate(DROP, [list(content), name, zone])


def choose(page, content, name):
    page.set_input_files("#image-input", {"name": name, "mimeType": "", "buffer": content})


def open_cine(page, cine, name="run.dcm"):
    choose(page, cine, name)
    expect(shown(page)).to_contain_text("1 component")


def ask(page, prompt):
    page.fill("#prompt", prompt)
    page.press("#prompt", "Enter")
    return page.locator(".reply").last


def download(page, item, folder):
    button(page, "Download").click()
    with page.expect_download() as started:
        page.locator("#downloads").get_by_role("button", name=re.compile(f"^{item}")).click()
    path = folder / started.value.suggested_filename
    started.value.save_as(path)
    return path


def on_screen(page, x, y, side=256):
    """Of a square image that is fitted to the canvas's height."""
    box = page.locator("#canvas").bounding_box()
    scale = (box["height"] - 20) / side
    left = box["x"] + (box["width"] - side * scale) / 2
    return left + (x + 0.5) * scale, box["y"] + 10 + (y + 0.5) * scale


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=3)
    page.mouse.up()


def test_the_sample_is_seen_asked_about_and_measured(page, tmp_path):
    page.click("#sample")
    expect(shown(page)).to_contain_text("loops")
    loops = re.search(r"\d+ loops", shown(page).inner_text())[0]
    legends = {"Components": "component", "Loops": loops, "Arteries and veins": "Vein"}
    legends |= {"Disc and zones": "Zone B", "Reconnected": "gaps reconnected"}
    overlays = {download(page, "Overlay", tmp_path).read_bytes()}
    for view, legend in legends.items():
        button(page, view).click()
        expect(page.locator("#legend")).to_contain_text(legend)
        overlays.add(download(page, "Overlay", tmp_path).read_bytes())
    assert len(overlays) == 6

    expect(ask(page, "how many loops?")).to_contain_text(f"I drew of the vessels has {loops}")
    button(page, "Only the veins").click()
    expect(shown(page)).to_contain_text("Veins")
    expect(ask(page, "how many loops?")).to_contain_text("Mask: Veins")
    expect(ask(page, "segment the vessels")).to_contain_text("These are the vessels.")
    expect(shown(page)).to_contain_text(loops)

    button(page, "Measurements").click()
    page.fill("#spacing", "8um")
    page.press("#spacing", "Enter")
    expect(page.locator(".headlines")).to_contain_text("µm")
    with download(page, "Measurements", tmp_path).open(encoding="utf-8-sig") as table:
        (row,) = csv.DictReader(table)
    expect(page.locator(".headlines dd").first).to_have_text(f"{float(row['crae_um']):.0f} µm")


def test_another_tools_mask_is_judged_and_refined(page, cine, model):
    broken = model.segment(cine).mask
    broken[:, 60:65] = broken[:, 90:95] = broken[:, 180:185] = False
    open_cine(page, cine)
    drop(page, encoded(broken, "PNG"), "theirs.png", "drop-mask")
    expect(page.locator("#legend")).to_contain_text("3 breaks")
    expect(page.locator(".reply")).to_contain_text("poor topology. It has 4 connected components")
    button(page, "After refinement").click()
    expect(page.locator("#legend")).to_contain_text("0 breaks")
    button(page, "Before").click()
    reply = ask(page, "which of these two is better?")
    expect(reply).to_contain_text("is in mask B")
    expect(reply).to_contain_text("A: theirs.png · B: theirs.png, refined")
    page.select_option("#attached-second", label="and Vessels")
    expect(ask(page, "how many pieces?")).to_contain_text("A: theirs.png · B: Vessels")
    expect(ask(page, "refine this mask")).to_contain_text("This is your mask, refined.")


def test_edits_are_undone_measured_kept_and_saved_for_fine_tuning(page, client, cine, tmp_path):
    with page.expect_response("**/api/images") as opened:
        open_cine(page, cine)
    button(page, "Eraser").click()
    drag(page, (80, 110), (80, 150))
    expect(shown(page)).to_contain_text("2 components")
    button(page, "Undo").click()
    expect(shown(page)).to_contain_text("1 component")
    button(page, "Redo").click()

    assert client.send("DELETE", f"/api/images/{opened.value.json()['id']}").status == 204
    button(page, "Brush").click()
    drag(page, (50, 40), (200, 40))
    expect(ask(page, "how many components?")).to_contain_text("3 connected components")
    button(page, "Measurements").click()
    expect(page.get_by_role("row", name="End points").locator("td")).to_have_text("6")

    page.locator("#frame").fill("4")
    expect(shown(page)).to_contain_text("The model’s")
    choose(page, cine, "next.dcm")
    expect(page.locator("#unsaved")).to_contain_text("“Vessels, edited” on frame 3")
    button(page, "Keep editing").click()
    page.click("#best-frame")
    expect(shown(page).get_by_text("Not saved")).to_be_visible()

    mask = download(page, "Mask", tmp_path / "masks")
    frame = download(page, "Frame", tmp_path / "images")
    expect(shown(page).get_by_text("Not saved")).to_be_hidden()
    pixels = np.asarray(Image.open(mask))
    assert pixels.shape == (256, 256) and set(np.unique(pixels)) == {0, 255}
    assert pixels[40, 50:200].all() and not pixels[110:150, 80].any() and pixels[128, 100]
    assert np.array_equal(read_image(frame), open_picture(cine).frame(3))
    assert [partner for _, partner in pair_files(frame.parent, mask.parent)] == [mask]


def test_two_clicks_give_a_profile(page, cine):
    open_cine(page, cine)
    button(page, "Diameter between two points").click()
    page.wait_for_selector("#chart .diameter", state="attached")
    page.mouse.click(*on_screen(page, 90, 128))
    expect(page.locator("#profile-summary")).to_contain_text("second point")
    page.mouse.click(*on_screen(page, 178, 128))
    expect(page.locator("#profile-summary")).to_contain_text(re.compile(r"[45]\d% stenosis.* mm"))
    expect(page.locator("#chart text").last).to_have_text("20 mm")  # of 22


def test_the_keyboard_is_enough_on_a_tablet(page, cine):
    page.set_viewport_size({"width": 768, "height": 1024})
    open_cine(page, cine)
    for key in [".", "b"]:
        page.keyboard.press(key)
        expect(page.locator("#frame-number")).to_have_text("4 of 5")
        expect(shown(page)).to_be_visible()
    for key in ["ArrowUp"] * 4 + ["Enter"]:
        page.keyboard.press(key)
    expect(shown(page)).to_contain_text("2 components")
    with page.expect_download() as started:
        page.keyboard.press("s")
    assert started.value.suggested_filename == "run_frame0004_mask.png"
    assert read_mask(started.value.path())[:110, 128].any()
    page.keyboard.press("Control+z")
    page.keyboard.press("/")
    page.keyboard.type("how many pieces?\n")
    expect(page.locator(".reply")).to_contain_text("1 connected component")
    assert page.locator("html").evaluate("(html) => html.scrollWidth") == 768
    with page.expect_event("dialog") as warning:
        page.evaluate("void setTimeout(() => location.reload())")
    assert warning.value.type == "beforeunload"
    warning.value.dismiss()
    expect(shown(page)).to_contain_text("Vessels, edited")


def test_failures_are_sentences_and_words_stay_text(page):
    markup = "<img src=x><b>bold"
    drop(page, b"no picture", "notes.txt")
    expect(page.get_by_role("alert")).to_contain_text("it is damaged or not an image")
    expect(page.locator("#sample")).to_be_visible()
    drop(page, encoded(np.zeros((64, 64), np.uint8), "PNG"), markup)
    expect(page.locator("#ungradable")).to_contain_text("No vessels can be made out")
    expect(page.locator("#file-name")).to_have_text(markup)
    drop(page, encoded(np.eye(64, dtype=bool), "PNG"), markup, "drop-mask")
    expect(shown(page)).to_contain_text(markup)
    ask(page, markup)
    expect(page.locator(".request").last).to_have_text(markup)
    expect(page.locator("b, img[src=x]")).to_have_count(0)
    drop(page, encoded(np.eye(40, dtype=bool), "PNG"), "small.png", "drop-mask")
    expect(page.get_by_role("alert")).to_contain_text("they must be the same size")
