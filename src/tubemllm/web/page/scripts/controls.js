// The controls and notices around the picture.

import { takeBack } from "./brush.js";
import { camera, zoom } from "./camera.js";
import { $, all, element, fill } from "./dom.js";
import { isAwaited, retryFailures } from "./facts.js";
import { redraw } from "./scene.js";
import { changed, currentSheet, isPainting, onChange, state } from "./state.js";
import { VIEWS, lookOf, viewOf } from "./views.js";

const KINDS = { fundus: "Fundus photograph", xray: "X-ray angiogram" };
const ZOOM_STEP = 1.5;

for (const [view, { title, key }] of Object.entries(VIEWS)) {
  const button = element("button", {}, title);
  Object.assign(button.dataset, { view, key });
  $("views").append(button);
}

for (const name of ["view", "tool", "tab"]) {
  for (const button of all(`button[data-${name}]`)) {
    button.onclick = () => {
      currentSheet()?.masks.forEach(retryFailures);
      const { shows } = button.dataset;
      if (shows && currentSheet()?.own) currentSheet().show(currentSheet().measured);
      if (shows) changed({ view: shows });
      changed({ [name]: button.dataset[name], isMaskHidden: false, error: null });
    };
  }
}
$("undo").onclick = () => takeBack("undo");
$("redo").onclick = () => takeBack("redo");
$("zoom-in").onclick = () => zoom(ZOOM_STEP);
$("zoom-out").onclick = () => zoom(1 / ZOOM_STEP);
$("fit").onclick = () => (camera.isFitted = true);
for (const id of ["zoom-in", "zoom-out", "fit"]) $(id).addEventListener("click", redraw);
$("opacity").oninput = $("brush-size").oninput = () => changed({ isMaskHidden: false });

function showFile(sheet) {
  const drawing = sheet?.own?.drawing;
  const facts = [
    sheet?.isGradable && KINDS[drawing.modality],
    sheet && `${sheet.study.width} × ${sheet.study.height}`,
    sheet?.isGradable && drawing.quality !== null && `quality ${drawing.quality.toFixed(2)}`,
  ];
  $("file-name").textContent = (state.opening ?? state.study)?.name ?? "";
  $("file-facts").textContent = facts.filter(Boolean).join(" · ");
  const reason = sheet?.shown === sheet?.own && state.tool === "pan" && drawing?.reason;
  $("ungradable").hidden = !reason;
  fill($("ungradable"), [reason], () => [
    element("strong", {}, "This picture is ungradable"),
    reason && `${reason[0].toUpperCase()}${reason.slice(1)}. You can still draw or add a mask.`,
  ]);
}

function showButtons(sheet, mask) {
  const pressed = { view: mask && viewOf(mask), tool: state.tool, tab: state.tab };
  for (const [name, value] of Object.entries(pressed)) {
    for (const button of all(`button[data-${name}]`))
      button.ariaPressed = button.dataset[name] === value;
  }
  for (const button of all("[data-view]")) {
    if (mask) button.hidden = !VIEWS[button.dataset.view].suits(mask);
    else if (state.opening) button.hidden = true;
  }
  for (const button of sheet?.own || state.opening ? all("[data-modality]") : []) {
    button.hidden =
      button.dataset.modality !== sheet?.modality || sheet.study.row?.is_measured === false;
    if (button.hidden && button.dataset.tool === state.tool) changed({ tool: "pan" });
  }
  $("undo").disabled = !sheet?.done.length;
  $("redo").disabled = !sheet?.undone.length;
  $("canvas").dataset.using = state.tool;
  $("brush-option").hidden = !isPainting();
  $("brush-pixels").value = `${$("brush-size").value} px`;
}

function showLegend(mask) {
  const rows = mask && !state.isMaskHidden ? lookOf(mask).legend : [];
  fill($("legend"), rows.flat(), () =>
    rows.map(([colour, text, shape = ""]) => {
      const swatch = element("i", { className: shape });
      swatch.style.color = colour;
      return element("li", {}, swatch, text);
    }),
  );
}

function showStatus(sheet) {
  const work =
    (state.opening && "Opening…") ||
    (sheet?.segmenting && "Finding the vessels…") ||
    (sheet?.masks.some(isAwaited) && "Measuring…");
  const hint = state.isMaskHidden ? "The mask is hidden. H shows it." : "";
  $("status").classList.toggle("waiting", Boolean(work));
  fill($("status"), [work, hint], () => [work || hint]);
}

onChange(() => {
  const [sheet, isOpen] = [currentSheet(), Boolean(state.study || state.opening)];
  $("welcome").hidden = isOpen;
  $("workspace").hidden = $("download").hidden = !isOpen;
  $("ask").hidden = state.tab !== "ask";
  $("measurements").hidden = state.tab !== "measurements";
  showFile(sheet);
  showButtons(sheet, sheet?.shown);
  showLegend(sheet?.shown);
  showStatus(sheet);
});
