// The mouse, pen and fingers on the picture.

import { continueStroke, endStroke, startStroke } from "./brush.js";
import { pan, toImage, zoom } from "./camera.js";
import { $ } from "./dom.js";
import { clicks, distance, handleAt, onPicture } from "./handles.js";
import { cursor, redraw } from "./scene.js";
import { action, changed, currentSheet, isPainting, state } from "./state.js";

const LONGEST_CLICK = 5; // pixels moved
const canvas = $("canvas");
const pointers = new Map();
let travelled = 0;
let held; // a handle that is being dragged

const placeOf = (event) => [event.offsetX, event.offsetY];

canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, placeOf(event));
  const isPlain = pointers.size === 1 && event.button === 0;
  travelled = isPlain ? 0 : Infinity;
  held = isPlain && !isPainting() && handleAt(toImage(placeOf(event)));
  if (!isPlain) endStroke();
  // A finger may be the first of a pinch, so its stroke waits until it moves.
  else if (isPainting() && event.pointerType !== "touch") startStroke(toImage(placeOf(event)));
};

canvas.onpointermove = (event) => {
  const [place, last] = [placeOf(event), pointers.get(event.pointerId)];
  Object.assign(cursor, { point: toImage(place), isAtCentre: false });
  if (last || isPainting()) redraw();
  if (!last)
    return canvas.classList.toggle("on-handle", !isPainting() && Boolean(handleAt(cursor.point)));
  pointers.set(event.pointerId, place);
  travelled += distance(place, last);
  const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
  if (other) {
    zoom(distance(place, other) / (distance(last, other) || 1), other);
    pan((place[0] - last[0]) / 2, (place[1] - last[1]) / 2);
  } else if (isPainting() && travelled < Infinity) {
    startStroke(toImage(last));
    continueStroke(cursor.point);
  } else if (travelled > LONGEST_CLICK && held) {
    held.move(onPicture(cursor.point));
    changed({ isDrawing: true });
  } else if (travelled > LONGEST_CLICK) {
    pan(place[0] - last[0], place[1] - last[1]);
  }
};

canvas.onpointerup = canvas.onpointercancel = (event) => {
  if (!pointers.delete(event.pointerId)) return;
  if (event.type === "pointerup" && travelled <= LONGEST_CLICK) useTool(toImage(placeOf(event)));
  endStroke();
  if (held && travelled > LONGEST_CLICK) action(() => held.drop?.())();
  if (state.isDrawing) changed({ isDrawing: false });
};

export function useTool(point) {
  const sheet = currentSheet();
  if (isPainting()) return startStroke(point);
  if (!sheet?.own || distance(onPicture(point), point) > 1) return;
  if (state.tool in clicks) action(clicks[state.tool])(sheet, onPicture(point));
}

canvas.onpointerleave = () => {
  cursor.point = null;
  redraw();
};
canvas.oncontextmenu = (event) => event.preventDefault(); // the right button pans
canvas.onwheel = (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY * (event.ctrlKey ? 0.01 : 0.002)), placeOf(event)); // Ctrl is a pinch
  redraw();
};
