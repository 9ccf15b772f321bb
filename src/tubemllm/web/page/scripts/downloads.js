// Saving the mask, the frame, the overlay and the tables.

import { post, sendAbout } from "./api.js";
import { stretchOf } from "./camera.js";
import { $, all, element } from "./dom.js";
import { toMeasure } from "./facts.js";
import { drawScene } from "./scene.js";
import { action, currentSheet, onChange } from "./state.js";

// Digits are no extension: a DICOM file's name is often numbers and dots.
const EXTENSION = /(?<=.)\.(?!\d+$)[^.]+$/;
const MARKED_SIDE = 1280; // marks on a larger picture are enlarged as from this size
const LINK_LIFE_MS = 60_000;

function save(blob, { study, frame }, ending) {
  const part = study.frame_count > 1 ? `_frame${String(frame).padStart(4, "0")}` : "";
  const download = study.name.replace(EXTENSION, "") + part + ending;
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
  const { origin, structure } = sheet.shown;
  // Only a mask of all vessels gets the word that fine-tuning pairs with the image.
  const kind = structure === "vessels" ? "mask" : structure;
  const version = origin === "model" ? "" : `_${origin}${++sheet.study.downloads}`;
  save(await sheet.shown.file(), sheet, `_${kind}${version}.png`);
});

offer($("save-frame"), async (sheet) => {
  save(await (await sendAbout(sheet.study, `frames/${sheet.frame}.png`)).blob(), sheet, ".png");
});

offer($("save-overlay"), async (sheet) => {
  const stretch = stretchOf(sheet.study);
  const size = [sheet.study.width * stretch[0], sheet.study.height * stretch[1]].map(Math.round);
  const [canvas, zoom] = [
    new OffscreenCanvas(...size),
    Math.max(1, Math.max(...size) / MARKED_SIDE),
  ];
  const context = canvas.getContext("2d");
  context.scale(zoom, zoom);
  drawScene(context, { x: 0, y: 0, scale: 1 / zoom, stretch }, $("opacity").value / 100);
  save(await canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 }), sheet, "_overlay.jpg");
});

for (const button of all("[data-table]")) {
  offer(button, async (sheet) => {
    const { table } = button.dataset;
    const names = {
      name: sheet.study.name,
      mask_name: sheet.measured.name,
      is_edited: sheet.isCorrected,
    };
    const asked = { ...(await toMeasure(sheet.measured)), table, ...names };
    save(await (await post(sheet, "table", asked)).blob(), sheet, `_${table}.csv`);
  });
}

onChange(() => {
  const sheet = currentSheet();
  for (const button of all("#downloads button")) button.disabled = !sheet?.shown;
  $("download").disabled = !sheet?.shown;
  $("save-frame").hidden = !(sheet?.study.frame_count > 1);
});
