// The brush and the eraser. They work on a copy, so the mask that they started from stays.

import { stretchOf } from "./camera.js";
import { CYAN } from "./colours.js";
import { $ } from "./dom.js";
import { paintRow } from "./layer.js";
import { changed, currentSheet, isPainting, shownMask, state } from "./state.js";

let stroke = null;

export function startStroke(point) {
  const source = shownMask();
  if (!source || stroke) return;
  const mask = source.editable();
  if (mask.sheet.masks.includes(mask)) mask.sheet.show(mask);
  stroke = { mask, last: point, flipped: [], value: state.tool === "brush" ? 1 : 0 };
  changed({ isDrawing: true, isMaskHidden: false, error: null });
  continueStroke(point);
}

export function continueStroke([x, y]) {
  if (!stroke) return;
  const [fromX, fromY] = stroke.last;
  const radius = $("brush-size").value / 2;
  const steps = Math.ceil(Math.hypot(x - fromX, y - fromY) / Math.max(0.5, radius / 4)) || 1;
  for (let step = 1; step <= steps; step++) {
    const share = step / steps;
    dab(fromX + (x - fromX) * share, fromY + (y - fromY) * share, radius);
  }
  stroke.last = [x, y];
}

function dab(column, line, radius) {
  const { mask, value, flipped } = stroke;
  const { width, height } = mask.sheet.study;
  const [across, down] = stretchOf(mask.sheet.study).map((stretch) => radius / stretch);
  // A brush of an even size is centred between pixels.
  const centred = (at, reach) =>
    Math.round(2 * reach) % 2 || reach < 1 ? Math.round(at) : Math.floor(at) + 0.5;
  const [x, y] = [centred(column, across), centred(line, down)];
  for (let row = Math.max(0, Math.ceil(y - down)); row <= Math.min(height - 1, y + down); row++) {
    const reach = across * Math.sqrt(Math.max(0, 1 - ((row - y) / down) ** 2));
    const [first, last] = [
      Math.max(0, Math.ceil(x - reach)),
      Math.min(width - 1, Math.floor(x + reach)),
    ];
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
    mask.sheet.edited(mask);
    mask.sheet.show(mask);
  }
  changed({ isDrawing: false });
}

export function takeBack(direction) {
  endStroke();
  const [mask] = currentSheet()?.takeBack(direction) ?? [];
  if (mask && (isPainting() || mask.structure === "vessels")) mask.sheet.show(mask);
  changed();
}
