// The user's work, kept in the browser's database under the digest of its image, until they
// discard it. The image itself is never stored.

import { Mask } from "./mask.js";
import { ROLES, Sheet } from "./sheet.js";

const FORMAT = 1;
const OF_STUDY = ["messages", "modality", "givenSpacing", "french", "downloads"];
const OF_SHEET = ["points", "catheter", "done"];
const LOCK_PATIENCE_MS = 1500; // a tab that reloads takes a moment to let go

const done = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });

let database;

async function transact(mode, act) {
  const onupgradeneeded = ({ target }) => target.result.createObjectStore("work");
  database ??= done(Object.assign(indexedDB.open("tubemllm", FORMAT), { onupgradeneeded }));
  const transaction = (await database).transaction("work", mode);
  const request = act(transaction.objectStore("work"));
  transaction.commit();
  await done(transaction);
  return request.result;
}

const picked = (from, names) => Object.fromEntries(names.map((name) => [name, from[name]]));
const ancestry = (mask) => (mask ? [...ancestry(mask.parent), mask] : []);

function sheetRecord(sheet) {
  const masks = [...new Set(sheet.masks.flatMap(ancestry))].map((mask) => ({
    ...picked(mask, ["id", "name", "origin", "structure", "drawing", "source", "done"]),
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

export function keep(study) {
  if (!hasWork(study)) return discard(study.digest);
  const sheets = [...study.sheets.values()].filter((each) => each.hasWork || each === study.sheet);
  const record = {
    ...picked(study, ["id", "name", "digest"]),
    frame: study.sheet.frame,
    time: Date.now(),
    values: { ...picked(study, OF_STUDY), messages: study.messages.filter(({ texts }) => texts) },
    sheets: sheets.map(sheetRecord),
  };
  return transact("readwrite", (work) => work.put(record, study.digest));
}

/** Puts the kept work into a study that was just opened. Gives the frame that was shown. */
export async function restore(study) {
  // If the database cannot be used, keeping the first edit says so.
  const record = await transact("readonly", (work) => work.get(study.digest)).catch(() => null);
  Object.assign(study, record?.values);
  for (const sheet of record?.sheets ?? []) await restoreSheet(study, sheet);
  return record?.frame;
}

export const allKept = () => transact("readonly", (work) => work.getAll());
export const discard = (digest) => transact("readwrite", (work) => work.delete(digest));

/** Two tabs would write over each other's work. Resolves to a function that lets go. */
export function claim(digest) {
  return new Promise((resolve, reject) => {
    const signal = AbortSignal.timeout(LOCK_PATIENCE_MS);
    navigator.locks
      .request(digest, { signal }, () => new Promise(resolve))
      .catch(() => reject(new Error("It is open in another tab of this browser.")));
  });
}
