// The keyboard. A button with `data-key` is pressed by that key, while the viewer has the focus.

import { continueStroke, endStroke, takeBack } from "./brush.js";
import { centre, pan, toImage } from "./camera.js";
import { $, all } from "./dom.js";
import { useTool } from "./pointer.js";
import { cursor, redraw } from "./scene.js";
import { changed, currentSheet, isPainting, state } from "./state.js";
import { showFrame } from "./study.js";

const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const COMMANDS = {
  h: () => (state.isMaskHidden = !state.isMaskHidden),
  n(sheet) {
    if (sheet.shown)
      sheet.show(sheet.listed[(sheet.listed.indexOf(sheet.shown) + 1) % sheet.listed.length]);
  },
  "[": () => $("brush-size").stepDown(2),
  "]": () => $("brush-size").stepUp(2),
  ",": ({ study }) => showFrame(study.wantedFrame - 1),
  ".": ({ study }) => showFrame(study.wantedFrame + 1),
  "/"() {
    if (state.study.row) return;
    changed({ tab: "ask" });
    queueMicrotask(() => $("prompt").focus());
  },
};

/** Outside the viewer, a letter is the start of a request. */
const isTyping = ({ key, target }) =>
  /^\S$/u.test(key) && !$("viewer").contains(target) && $("prompt").checkVisibility();

addEventListener("keydown", (event) => {
  const [key, sheet] = [event.key.toLowerCase(), currentSheet()];
  if ($("question").open) return;
  if (key === "escape" && !document.querySelector(":popover-open")) $("canvas").focus();
  if (event.target.matches("input:not([type]), select")) return;
  const isCommand = (event.ctrlKey || event.metaKey) && !event.altKey; // both together are AltGr
  const isAtHand = (button) => button.checkVisibility() || (sheet && button.closest(".menu"));
  const button = all("[data-key]").find(
    (each) => each.dataset.key.split(" ").includes(key) && isAtHand(each),
  );
  if (isCommand && (key === "z" || key === "y"))
    takeBack(event.shiftKey || key === "y" ? "redo" : "undo");
  else if (isCommand || state.isDrawing) return;
  else if (isTyping(event)) return $("prompt").focus();
  else if (button) {
    button.click();
    if (button.dataset.tool) $("canvas").focus();
  } else if (sheet && key in COMMANDS) COMMANDS[key](sheet);
  else return;
  event.preventDefault();
  changed();
});

$("canvas").onkeydown = (event) => {
  const arrow = ARROWS[event.key];
  if (!arrow && event.key !== "Enter") return;
  event.preventDefault();
  cursor.isAtCentre = true;
  const isStroke = event.shiftKey && isPainting();
  if (!arrow || isStroke) useTool(toImage(centre()));
  if (arrow) pan(...arrow.map((way) => way * (event.altKey ? 2 : isStroke ? 6 : 24)));
  if (isStroke) continueStroke(toImage(centre()));
  redraw();
};
$("canvas").onkeyup = (event) => ["Shift", "Enter"].includes(event.key) && endStroke();
$("canvas").onblur = endStroke;
