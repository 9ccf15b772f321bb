// Calibration on the catheter: two points along it give the pixel size of the whole cine.

import { PINK } from "./colours.js";
import { $ } from "./dom.js";
import { measurementsOf } from "./facts.js";
import { clicks, handlesOf, sources } from "./handles.js";
import { changed, currentSheet, onChange, state } from "./state.js";

/** Forgets the calibration, and takes a typed spacing or the file's. */
export function setSpacing(study, text) {
  for (const sheet of study.sheets.values()) sheet.catheter = [];
  study.givenSpacing = text;
}

clicks.catheter = (sheet, point) => {
  const earlier = sheet.catheter.length === 1 ? sheet.catheter : [];
  setSpacing(sheet.study, sheet.study.row?.spacing ?? null);
  sheet.catheter = [...earlier, point];
};
sources.push((sheet) => handlesOf(sheet, "catheter"));

export function markCatheter(marks, { catheter, study }) {
  for (const point of catheter) marks.square(point, PINK);
  if (catheter.length) marks.label(catheter[0], `${study.french} F`, PINK, 20);
}

$("french").onchange = (event) => {
  state.study.french = Number(event.target.value);
  changed();
};
$("clear-catheter").onclick = () => {
  setSpacing(state.study, state.study.row?.spacing ?? null);
  changed();
};

onChange(() => {
  const sheets = currentSheet() ? [...state.study.sheets.values()] : [];
  const sheet = sheets.find(({ catheter }) => catheter.length);
  const found = sheet?.catheter.length === 2 && measurementsOf(sheet);
  // The other frames and the conversation take the result as a spacing.
  const spacing = found
    ? `${+found.pixel_mm.toPrecision(6)}mm`
    : (state.study?.row?.spacing ?? null);
  if (sheet?.own && sheet.study.givenSpacing !== spacing) {
    sheet.study.givenSpacing = spacing;
    changed();
  }
  $("catheter-option").hidden = state.tool !== "catheter";
  $("french").value = state.study?.french;
  $("clear-catheter").hidden = !sheet;
  $("catheter-note").textContent = found
    ? `${found.pixel_mm.toFixed(3)} mm a pixel`
    : `Click ${sheet?.catheter.length === 1 ? "a second point" : "two points"} along the catheter.`;
});
