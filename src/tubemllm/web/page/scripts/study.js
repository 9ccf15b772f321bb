// Opening a file, and moving through its frames.

import { forget, send, sendAbout, upload } from "./api.js";
import { camera } from "./camera.js";
import { $, clamp } from "./dom.js";
import { claim, hasWork, restore } from "./keeping.js";
import { Sheet } from "./sheet.js";
import { action, changed, onChange, state } from "./state.js";

const SETTLING_MS = 200; // a frame is segmented once the slider rests on it
const KEPT_FRAMES = 8; // whose masks hold nothing of the user's
const UNREADABLE = 422;
const OPEN = "open image"; // in the tab's own storage, which lasts through a reload

async function fetchPicture(study, frame) {
  return createImageBitmap(await (await sendAbout(study, `frames/${frame}.jpeg`)).blob());
}

/** `fetchIt` gives the server's description of the image. `prepare` gives the frame to show. */
export const openStudy = action(async (opening, fetchIt, prepare) => {
  changed({ opening });
  let study;
  try {
    const fresh = { sheets: new Map(), messages: [], modality: null, givenSpacing: null };
    study = { ...fresh, french: 6, downloads: 0, name: opening.name, ...(await fetchIt()) };
    if (study.digest === state.study?.digest) {
      const { id, reopen, name } = study;
      if (id !== state.study.id) forget(state.study.id);
      return Object.assign(state.study, { id, reopen, name });
    }
    const frame = (await prepare(study)) ?? study.best_frame;
    const picture = fetchPicture(study, frame);
    turnTo(study, frame).segment();
    Object.assign(study, { picture: await picture, wantedFrame: frame });
    if (state.opening !== opening) return close(study);
    closeStudy();
    sessionStorage.setItem(OPEN, JSON.stringify({ id: study.id, name: study.name }));
    camera.isFitted = true;
    $("opacity").value = $("opacity").defaultValue;
    changed({ study, opening: null, view: "mask", tool: "pan", zone: "", isMaskHidden: false });
    await segmentShown();
  } catch (error) {
    if (study) close(study);
    if (state.opening === opening) throw new Error(whyNotOpened(opening.name, error));
  } finally {
    if (state.opening === opening) changed({ opening: null });
  }
});

function whyNotOpened(name, { message, status }) {
  const advice =
    status === UNREADABLE && message.startsWith("Cannot read")
      ? " Export it again as JPEG, PNG, TIFF or DICOM."
      : "";
  const shown = state.study ? ` This is still “${state.study.name}”.` : "";
  return `“${name}” was not opened. ${message}${advice}${shown}`;
}

async function withKeptWork(study) {
  study.release = await claim(study.digest);
  return restore(study);
}

export function openFile(file) {
  const opening = { name: file.name, picture: null };
  // What the browser can decode is shown at once, until the server's reading of it arrives.
  createImageBitmap(file).then(
    (picture) => {
      opening.picture = picture;
      changed();
    },
    () => {},
  );
  const reopen = () => upload(file);
  return openStudy(opening, async () => ({ ...(await reopen()), reopen }), withKeptWork);
}

/** Returns to an image that the server may still hold. */
export function returnTo({ id, name }) {
  return openStudy({ name }, async () => (await send(`images/${id}`)).json(), withKeptWork);
}

export function returnAfterReload() {
  const open = JSON.parse(sessionStorage.getItem(OPEN));
  sessionStorage.removeItem(OPEN);
  if (open) returnTo(open);
}

function close(study) {
  study.isClosed = true;
  study.release?.();
  if (!hasWork(study)) forget(study.id);
}

export function closeStudy() {
  if (state.study) close(state.study);
  sessionStorage.removeItem(OPEN);
  changed({ study: null });
}

export async function segmentShown() {
  const sheet = state.study?.sheet;
  while (sheet && !sheet.own && sheet === state.study?.sheet) {
    const segmenting = sheet.segment();
    changed();
    await segmenting;
    if (sheet.failure) break;
  }
  changed();
}

let settling;

export const showFrame = action(async (number) => {
  const study = state.study;
  if (study.row) return; // a row of a review is of one frame
  study.wantedFrame = clamp(number, 1, study.frame_count);
  clearTimeout(settling);
  if (study.isSeeking) return; // the loop below will get there, and skip the frames between
  study.isSeeking = true;
  try {
    while (study.sheet.frame !== study.wantedFrame) {
      const frame = study.wantedFrame;
      const picture = await fetchPicture(study, frame).catch(({ message }) => {
        if (frame === study.wantedFrame) throw new Error(`Frame ${frame} is not shown. ${message}`);
      });
      if (!picture) continue;
      study.picture.close();
      study.picture = picture;
      turnTo(study, frame);
      changed();
    }
  } finally {
    study.isSeeking = false;
    settling = setTimeout(segmentShown, SETTLING_MS);
  }
});

function turnTo(study, frame) {
  study.sheet = study.sheets.get(frame) ?? new Sheet(study, frame);
  const spare = [...study.sheets.values()].filter((sheet) => !sheet.hasWork);
  for (const sheet of spare.slice(0, -KEPT_FRAMES)) study.sheets.delete(sheet.frame);
  study.sheets.set(frame, study.sheet);
  return study.sheet;
}

$("frame").oninput = (event) => showFrame(event.target.valueAsNumber);
$("best-frame").onclick = () => showFrame(state.study.best_frame);
$("modality").onchange = action((event) => {
  state.study.modality = event.target.value || null;
  for (const sheet of state.study.sheets.values()) sheet.dropModelMasks();
  return segmentShown();
});

onChange(() => {
  const study = state.study;
  $("cine").hidden = !(study?.frame_count > 1) || Boolean(state.opening || study.row);
  if (!study) return;
  $("modality").value = study.modality ?? "";
  const value = study.isSeeking ? study.wantedFrame : study.sheet.frame;
  Object.assign($("frame"), { max: study.frame_count, value });
  $("frame-number").value = `${study.sheet.frame} of ${study.frame_count}`;
  $("best-frame").textContent = `Best filled: ${study.best_frame}`;
});
