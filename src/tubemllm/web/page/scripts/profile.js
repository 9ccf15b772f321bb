// An angiogram's diameter profile: of a main branch, or between two points.

import { chart } from "./chart.js";
import { WHITE, YELLOW } from "./colours.js";
import { $, element, fill } from "./dom.js";
import { measurementsOf } from "./facts.js";
import { changed, currentSheet, onChange, state } from "./state.js";

const isWanted = (sheet) =>
  sheet?.modality === "xray" &&
  (state.tool === "profile" || state.tab === "measurements" || sheet.points.length > 0);

const severity = (profile) => profile.stenosis?.percent ?? -1;

/** Between the first point and the second, there is none. */
function profileOf(sheet) {
  const found = sheet.points.length === 1 ? undefined : measurementsOf(sheet);
  const profiles = found?.profiles.toSorted((a, b) => severity(b) - severity(a)) ?? [];
  return {
    found,
    profiles,
    profile: profiles.find(({ branch }) => branch === sheet.branch) ?? profiles[0],
  };
}

export function addPoint(point) {
  const [x, y] = point.map(Math.round);
  const sheet = currentSheet();
  if (
    sheet?.modality !== "xray" ||
    x < 0 ||
    y < 0 ||
    x > sheet.study.width - 1 ||
    y > sheet.study.height - 1
  )
    return;
  sheet.points = sheet.points.length === 1 ? [...sheet.points, [x, y]] : [[x, y]];
  changed({ error: null });
}

export function markProfile(marks, sheet) {
  if (!isWanted(sheet)) return;
  const { profile } = profileOf(sheet);
  if (profile) marks.line(profile.points, WHITE, 1.5);
  if (profile) marks.label(profile.points[0], "0", WHITE, 16);
  for (const point of sheet.points) marks.square(point, WHITE);
  if (!profile?.stenosis) return;
  const { x, y, percent, reference_diameter } = profile.stenosis;
  const radius = (reference_diameter * marks.scale) / 2 + 8;
  marks.ring([x, y], YELLOW, radius, 2);
  marks.label([x, y], `${percent.toFixed(0)}%`, YELLOW, radius + 12);
}

function summary(sheet, found, profile, { size, unit }) {
  if (sheet.points.length === 1) return ["Click the second point", "on the same artery."];
  if (!found) return ["Diameter profile", ""];
  if (!profile?.stenosis)
    return [
      "No stenosis is graded:",
      `${found.reasons.max_stenosis_percent ?? "this branch is too short"}.`,
    ];
  const { percent, minimal_diameter, reference_diameter } = profile.stenosis;
  const length = (pixels) => `${(pixels * size).toFixed(found.pixel_mm ? 2 : 1)} ${unit}`;
  const hint =
    state.tool === "profile" && !sheet.points.length
      ? " Click two points to choose an artery."
      : "";
  return [
    `${percent.toFixed(0)}% stenosis ${sheet.points.length ? "between your points" : `in branch ${profile.branch}`}`,
    `Lumen ${length(minimal_diameter)}, reference (dashed) ${length(reference_diameter)}.${hint}`,
  ];
}

$("clear-points").onclick = () => {
  currentSheet().points = [];
  changed({ error: null });
};
$("branch").onchange = (event) => {
  currentSheet().branch = Number(event.target.value);
  changed();
};
addEventListener("resize", () => changed());

onChange(() => {
  const sheet = currentSheet();
  // It stays open while a cine moves on, so that the slider does not move under the hand.
  if (!sheet || sheet.own) $("profile").hidden = !isWanted(sheet);
  if ($("profile").hidden) return;
  const { found, profiles, profile } = profileOf(sheet);
  const scale = found?.pixel_mm ? { size: found.pixel_mm, unit: "mm" } : { size: 1, unit: "px" };
  const [title, detail] = summary(sheet, found, profile, scale);
  fill($("profile-summary"), [title, detail], () => [
    element("strong", {}, title),
    " ",
    element("span", {}, detail),
  ]);
  $("clear-points").hidden = !sheet.points.length;
  $("branch").hidden = profiles.length < 2;
  fill($("branch"), profiles, () =>
    profiles.map(({ branch }) => new Option(`Branch ${branch}`, branch)),
  );
  $("branch").value = profile?.branch;
  $("gaps-note").hidden = !profile?.diameters.includes(null);
  const { width, height } = $("chart").getBoundingClientRect();
  fill($("chart"), [profile, width, height], () =>
    profile ? chart(profile, scale, width, height) : [],
  );
});
