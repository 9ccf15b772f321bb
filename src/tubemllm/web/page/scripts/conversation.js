// Requests in words.

import { askAbout, isRefinement } from "./attachments.js";
import { $, element, fill } from "./dom.js";
import { choices, exchange, maskButton } from "./messages.js";
import { changed, currentSheet, onChange } from "./state.js";

function examples({ modality, masks }) {
  const structures = modality === "fundus" ? ["Only the veins", "Show the optic disc"] : [];
  // The model judges a mask against its own, so a verdict needs another.
  const hasOther = masks.some((mask) => mask.origin !== "model" && mask.structure === "vessels");
  const checks = hasOther
    ? ["Is this mask good?", "Which of these two is better?"]
    : ["Is it connected?"];
  return [...structures, "How many loops?", "Refine this mask", ...checks];
}

function describe(masks, sheet) {
  const frame = sheet.study.frame_count > 1 ? [`Frame ${sheet.frame}`] : [];
  const names = masks.map(
    ({ name }, index) => `${masks.length > 1 ? "AB"[index] : "Mask"}: ${name}`,
  );
  return [...frame, ...names].join(" · ");
}

async function reply(sheet, prompt) {
  const shown = sheet.shown;
  const turn = await askAbout(sheet, prompt);
  const {
    masks,
    answer: { text, drawing, declined },
  } = turn;
  const parts = [element("p", {}, text), !declined && element("small", {}, describe(masks, sheet))];
  // To judge masks the model draws the vessels for itself, which is not what was asked for.
  const isForItself = masks.length > 0 && drawing?.structure === "vessels" && !isRefinement(turn);
  if (drawing?.status !== "ok" || isForItself) return parts;
  const parent = isRefinement(turn) ? masks[0] : undefined;
  const mask = await sheet.addDrawing(drawing, parent);
  if (mask === shown) return parts;
  if (sheet.shown === shown) sheet.shown = mask;
  if (!parent)
    return [...parts, choices(maskButton(`Show ${mask.name.toLowerCase()}`, mask, "mask"))];
  const stages = [
    ["Before", parent, "mask"],
    ["After", mask, "mask"],
    ["Changes", mask, "changes"],
  ];
  return [...parts, choices(...stages.map((stage) => maskButton(...stage)))];
}

let earlier = Promise.resolve();

function ask(prompt) {
  const sheet = currentSheet();
  // A request may be about the mask that the one before it is still drawing.
  const waitedFor = earlier;
  earlier = exchange(prompt, () => waitedFor.then(() => reply(sheet, prompt)));
}

$("composer").onsubmit = (event) => {
  event.preventDefault();
  const prompt = $("prompt").value.trim();
  $("prompt").value = "";
  if (prompt) ask(prompt);
};

$("attached-second").onchange = (event) => {
  const sheet = currentSheet();
  sheet.second = sheet.masks[event.target.value] ?? null;
  changed();
};

onChange(() => {
  const sheet = currentSheet();
  const isReady = Boolean(sheet?.own);
  $("send").disabled = !isReady;
  $("attached").hidden = !isReady;
  const prompts = sheet?.isGradable ? examples(sheet) : [];
  fill($("examples"), prompts, () =>
    prompts.map((text) => element("button", { onclick: () => ask(text) }, text)),
  );
  if (!isReady) return;
  const others = sheet.masks.filter((mask) => mask !== sheet.shown);
  const option = (mask) => new Option(`and ${mask.name}`, sheet.masks.indexOf(mask));
  $("attached-first").textContent = sheet.shown.name;
  $("attached-second").hidden = !others.length;
  fill($("attached-second"), others, () => [
    new Option("Compare with…", -1),
    ...others.map(option),
  ]);
  $("attached-second").value = others.includes(sheet.second)
    ? sheet.masks.indexOf(sheet.second)
    : -1;
});
