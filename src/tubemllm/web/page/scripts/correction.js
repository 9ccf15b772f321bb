// The page as the editor of one row of a review. Each change is saved in the output folder.

import { send, structures, withJson } from "./api.js";
import { $ } from "./dom.js";
import { corrected, placed, versionsOf } from "./facts.js";
import { circle } from "./landmarks.js";
import { Mask } from "./mask.js";
import { CORRECTABLE, Sheet } from "./sheet.js";
import { changed, onChange, state } from "./state.js";
import { openStudy } from "./study.js";

const number = new URLSearchParams(location.search).get("at");
export const isCorrecting = number !== null;
const post = async (route, fields) =>
  (await send(`review/rows/${number}/${route}`, withJson(fields))).json();

let base; // the run's mask
let saved; // what the saved correction was made from
let saving = null;
let failed;

async function withTheRunsMask(study) {
  const { frame, modality, spacing, structure, mask, is_given, correction } = study.row;
  const sheet = new Sheet(study, frame);
  const description = { name: "The run’s mask", origin: is_given ? "given" : "run", structure };
  base = sheet.add(await Mask.decode(sheet, mask, description));
  sheet.show(base);
  if (correction.mask) {
    const edit = base.editable();
    edit.become((await Mask.decode(sheet, correction.mask, {})).pixels);
    sheet.edited(edit);
    sheet.show(edit);
  }
  for (const name of CORRECTABLE.filter((name) => correction[name])) {
    const described = { name: structures[name].title, origin: "saved", structure: name };
    const saved =
      name === "fovea"
        ? new Mask(sheet, circle(study, correction.fovea), described)
        : await Mask.decode(sheet, correction[name], described);
    sheet.add(saved.editable());
  }
  sheet.points = correction.between ?? study.row.between;
  if (correction.catheter) [study.french, ...sheet.catheter] = correction.catheter;
  Object.assign(study, { modality, givenSpacing: spacing });
  study.sheets.set(frame, sheet);
  saved = inputs();
  return frame;
}

const editOf = () => base.sheet.masks.find((mask) => mask.parent === base && mask.done.length);
const edits = () => base.sheet.masks.filter((mask) => mask.isCorrection);
const inputs = () => JSON.stringify([versionsOf(edits()), options()]);
const isSaved = () => saved === inputs();

function options() {
  const { points, catheter, study } = base.sheet;
  const fields = placed({ points, catheter, study, modality: study.modality });
  return {
    ...fields,
    between: String(points) === String(study.row.between) ? null : fields.between,
  };
}

async function save() {
  const now = inputs();
  try {
    const tree = editOf() ?? (base.origin === "given" && base);
    const others = base.sheet.study.row.is_measured && (await corrected(base.sheet, tree));
    await post("correction", { ...options(), ...others, mask: await editOf()?.base64() });
    saved = now;
  } catch ({ message }) {
    failed = now;
    changed({ error: new Error(`This correction is not saved. ${message}`) });
  }
  saving = null;
  changed();
}

export function startCorrecting() {
  document.body.classList.add("correcting");
  $("back").onclick = async () => {
    failed = undefined;
    changed();
    do await (saving ?? Promise.resolve());
    while (saving);
    location.assign(`./${location.search}`);
  };
  addEventListener("beforeunload", (event) => base && !isSaved() && event.preventDefault());
  onChange(() => {
    if (!state.study) return;
    const hasFailed = failed === inputs();
    if (!isSaved() && !hasFailed && !state.isDrawing) saving ??= save();
    $("saved").textContent = hasFailed ? "Not saved" : isSaved() ? "Saved" : "Saving…";
  });
  changed({ tab: "measurements" });
  const open = async () => ({ ...(await post("open")), reopen: () => post("open") });
  openStudy({ name: "this image" }, open, withTheRunsMask);
}
