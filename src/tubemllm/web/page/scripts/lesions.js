// An angiogram's lesions: their list, their words, and their marks.

import { structures } from "./api.js";
import { centreOn } from "./camera.js";
import { WHITE, YELLOW } from "./colours.js";
import { element } from "./dom.js";
import { changed } from "./state.js";

export const arteryName = ({ artery, branch }) => structures[artery]?.title ?? `Branch ${branch}`;
export const percentOf = ({ stenosis_percent: percent }) =>
  percent === null ? "not graded" : `${percent.toFixed(0)}%`;
export const lengthText = (pixels, { pixel_mm }) =>
  pixel_mm ? `${(pixels * pixel_mm).toFixed(2)} mm` : `${pixels.toFixed(1)} px`;

export function lesionList(sheet, found) {
  const row = (lesion) => {
    const onclick = () => {
      Object.assign(sheet, { lesion: lesion.lesion, branch: lesion.branch });
      centreOn([lesion.x_px, lesion.y_px]);
      changed({ isMaskHidden: true }); // which would cover the lumen
    };
    const median = lesion.median_stenosis_percent;
    const facts = [
      lesion.length_px != null && `${lengthText(lesion.length_px, found)} long`,
      median != null && `${median.toFixed(0)}% across the cine`,
    ];
    return element(
      "button",
      { onclick, value: lesion.lesion },
      element("span", {}, `${lesion.lesion}. ${arteryName(lesion)}`),
      element("strong", {}, percentOf(lesion)),
      element("small", {}, facts.filter(Boolean).join(" · ")),
    );
  };
  return element("div", { id: "lesions" }, ...found.lesions.map(row));
}

/** A ring is wider than its artery, so that the lumen stays in view. */
export function markLesion(marks, lesion, isChosen) {
  const [point, colour] = [[lesion.x_px, lesion.y_px], isChosen ? YELLOW : WHITE];
  const radius = ((lesion.reference_diameter_px ?? 12) * marks.scale) / 1.5 + 8;
  marks.ring(point, colour, radius, isChosen ? 2 : 1.25);
  const number = lesion.lesion ? `${lesion.lesion}: ` : "";
  marks.label(point, number + percentOf(lesion), colour, 0, radius + 6);
}
