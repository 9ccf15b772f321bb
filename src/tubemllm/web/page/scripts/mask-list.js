// The list of this frame's masks.

import { $, counted, element, fill } from "./dom.js";
import { regionsOf } from "./facts.js";
import { changed, currentSheet, onChange } from "./state.js";

function row(mask) {
  const onchange = () => {
    mask.sheet.shown = mask;
    changed();
  };
  const text = element(
    "span",
    {},
    element("bdi", { title: mask.name }, mask.name),
    element("small"),
  );
  const radio = element("input", { type: "radio", name: "mask", onchange });
  return element("label", {}, radio, text, element("em", {}, "Not saved"));
}

function summary(mask) {
  const counts = mask.drawing ?? regionsOf(mask);
  if (!counts) return "…";
  const source = mask.origin === "model" ? "The model’s · " : "";
  return `${source}${counted(counts.components, "component")} · ${counted(counts.loops, "loop")}`;
}

onChange(() => {
  const masks = currentSheet()?.masks ?? [];
  fill($("mask-list"), [...masks], () => masks.map(row));
  $("add-mask").disabled = !currentSheet()?.own;
  masks.forEach((mask, index) => {
    const [label, isShown] = [$("mask-list").children[index], mask === mask.sheet.shown];
    if (isShown && !label.control.checked) label.scrollIntoView({ block: "nearest" });
    label.control.checked = isShown;
    label.querySelector("small").textContent = summary(mask);
    label.querySelector("em").hidden = !mask.isUnsaved;
  });
});
