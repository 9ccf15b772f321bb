// One click turns a vessel, with all that branches from it, from artery to vein or back.

import { camera } from "./camera.js";
import { awaitMeasurements } from "./facts.js";
import { clicks, distance } from "./handles.js";
import { trace } from "./layer.js";
import { editOf } from "./structure-edit.js";

const REACH = 12; // on the screen, beyond a vessel's own width
const MISSED = "Click a vessel that is coloured as an artery or a vein.";

function lineAt(lines, point) {
  const gap = ({ points, calibre }) =>
    Math.min(...points.map((each) => distance(each, point))) - calibre / 2;
  const [nearest] = lines.map((line) => [gap(line), line]).sort((a, b) => a[0] - b[0]);
  return nearest?.[0] < 2 + REACH / camera.scale ? nearest[1] : undefined;
}

function subtree(lines, root) {
  const tree = new Set([root]);
  for (const { segment } of tree)
    for (const line of lines) if (line.parent === segment) tree.add(line);
  return tree;
}

/** Is above half in the red of each pixel that belongs to the tree, and to no other of `lines`. */
function coverOf(tree, lines, { width, height }) {
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  for (const line of tree) trace(context, line, "#fff", 2 * line.calibre + 6);
  for (const line of lines) if (!tree.has(line)) trace(context, line, "#000", line.calibre + 1);
  return context.getImageData(0, 0, width, height).data;
}

clicks.flip = async (sheet, point) => {
  const found = await awaitMeasurements(sheet);
  if (!found) return;
  const root = lineAt(found.centrelines, point);
  if (!root) throw new Error(MISSED);
  const lines = found.centrelines.filter(({ kind }) => kind === root.kind);
  const cover = coverOf(subtree(lines, root), lines, sheet.study);
  const names = root.kind === "artery" ? ["arteries", "veins"] : ["veins", "arteries"];
  const [from, to] = await Promise.all(names.map((name) => editOf(sheet, name, found)));
  const moved = from.pixels.map((on, i) => on & (cover[4 * i] >> 7));
  from.become(from.pixels.map((on, i) => on ^ moved[i]));
  to.become(to.pixels.map((on, i) => on | moved[i]));
  sheet.edited(from, to);
};
