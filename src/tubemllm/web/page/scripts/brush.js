// The brush and the eraser. They work on a copy, so the mask that they started from stays.

import { CYAN } from "./colours.js";
import { $ } from "./dom.js";
import { paintRow } from "./layer.js";
import { changed, shownMask, state } from "./state.js";

let stroke = null;

export function startStroke(point) {
  const source = shownMask();
  if (!source || stroke) return;
  const mask = source.origin === "edited" ? source : source.editableCopy();
  stroke = { mask, last: point, flipped: [], value: state.tool === "brush" ? 1 : 0 };
  changed({ isDrawing: true, isMaskHidden: false });
  continueStroke(point);
}

export function continueStroke([x, y]) {
  if (!stroke) return;
  const [fromX, fromY] = stroke.last;
  const radius = $("brush-size").value / 2;
  const steps = Math.ceil(Math.hypot(x - fromX, y - fromY) / Math.max(0.5, radius / 4)) || 1;
  for (let step = 1; step <= steps; step++) {
    const share = step / steps;
    dab(Math.round(fromX + (x - fromX) * share), Math.round(fromY + (y - fromY) * share), radius);
  }
  stroke.last = [x, y];
}

function dab(x, y, radius) {
  const { mask, value, flipped } = stroke;
  const { width, height } = mask.sheet.study;
  for (
    let row = Math.max(0, Math.ceil(y - radius));
    row <= Math.min(height - 1, y + radius);
    row++
  ) {
    const reach = Math.floor(Math.sqrt(radius ** 2 - (row - y) ** 2));
    const [first, last] = [Math.max(0, x - reach), Math.min(width - 1, x + reach)];
    const before = flipped.length;
    for (let index = row * width + first; index <= row * width + last; index++) {
      if (mask.pixels[index] !== value) flipped.push(index);
      mask.pixels[index] = value;
    }
    if (flipped.length > before) paintRow(first, row, last - first + 1, value ? CYAN : null);
  }
}

export function endStroke() {
  if (!stroke) return;
  const { mask, flipped } = stroke;
  stroke = null;
  if (flipped.length) {
    mask.record(Uint32Array.from(flipped));
    if (!mask.sheet.masks.includes(mask)) mask.sheet.shown = mask.sheet.add(mask);
  }
  changed({ isDrawing: false });
}

export function takeBack(direction) {
  endStroke();
  shownMask()?.[direction]();
  changed();
}
