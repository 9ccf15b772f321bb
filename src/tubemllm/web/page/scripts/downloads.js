// Saving the mask, the frame, the overlay and the tables.

import { post, sendAbout } from "./api.js";
import { $, all, element } from "./dom.js";
import { toMeasure } from "./facts.js";
import { drawScene } from "./scene.js";
import { action, currentSheet, onChange } from "./state.js";

// Digits are no extension: a DICOM file's name is often numbers and dots.
const EXTENSION = /(?<=.)\.(?!\d+$)[^.]+$/;
const OVERLAY_SIDE = 1280;
const LINK_LIFE_MS = 60_000;

function save(blob, { study, frame }, ending) {
  const part = study.frame_count > 1 ? `_frame${String(frame).padStart(4, "0")}` : "";
  const download = study.file.name.replace(EXTENSION, "") + part + ending;
  const href = URL.createObjectURL(blob);
  element("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), LINK_LIFE_MS);
}

function offer(button, download) {
  button.onclick = action(async () => {
    $("downloads").togglePopover(false);
    await download(currentSheet());
  });
}

offer($("save-mask"), async (sheet) => {
  const mask = sheet.shown;
  const lastStroke = mask.done.at(-1);
  // Only a mask of all vessels gets the ending that fine-tuning pairs with the image.
  save(
    await mask.file(),
    sheet,
    mask.structure === "vessels" ? "_mask.png" : `_${mask.structure}.png`,
  );
  mask.lastSaved = lastStroke;
});

offer($("save-frame"), async (sheet) => {
  save(await (await sendAbout(sheet.study, `frames/${sheet.frame}.png`)).blob(), sheet, ".png");
});

offer($("save-overlay"), async (sheet) => {
  const { width, height } = sheet.study;
  const scale = OVERLAY_SIDE / Math.max(width, height);
  const canvas = new OffscreenCanvas(Math.round(width * scale), Math.round(height * scale));
  const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  drawScene(context, { x: 0, y: 0, scale }, $("opacity").value / 100);
  save(await canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 }), sheet, "_overlay.jpg");
});

for (const button of all("[data-table]")) {
  offer(button, async (sheet) => {
    const { table } = button.dataset;
    const asked = { ...(await toMeasure(sheet.measured)), table, name: sheet.study.file.name };
    save(await (await post(sheet, "table", asked)).blob(), sheet, `_${table}.csv`);
  });
}

onChange(() => {
  const sheet = currentSheet();
  for (const button of all("#downloads button")) button.disabled = !sheet?.shown;
  $("download").disabled = !sheet?.shown;
  $("save-frame").hidden = !(sheet?.study.frame_count > 1);
  $("save-profiles").hidden = sheet?.modality !== "xray";
});
