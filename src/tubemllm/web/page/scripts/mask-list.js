// The list of this frame's masks.

import { question } from "./dialog.js";
import { $, counted, element, fill } from "./dom.js";
import { regionsOf } from "./facts.js";
import { changed, currentSheet, onChange } from "./state.js";

async function rename(mask) {
  const name = await question("Name of this mask", "Rename", mask.name);
  if (name) mask.sheet.rename(mask, name);
  changed();
}

async function remove(mask) {
  const isEdit = mask.origin === "edited";
  if (isEdit && (await question(`Discard “${mask.name}”?`, "Discard")) === null) return;
  mask.sheet.remove(mask);
  changed();
}

function row(mask) {
  const onchange = () => {
    mask.sheet.show(mask);
    changed();
  };
  const text = element("span", {}, element("bdi", {}, mask.name), element("small"));
  const isOfRow = Boolean(mask.sheet.study.row);
  const radio = element("input", { type: "radio", name: "mask", onchange });
  const button = (sign, title, act) => {
    const ariaLabel = `${title} ${mask.name}`;
    return element(
      "button",
      { className: "quiet", title, ariaLabel, onclick: () => act(mask) },
      sign,
    );
  };
  return element(
    "div",
    {},
    element("label", {}, radio, text),
    !isOfRow && mask.origin !== "model" && button("✎", "Rename", rename),
    (isOfRow ? mask.parent : mask !== mask.sheet.own) && button("×", "Remove", remove),
  );
}

function summary(mask) {
  const counts = mask.drawing ?? regionsOf(mask);
  const parts = [
    !mask.sheet.study.row && "AB"[mask.sheet.attached.indexOf(mask)],
    mask.origin === "model" && "The model’s",
    counts ? `${counted(counts.components, "component")} · ${counted(counts.loops, "loop")}` : "…",
  ];
  return parts.filter(Boolean).join(" · ");
}

onChange(() => {
  const sheet = currentSheet();
  const masks = sheet?.listed ?? [];
  fill($("mask-list"), [sheet?.own, ...masks, ...masks.map((mask) => mask.name)], () =>
    masks.map(row),
  );
  $("add-mask").disabled = !sheet?.own;
  masks.forEach((mask, index) => {
    const label = $("mask-list").children[index].firstChild;
    if (mask === sheet.shown && !label.control.checked) label.scrollIntoView({ block: "nearest" });
    label.control.checked = mask === sheet.shown;
    label.querySelector("small").textContent = summary(mask);
  });
});
