// The optic disc and the fovea, which can be placed and dragged. Each move is an edit of its mask.

import { stretchOf } from "./camera.js";
import { GREEN, WHITE, YELLOW } from "./colours.js";
import { awaitMeasurements, measurementsOf } from "./facts.js";
import { clicks, sources } from "./handles.js";
import { state } from "./state.js";
import { editOf } from "./structure-edit.js";

// As shares of the picture's shorter side.
const USUAL_DISC_RADIUS = 1 / 14;
const FOVEA_RADIUS = 1 / 100;

/** The pixels of a round mask. */
export function circle(study, [x, y], radius = FOVEA_RADIUS * Math.min(study.width, study.height)) {
  const [{ width, height }, [across, down]] = [study, stretchOf(study)];
  const pixels = new Uint8Array(width * height);
  for (let row = 0; row < height; row++) {
    const reach = Math.sqrt(radius ** 2 - ((row - y) * down) ** 2) / across;
    const [first, last] = [Math.max(0, Math.ceil(x - reach)), Math.min(width - 1, x + reach)];
    if (first <= last) pixels.fill(1, row * width + first, row * width + Math.floor(last) + 1);
  }
  return pixels;
}

/** As they were last measured, or as the user has moved them since. */
export function landmarksOf(sheet) {
  const found = measurementsOf(sheet);
  if (found && found !== sheet.landmarks?.found) {
    const { disc, fovea, zones } = found;
    sheet.landmarks = { found, fovea, zones, disc: disc && [disc.x, disc.y], radius: disc?.radius };
  }
  return sheet.landmarks ?? {};
}

async function keep(sheet, structure) {
  const { found, radius, [structure]: centre } = sheet.landmarks;
  const edit = await editOf(sheet, structure, found);
  edit.become(circle(sheet.study, centre, structure === "disc" ? radius : undefined));
  sheet.edited(edit);
}

for (const structure of ["disc", "fovea"]) {
  clicks[structure] = async (sheet, point) => {
    if (!sheet.landmarks && !(await awaitMeasurements(sheet))) return;
    const landmarks = Object.assign(landmarksOf(sheet), { [structure]: point });
    landmarks.radius ??= USUAL_DISC_RADIUS * Math.min(sheet.study.width, sheet.study.height);
    await keep(sheet, structure);
  };
}

/** A point that many radii from the disc's centre, towards the middle of the picture. */
function inward({ study, landmarks: { disc, radius } }, radii) {
  const way = disc[0] < study.width / 2 ? 1 : -1;
  return [disc[0] + (way * radii * radius) / stretchOf(study)[0], disc[1]];
}

sources.push((sheet) => {
  if (state.view !== "zones" || sheet.modality !== "fundus" || !sheet.landmarks) return [];
  const { disc, fovea } = sheet.landmarks;
  const handle = (structure, point, changes) => ({
    point,
    move: (to) => Object.assign(sheet.landmarks, changes(to)),
    drop: () => keep(sheet, structure),
  });
  const [across] = stretchOf(sheet.study);
  const resized = ([x]) => ({ radius: Math.max(4, Math.abs(x - disc[0]) * across) });
  return [
    disc && handle("disc", disc, (to) => ({ disc: to })),
    disc && handle("disc", inward(sheet, 1), resized),
    fovea && handle("fovea", fovea, (to) => ({ fovea: to })),
  ].filter(Boolean);
});

export function markLandmarks(marks, sheet) {
  const { disc, radius, fovea, zones } = sheet.landmarks;
  if (fovea) marks.ring(fovea, GREEN, 9, 2);
  if (!disc) return;
  marks.ring(disc, YELLOW, radius * marks.scale, 2);
  marks.cross(disc, YELLOW);
  marks.square(inward(sheet, 1), YELLOW);
  for (const radii of new Set(Object.values(zones).flat()))
    marks.ring(disc, WHITE, radii * radius * marks.scale, 1.75, [7, 5]);
  for (const [name, [, to]] of Object.entries(zones))
    marks.label(inward(sheet, to - 0.5), name, WHITE);
}
