"""What a user does in the page, for the tests in Chromium."""

import csv
import re

from playwright.sync_api import expect

DROP = """([bytes, name, zone]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    const drag = (type) => new DragEvent(type, { dataTransfer, bubbles: true, cancelable: true });
    document.body.dispatchEvent(drag("dragover"));
    const { x, y } = document.getElementById(zone).getBoundingClientRect();
    document.elementFromPoint(x + 30, y + 30).dispatchEvent(drag("drop"));
}"""
ON_SCREEN = """async ([x, y]) => {
    await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
    const { camera } = await import(new URL("scripts/camera.js", location));
    const box = document.getElementById("canvas").getBoundingClientRect();
    const [across, down] = camera.stretch.map((stretch) => stretch * camera.scale);
    return [box.x + camera.x + (x + 0.5) * across, box.y + camera.y + (y + 0.5) * down];
}"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def shown(page):
    return page.locator("#mask-list label:has(:checked)")


def show(page, name):
    page.locator("#mask-list").get_by_text(name, exact=True).click()


def drop(page, content, name, zone="drop-image"):
    page.evaluate(DROP, [list(content), name, zone])


def choose(page, content, name):
    page.set_input_files("#image-input", {"name": name, "mimeType": "", "buffer": content})


def open_file(page, content, name="run.dcm"):
    choose(page, content, name)
    expect(page.locator("#file-name")).to_have_text(name)
    expect(shown(page)).to_contain_text("component")
    expect(page.locator("#send")).to_be_enabled()


def ask(page, prompt):
    count = page.locator(".reply").count()
    page.fill("#prompt", prompt)
    page.press("#prompt", "Enter")
    reply = page.locator(".reply").nth(count)
    expect(reply).not_to_contain_text("Looking…")
    return reply


def start_download(page, item):
    button(page, "Download").click()
    with page.expect_download() as started:
        page.locator("#downloads").get_by_role("button", name=re.compile(f"^{item}")).click()
    return started.value


def download(page, item, folder):
    started = start_download(page, item)
    started.save_as(folder / started.suggested_filename)
    return folder / started.suggested_filename


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


def on_screen(page, point):
    return page.evaluate(ON_SCREEN, [*map(float, point)])


def click(page, point):
    page.mouse.click(*on_screen(page, point))


def drag(page, start, end):
    page.mouse.move(*on_screen(page, start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, end), steps=3)
    page.mouse.up()
