// The coloured mask, at the image's own size. It is painted anew only when it has changed.

import { isSame } from "./dom.js";

const LINE_MARGIN = 3; // pixels beyond a vessel's calibre that take its colour

export const layer = new OffscreenCanvas(1, 1);
const context = layer.getContext("2d");
let paintedFrom = [];

function packed(colour) {
  const bytes = colour
    .padEnd(9, "f")
    .match(/\w\w/g)
    .map((pair) => parseInt(pair, 16));
  return new Uint32Array(Uint8Array.from(bytes).buffer)[0];
}

export function trace(context, { points }, strokeStyle, lineWidth) {
  Object.assign(context, { strokeStyle, lineWidth, lineCap: "round", lineJoin: "round" });
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x + 0.5, y + 0.5);
  context.stroke();
}

export function paintLayer(mask, { labels, before, colours, lines = [], lineColours }) {
  const inputs = [mask.facts, labels, colours, lines[0]];
  if (isSame(inputs, paintedFrom)) return;
  paintedFrom = inputs;
  const { width, height } = mask.sheet.study;
  const picture = new ImageData(width, height);
  const [pixels, table] = [new Uint32Array(picture.data.buffer), Uint32Array.from(colours, packed)];
  for (let i = 0; i < pixels.length; i++)
    pixels[i] = table[labels[i] + (before ? 2 * before[i] : 0)];
  Object.assign(layer, { width, height });
  context.putImageData(picture, 0, 0);

  context.globalCompositeOperation = "source-atop";
  // Twigs first, so that they do not colour the trunks that they leave.
  for (const line of lines.toSorted((a, b) => a.calibre - b.calibre))
    trace(context, line, lineColours[line.kind], 1.4 * line.calibre + LINE_MARGIN);
  context.globalCompositeOperation = "source-over";
}

/** Shows a part of a stroke, without painting the whole layer. A null colour erases. */
export function paintRow(x, y, length, colour) {
  if (colour) Object.assign(context, { fillStyle: colour }).fillRect(x, y, length, 1);
  else context.clearRect(x, y, length, 1);
}
