// Where the picture lies on the canvas.

import { $, clamp } from "./dom.js";

const MARGIN = 10;
const LARGEST_SCALE = 32;

// `width` and `height` are of the picture once it is stretched until its pixels are square.
export const camera = {
  x: 0,
  y: 0,
  scale: 1,
  isFitted: true,
  width: 1,
  height: 1,
  stretch: [1, 1],
};

export const stretchOf = ({ aspect = 1 }) => [Math.max(1, 1 / aspect), Math.max(1, aspect)];
export const centre = () => [$("canvas").clientWidth / 2, $("canvas").clientHeight / 2];
export const toImage = ([x, y]) => [
  (x - camera.x) / camera.scale / camera.stretch[0] - 0.5,
  (y - camera.y) / camera.scale / camera.stretch[1] - 0.5,
];

function fittingScale() {
  const [x, y] = centre();
  return Math.max(0.01, 2 * Math.min((x - MARGIN) / camera.width, (y - MARGIN) / camera.height));
}

/** Keeps a picture of this size fitted, until the user zooms or pans. */
export function frame(picture, stretch) {
  const [width, height] = [picture.width * stretch[0], picture.height * stretch[1]];
  camera.stretch = stretch;
  if (width !== camera.width || height !== camera.height)
    Object.assign(camera, { width, height, isFitted: true });
  if (!camera.isFitted) return;
  const [scale, [x, y]] = [fittingScale(), centre()];
  Object.assign(camera, { scale, x: x - (width * scale) / 2, y: y - (height * scale) / 2 });
}

/** Some of the picture always stays at the centre. */
export function pan(right, down) {
  const [x, y] = centre();
  camera.x = clamp(camera.x + right, x - camera.width * camera.scale, x);
  camera.y = clamp(camera.y + down, y - camera.height * camera.scale, y);
  camera.isFitted = false;
}

/** Brings a point of the image to the middle, and near enough to see a lumen. */
export function centreOn(point) {
  camera.scale = Math.max(camera.scale, 2 * fittingScale());
  [camera.x, camera.y] = centre().map(
    (middle, axis) => middle - (point[axis] + 0.5) * camera.stretch[axis] * camera.scale,
  );
  camera.isFitted = false;
}

export function zoom(factor, [x, y] = centre()) {
  const scale = clamp(camera.scale * factor, fittingScale() / 2, LARGEST_SCALE);
  const growth = scale / camera.scale - 1;
  camera.scale = scale;
  pan((camera.x - x) * growth, (camera.y - y) * growth);
}
