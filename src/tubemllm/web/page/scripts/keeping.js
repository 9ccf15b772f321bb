// The user's work, kept in the browser's database under the digest of its image, until they
// discard it. The image itself is never stored.

import { Mask } from "./mask.js";
import { ROLES, Sheet } from "./sheet.js";

const FORMAT = 1;
const OF_STUDY = ["messages", "modality", "givenSpacing", "french", "downloads"];
const OF_SHEET = ["points", "catheter", "done"];
const BULKY = ["drawing", "source", "done"]; // a mask's id and version stand for these
const LOCK_PATIENCE_MS = 1500; // a tab that reloads takes a moment to let go

const done = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });

let database;

function openDatabase() {
  const onupgradeneeded = ({ target }) => target.result.createObjectStore("work");
  return done(Object.assign(indexedDB.open("tubemllm", FORMAT), { onupgradeneeded }));
}

const store = async (mode) =>
  (await (database ??= openDatabase())).transaction("work", mode).objectStore("work");

async function write(act) {
  const work = await store("readwrite");
  act(work);
  work.transaction.commit(); // at once, in case the tab is about to close
  await done(work.transaction);
}

const picked = (from, names) => Object.fromEntries(names.map((name) => [name, from[name]]));
const ancestry = (mask) => (mask ? [...ancestry(mask.parent), mask] : []);

function sheetRecord(sheet) {
  const masks = [...new Set(sheet.masks.flatMap(ancestry))].map((mask) => ({
    ...picked(mask, ["id", "name", "origin", "structure", "drawing", "source", "done", "version"]),
    parent: mask.parent?.id,
    isListed: sheet.masks.includes(mask),
  }));
  const roles = ROLES.map((role) => [role, sheet[role]?.id]);
  return { frame: sheet.frame, masks, roles, values: picked(sheet, OF_SHEET) };
}

async function restoreSheet(study, { frame, masks, roles, values }) {
  const [sheet, byId] = [Object.assign(new Sheet(study, frame), values), new Map()];
  for (const { source, done, isListed, ...described } of masks) {
    const parent = byId.get(described.parent);
    const pixels = parent?.pixels.slice() ?? new Uint8Array(study.width * study.height);
    const mask = source
      ? await Mask.decode(sheet, source, { ...described, parent })
      : new Mask(sheet, pixels, { ...described, parent });
    mask.undone = done.toReversed();
    while (mask.undone.length) mask.redo();
    byId.set(mask.id, mask);
    if (isListed) sheet.masks.push(mask);
  }
  for (const [role, id] of roles) sheet[role] = byId.get(id) ?? null;
  study.sheets.set(frame, sheet);
}

export const hasWork = (study) =>
  study.messages.length > 0 || [...study.sheets.values()].some((sheet) => sheet.hasWork);

/** Writes the study's work, unless that is as it was last written. */
export async function keep(study) {
  const sheets = [...study.sheets.values()].filter((each) => each.hasWork || each === study.sheet);
  const record = {
    ...picked(study, ["id", "name", "digest"]),
    frame: study.sheet.frame,
    values: { ...picked(study, OF_STUDY), messages: study.messages.filter(({ texts }) => texts) },
    sheets: sheets.map(sheetRecord),
  };
  const outline = JSON.stringify(record, (key, value) => (BULKY.includes(key) ? 0 : value));
  if (outline === study.keptOutline) return;
  study.keptOutline = outline;
  if (!hasWork(study)) return discard(study.digest);
  return write((work) => work.put({ ...record, time: Date.now() }, study.digest));
}

/** Puts the kept work into a study that was just opened. Gives the frame that was shown. */
export async function restore(study) {
  // If the database cannot be used, keeping the first edit says so.
  const work = await store("readonly").catch(() => null);
  const record = work && (await done(work.get(study.digest)));
  Object.assign(study, record?.values);
  for (const sheet of record?.sheets ?? []) await restoreSheet(study, sheet);
  return record?.frame;
}

export const allKept = async () => done((await store("readonly")).getAll());
export const discard = (digest) => write((work) => work.delete(digest));

/** Two tabs would write over each other's work. Resolves to a function that lets go. */
export function claim(digest) {
  return new Promise((resolve, reject) => {
    const signal = AbortSignal.timeout(LOCK_PATIENCE_MS);
    navigator.locks
      .request(digest, { signal }, () => new Promise(resolve))
      .catch(() => reject(new Error("It is open in another tab of this browser.")));
  });
}
