// Draws the picture, the mask and the marks.

import { camera, centre, frame, stretchOf, toImage } from "./camera.js";
import { markCatheter } from "./catheter.js";
import { WHITE } from "./colours.js";
import { $ } from "./dom.js";
import { layer, paintLayer } from "./layer.js";
import { Marks } from "./marks.js";
import { markProfile } from "./profile.js";
import { isPainting, onChange, shownMask, state } from "./state.js";
import { lookOf } from "./views.js";

const BLOCKY_SCALE = 3; // from here on, pixels are shown as squares, for exact edits

const canvas = $("canvas");
export const cursor = { point: null, isAtCentre: false };

const shownPicture = () => (state.opening ?? state.study)?.picture;

export function drawScene(context, place, opacity) {
  const [picture, mask, [across, down]] = [shownPicture(), shownMask(), place.stretch];
  const size = [picture.width * across, picture.height * down].map((side) => side * place.scale);
  const box = [place.x, place.y, ...size];
  context.drawImage(picture, ...box);
  if (!mask) return;
  const [look, marks] = [lookOf(mask), new Marks(context, place)];
  if (opacity) drawMask(context, mask, look, box, opacity, place.scale);
  look.mark?.(marks);
  markProfile(marks, mask.sheet);
  markCatheter(marks, mask.sheet);
}

function drawMask(context, mask, look, box, opacity, scale) {
  context.save();
  if (look.isGrey) {
    // Colours are hard to tell apart on an orange retina.
    Object.assign(context, { globalCompositeOperation: "saturation", fillStyle: "#000" }).fillRect(
      ...box,
    );
    Object.assign(context, {
      globalCompositeOperation: "source-over",
      fillStyle: "#0005",
    }).fillRect(...box);
  }
  paintLayer(mask, look.layer);
  Object.assign(context, {
    globalAlpha: opacity,
    imageSmoothingEnabled: scale < BLOCKY_SCALE,
  });
  context.drawImage(layer, ...box);
  context.restore();
}

function drawCursor(marks) {
  if (state.tool === "pan") return;
  const point = cursor.isAtCentre ? toImage(centre()) : cursor.point;
  if (cursor.isAtCentre) marks.cross(point, WHITE);
  if (point && isPainting())
    marks.ring(point, WHITE, ($("brush-size").value * camera.scale) / 2, 1);
}

function draw() {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map(
    (side) => side * devicePixelRatio,
  );
  const context = Object.assign(canvas, { width, height }).getContext("2d");
  if (!shownPicture()) return;
  frame(shownPicture(), stretchOf(state.opening ?? state.study));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.imageSmoothingQuality = "medium";
  drawScene(context, camera, state.isMaskHidden ? 0 : $("opacity").value / 100);
  drawCursor(new Marks(context, camera));
  $("zoom").value = `${Math.round(camera.scale * 100)}%`;
}

let request;

export function redraw() {
  cancelAnimationFrame(request);
  request = requestAnimationFrame(draw);
}

onChange(redraw);
new ResizeObserver(draw).observe(canvas);
