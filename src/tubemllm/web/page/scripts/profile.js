// An angiogram's diameter profile: of an artery, or through the user's points.

import { chart } from "./chart.js";
import { WHITE } from "./colours.js";
import { $, element, fill } from "./dom.js";
import { measurementsOf } from "./facts.js";
import { clicks, distance, handlesOf, isNear, sources } from "./handles.js";
import { arteryName, lengthText, markLesion, percentOf } from "./lesions.js";
import { changed, currentSheet, onChange, state } from "./state.js";
import { showFrame } from "./study.js";

const isWanted = (sheet) =>
  sheet?.modality === "xray" &&
  (state.tool === "profile" || state.tab === "measurements" || sheet.points.length > 0);

/** Between points, the tightest place is graded even if it is too mild to be a lesion. */
const asLesion = ({ percent, minimal_diameter, reference_diameter, x, y, distance }) => ({
  stenosis_percent: percent,
  minimal_lumen_diameter_px: minimal_diameter,
  reference_diameter_px: reference_diameter,
  x_px: x,
  y_px: y,
  distance_px: distance,
});

/** The profile and the lesion that the user chose, or else the tightest. */
export function chosen(sheet) {
  const found = sheet.points.length === 1 ? undefined : measurementsOf(sheet);
  if (!found) return {};
  const numbered = (number) => found.profiles.find(({ branch }) => branch === number);
  const picked = found.lesions.find(({ lesion }) => lesion === sheet.lesion);
  const profile =
    numbered(sheet.branch) ?? numbered((picked ?? found.lesions[0])?.branch) ?? found.profiles[0];
  const onProfile = found.lesions.find(({ branch }) => branch === profile?.branch);
  const lesion = picked ?? onProfile ?? (profile?.stenosis && asLesion(profile.stenosis));
  return { found, profile, lesion };
}

const wayThrough = (points) =>
  points.slice(1).reduce((sum, point, place) => sum + distance(point, points[place]), 0);

/** A click on a point removes it. A new one goes where it makes the least detour. */
clicks.profile = (sheet, point) => {
  const { points } = sheet;
  const others = points.filter((other) => !isNear(other, point));
  const ways = [...points, point].map((_, place) => points.toSpliced(place, 0, point)).reverse();
  ways.sort((a, b) => wayThrough(a) - wayThrough(b));
  sheet.points = others.length < points.length ? others : ways[0];
  sheet.lesion = null;
};
sources.push((sheet) => (isWanted(sheet) ? handlesOf(sheet, "points") : []));

export function markProfile(marks, sheet) {
  if (!isWanted(sheet)) return;
  const { found, profile, lesion } = chosen(sheet);
  if (profile && !state.isMaskHidden) marks.line(profile.points, WHITE, 1.5);
  if (profile) marks.label(profile.points[0], "0", WHITE, 16);
  for (const point of sheet.points) marks.square(point, WHITE);
  for (const other of found?.lesions ?? []) if (other !== lesion) markLesion(marks, other, false);
  if (lesion) markLesion(marks, lesion, true);
}

function summary(sheet, { found, profile, lesion }) {
  if (sheet.points.length === 1) return ["Click a second point", "on the same artery."];
  if (!found) return ["Diameter profile", ""];
  const why = `${found.reasons.max_stenosis_percent ?? ""}`;
  if (!profile) return ["No profile:", `${why || "no artery was found"}.`];
  const place = sheet.points.length
    ? "Between your points"
    : arteryName(lesion?.branch ? lesion : profile);
  if (!lesion) return [`${place}: ${why ? "not graded" : "no lesion"}`, why && `Because ${why}.`];
  const title = `${place}${lesion.lesion ? `, lesion ${lesion.lesion}` : ""}: ${percentOf(lesion)}`;
  if (lesion.stenosis_percent === null) return [title, `Because ${lesion.reason}.`];
  const [lumen, reference] = [lesion.minimal_lumen_diameter_px, lesion.reference_diameter_px].map(
    (pixels) => lengthText(pixels, found),
  );
  return [title, `Lumen ${lumen}, reference (dashed) ${reference}.`];
}

function readings(found, lesion) {
  if (!lesion?.lesion) return [];
  if (lesion.median_stenosis_percent == null)
    return [element("span", {}, "This lesion could not be followed through the cine.")];
  const [median, spread] = [lesion.median_stenosis_percent, lesion.stenosis_spread_percent];
  const reading = ([frame, percent]) =>
    element(
      "button",
      { onclick: () => showFrame(Number(frame)), title: `Show frame ${frame}` },
      element("small", {}, `${frame}: `),
      `${percent.toFixed(0)}%`,
    );
  const text = `Median ${median.toFixed(0)}%, SD ${spread?.toFixed(1) ?? "–"}. By frame:`;
  const byFrame = Object.entries(found.cine_readings[lesion.lesion] ?? {});
  return [element("span", {}, text), ...byFrame.map(reading)];
}

$("clear-points").onclick = () => {
  Object.assign(currentSheet(), { points: state.study.row?.between ?? [], lesion: null });
  changed();
};
$("branch").onchange = (event) => {
  Object.assign(currentSheet(), { branch: Number(event.target.value), lesion: null });
  changed();
};
addEventListener("resize", () => changed());

onChange(() => {
  const sheet = currentSheet();
  // It stays open while a cine moves on, so that the slider does not move under the hand.
  if (!sheet || sheet.own) $("profile").hidden = !isWanted(sheet);
  $("profile-option").hidden = state.tool !== "profile";
  if ($("profile").hidden) return;
  const { found, profile, lesion } = chosen(sheet);
  const [title, detail] = summary(sheet, { found, profile, lesion });
  fill($("profile-summary"), [title, detail], () => [
    element("strong", {}, title),
    " ",
    element("span", {}, detail),
  ]);
  const profiles = found?.profiles ?? [];
  $("clear-points").hidden = !sheet.points.length;
  $("branch").hidden = profiles.length < 2;
  fill($("branch"), profiles, () =>
    profiles.map((each) => new Option(arteryName(each), each.branch)),
  );
  $("branch").value = profile?.branch;
  $("readings").hidden = sheet.study.frame_count < 2;
  fill($("readings"), [found, lesion?.lesion], () => readings(found, lesion));
  const scale = found?.pixel_mm ? { size: found.pixel_mm, unit: "mm" } : { size: 1, unit: "px" };
  const { width, height } = $("chart").getBoundingClientRect();
  const isOnProfile = (lesion?.branch ?? profile?.branch) === profile?.branch;
  fill($("chart"), [profile, lesion?.lesion, width, height], () =>
    profile ? chart(profile, isOnProfile && lesion, scale, width, height) : [],
  );
});
