// Points on the picture that can be dragged: those of a profile, the catheter, the disc and the fovea.

import { camera } from "./camera.js";
import { clamp } from "./dom.js";
import { currentSheet } from "./state.js";

const REACH = 14; // on the screen

/** Each gives a sheet's handles: a `point`, a function to `move` it, and maybe one to `drop` it. */
export const sources = [];
/** What a click does, by tool. */
export const clicks = {};

export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
export const isNear = (a, b) => distance(a, b) * camera.scale < REACH;

export function onPicture([x, y]) {
  const { width, height } = currentSheet().study;
  return [clamp(Math.round(x), 0, width - 1), clamp(Math.round(y), 0, height - 1)];
}

export function handleAt(point) {
  const sheet = currentSheet();
  const handles = sheet?.own ? sources.flatMap((source) => source(sheet)) : [];
  handles.sort((a, b) => distance(a.point, point) - distance(b.point, point));
  return handles.find((handle) => isNear(handle.point, point));
}

/** The handles of a list of points that a sheet holds under a name. */
export const handlesOf = (sheet, name) =>
  sheet[name].map((point, place) => ({
    point,
    move: (to) => (sheet[name] = sheet[name].with(place, to)),
  }));
