// Opening a file, and moving through its frames.

import { forget, sendAbout, upload } from "./api.js";
import { $, clamp } from "./dom.js";
import { Sheet } from "./sheet.js";
import { action, changed, onChange, report, state } from "./state.js";
import { mayDiscardEdits } from "./unsaved.js";

const SETTLING_MS = 200; // a frame is segmented once the slider rests on it
const KEPT_FRAMES = 8; // whose masks hold nothing of the user's

async function fetchPicture(study, frame) {
  return createImageBitmap(await (await sendAbout(study, `frames/${frame}.jpeg`)).blob());
}

export const openFile = action(async (file) => {
  if (!(await mayDiscardEdits())) return;
  const opening = { name: file.name, picture: null };
  changed({ opening });
  // What the browser can decode is shown at once, until the server's reading of it arrives.
  createImageBitmap(file)
    .then((picture) => (opening.picture = picture))
    .then(
      () => changed(),
      () => {},
    );
  try {
    const opened = await upload(file);
    const study = { ...opened, file, sheets: new Map(), modality: null, givenSpacing: null };
    const sheet = (study.sheet = new Sheet(study, study.best_frame));
    study.sheets.set(sheet.frame, sheet);
    const picture = fetchPicture(study, sheet.frame);
    sheet.segment().catch(() => {}); // started early; `segmentShown` reports its failure
    Object.assign(study, { picture: await picture, wantedFrame: sheet.frame });
    if (state.opening !== opening) return close(study);
    if (state.study) close(state.study);
    changed({ study, opening: null, view: "mask", tool: "pan", isMaskHidden: false });
    await segmentShown();
  } finally {
    if (state.opening === opening) changed({ opening: null });
  }
});

function close(study) {
  study.isClosed = true;
  forget(study.id);
}

async function segmentShown() {
  const sheet = state.study.sheet;
  while (!sheet.own && sheet === state.study.sheet) {
    const segmenting = sheet.segment();
    changed();
    await segmenting;
  }
}

let settling;

export const showFrame = action(async (number) => {
  const study = state.study;
  study.wantedFrame = clamp(number, 1, study.frame_count);
  clearTimeout(settling);
  if (study.isSeeking) return; // the loop below will get there, and skip the frames between
  study.isSeeking = true;
  try {
    while (study.sheet.frame !== study.wantedFrame) {
      const frame = study.wantedFrame;
      turnTo(study, frame, await fetchPicture(study, frame));
    }
  } finally {
    study.isSeeking = false;
    settling = setTimeout(() => segmentShown().catch(report).finally(changed), SETTLING_MS);
  }
});

function turnTo(study, frame, picture) {
  study.picture.close();
  study.picture = picture;
  study.sheet = study.sheets.get(frame) ?? new Sheet(study, frame);
  const spare = [...study.sheets.values()].filter((sheet) => sheet.isUntouched);
  for (const sheet of spare.slice(0, -KEPT_FRAMES)) study.sheets.delete(sheet.frame);
  study.sheets.set(frame, study.sheet);
  changed();
}

$("frame").oninput = (event) => showFrame(event.target.valueAsNumber);
$("best-frame").onclick = () => showFrame(state.study.best_frame);
$("modality").onchange = action((event) => {
  state.study.modality = event.target.value || null;
  for (const sheet of state.study.sheets.values()) sheet.dropModelMasks();
  return segmentShown();
});
addEventListener("pagehide", () => state.study && forget(state.study.id));

onChange(() => {
  const study = state.study;
  $("cine").hidden = !(study?.frame_count > 1) || Boolean(state.opening);
  if (!study) return;
  $("modality").value = study.modality ?? "";
  Object.assign($("frame"), { max: study.frame_count, value: study.wantedFrame });
  $("frame-number").value = `${study.sheet.frame} of ${study.frame_count}`;
  $("best-frame").textContent = `Best filled: ${study.best_frame}`;
});
