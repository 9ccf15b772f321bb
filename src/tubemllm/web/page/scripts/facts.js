// What the server says about a mask. Each fact is fetched when it is first needed, and is
// undefined until it arrives. An edit forgets them all.

import { call } from "./api.js";
import { decodeLevels, encodeMask, toBase64 } from "./png.js";
import { beforeChange, changed, state } from "./state.js";

const LABEL_STEP = 16;
const POLL_MS = 50;
const PAUSE_MS = 300; // after an edit, in case another follows

let failure;
beforeChange(() => (failure = undefined));

/** Why a fact is missing that the page needs now, if one is. */
export const failedFact = () => failure;

function fact(mask, key, fetchIt) {
  const facts = mask.facts;
  if (!facts.has(key) && !state.isDrawing) {
    const entry = { isPending: true };
    facts.set(key, entry);
    setTimeout(
      async () => {
        if (facts !== mask.facts) return;
        try {
          if (state.isDrawing) facts.delete(key);
          else entry.value = await fetchIt();
        } catch (error) {
          entry.failure = error;
        }
        entry.isPending = false;
        changed();
      },
      mask.origin === "edited" ? PAUSE_MS : 0,
    );
    changed();
  }
  failure ??= facts.get(key)?.failure;
  return facts.get(key)?.value;
}

export const isAwaited = (mask) => [...mask.facts.values()].some((entry) => entry.isPending);

export function retryFailures(mask) {
  for (const [key, entry] of mask.facts) if (entry.failure) mask.facts.delete(key);
}

export function regionsOf(mask) {
  return fact(mask, "regions", async () => {
    const found = await call(mask.sheet, "regions", { mask: await mask.base64() });
    return { ...found, labels: await decodeLevels(found.labels, LABEL_STEP) };
  });
}

export function faultsOf(mask) {
  return fact(mask, "faults", async () =>
    call(mask.sheet, "faults", { mask: await mask.base64() }),
  );
}

/** The points that the user has placed on this kind of image. */
export function placed({ points, catheter, study, modality }) {
  if (modality !== "xray") return {};
  return {
    between: points.length > 1 ? points : null,
    catheter: catheter.length > 1 ? [study.french, ...catheter] : null,
  };
}

function settings(sheet) {
  const fields = placed(sheet);
  return { ...fields, spacing: fields.catheter ? null : sheet.study.givenSpacing };
}

function centreOf({ pixels, sheet }) {
  let [x, y, count] = [0, 0, 0];
  for (let i = pixels.indexOf(1); i >= 0; i = pixels.indexOf(1, i + 1)) {
    x += i % sheet.study.width;
    y += Math.floor(i / sheet.study.width);
    count++;
  }
  return count ? [x / count, y / count] : null;
}

/** The corrected structures, as `measure` takes them with this mask of all vessels. */
export async function corrected(sheet, tree) {
  const { width, height } = sheet.study;
  const field = async (mask) => {
    if (mask.structure === "fovea") return centreOf(mask);
    if (mask.structure === "disc" || !tree || ["model", "run"].includes(tree.origin))
      return mask.base64();
    // What is no vessel any more is no artery or vein either.
    return toBase64(
      await encodeMask(
        mask.pixels.map((on, i) => on & tree.pixels[i]),
        width,
        height,
      ),
    );
  };
  const fields = sheet.corrections.map(async (mask) => [mask.structure, await field(mask)]);
  return Object.fromEntries(await Promise.all(fields));
}

export async function toMeasure(mask, asked = settings(mask.sheet)) {
  const fields = { ...asked, ...(await corrected(mask.sheet, mask)) };
  const isOwn =
    mask.origin === "model" || (mask.origin === "run" && mask.source === mask.sheet.own.source);
  if (isOwn) return fields;
  return { ...fields, mask: await mask.base64(), is_edit: mask.isTheModels };
}

export const versionsOf = (masks) => masks.map(({ id, version }) => [id, version]);

export function measurementsOf(sheet) {
  if (!sheet?.own) return undefined;
  const [mask, asked] = [sheet.measured, settings(sheet)];
  const measure = async () =>
    call(sheet, "measure", { ...(await toMeasure(mask, asked)), with_masks: true });
  return fact(mask, JSON.stringify([asked, versionsOf(sheet.corrections)]), measure);
}

/** Waits for them. It gives nothing if they fail. */
export async function awaitMeasurements(sheet) {
  while (!measurementsOf(sheet) && isAwaited(sheet.measured))
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  return measurementsOf(sheet);
}
