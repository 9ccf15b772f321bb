// The panel of biomarkers. A name that ends in "_" is a length, in the best unit that is known.

import { structures, warningsOf } from "./api.js";
import { setSpacing } from "./catheter.js";
import { $, all, element, fill } from "./dom.js";
import { isAwaited, measurementsOf, retryFailures } from "./facts.js";
import { lesionList } from "./lesions.js";
import { chosen } from "./profile.js";
import { changed, currentSheet, onChange, state } from "./state.js";

const UNITS = { um: "µm", mm: "mm", px: "px" };
const HEADLINES = {
  fundus: [
    ["CRAE", "crae_"],
    ["CRVE", "crve_"],
    ["AVR", "avr", 2],
  ],
  xray: [
    ["Stenosis", "max_stenosis_percent", 0, "%"],
    ["Least lumen", "minimal_lumen_diameter_"],
    ["Reference", "reference_diameter_"],
  ],
};
const TREE = [
  ["Density", "density", 3],
  ["Calibre", "calibre_"],
  ["Tortuosity", "tortuosity", 3],
  ["Fractal dimension", "fractal_dimension", 3],
  ["Segment length", "segment_length_"],
  ["Branching points", "branching_points", 0],
  ["Branching angle", "branching_angle_deg", 0, "°"],
];
const WHOLE = [
  ["Eye", "detected_eye"],
  ["Centred on", "centred_on"],
  ["Disc to fovea", "disc_fovea_distance_", 0],
  ["Temporal angle", "temporal_angle_deg", 0, "°"],
  ["Vessel length", "vessel_length_", 0],
  ["Segments", "segments", 0],
  ["End points", "end_points", 0],
  ["Crossings", "crossings", 0],
  ["Disc radius", "disc_radius_"],
  ["Arteries in CRAE", "crae_vessels", 0],
  ["Veins in CRVE", "crve_vessels", 0],
  ["Possible occlusions", "possible_occlusions", 0],
  ["Share of the arteries measured", "measured_share", 2],
  ["LAO (+) or RAO (−)", "primary_angle_deg", 0, "°"],
  ["Cranial (+) or caudal (−)", "secondary_angle_deg", 0, "°"],
];
const KINDS = {
  fundus: { "": "All", artery_: "Arteries", vein_: "Veins" },
  xray: { "": "All vessels" },
};

const zone = element("select", {
  ariaLabel: "Region",
  onchange: () => changed({ zone: zone.value }),
});
zone.append(
  new Option("Whole field", ""),
  new Option("Zone B", "zone_b_"),
  new Option("Zone C", "zone_c_"),
);

function read({ values, reasons }, [, name, digits, unit = ""], prefix = "") {
  const ending = name.endsWith("_")
    ? (Object.keys(UNITS).find((end) => values[name + end] != null) ?? "px")
    : "";
  const value = values[prefix + name + ending];
  const isPlain = value == null || typeof value === "string";
  const text = isPlain
    ? (value ?? "–")
    : value.toFixed(digits ?? (ending === "mm" ? 2 : ending === "um" ? 0 : 1));
  return {
    text,
    unit: UNITS[ending] ?? unit,
    reason: reasons[prefix + name + ending],
    isKnown: value !== undefined,
  };
}

function tightest({ values }) {
  if (currentSheet().points.length > 1) return "The tightest place between your points";
  const artery = structures[values.stenosis_artery]?.title;
  return `The tightest lesion of all${artery ? `, in the ${artery}` : ""}`;
}

function figures(found) {
  const reasons = new Set();
  const cell = (tag, { text, unit, reason }, hasUnit) => {
    if (reason) reasons.add(reason);
    return element(
      tag,
      { title: reason ?? "" },
      text,
      hasUnit && !reason && element("small", {}, ` ${unit}`),
    );
  };
  const row = (figure, prefixes) => {
    const heading = element(
      "th",
      { scope: "row" },
      `${figure[0]} `,
      element("small", {}, read(found, figure).unit),
    );
    return element(
      "tr",
      {},
      heading,
      ...prefixes.map((prefix) => cell("td", read(found, figure, prefix))),
    );
  };
  const headline = (figure) =>
    element("div", {}, element("dt", {}, figure[0]), cell("dd", read(found, figure), true));
  const [kinds, isFundus] = [KINDS[found.modality], found.modality === "fundus"];
  const prefixes = Object.keys(kinds).map((kind) => (isFundus ? zone.value : "") + kind);
  const titles = Object.values(kinds).map((title) => element("th", { scope: "col" }, title));
  const head = element(
    "thead",
    {},
    element("tr", {}, element("th", {}, isFundus && zone), ...titles),
  );
  return [
    ...warningsOf(found).map((text) => element("p", { className: "small" }, text)),
    element("h3", {}, isFundus ? "In zone B" : tightest(found)),
    element("dl", { className: "headlines" }, ...HEADLINES[found.modality].map(headline)),
    found.lesions.length > 0 && element("h3", {}, "Lesions"),
    lesionList(currentSheet(), found),
    element("table", {}, head, ...TREE.map((figure) => row(figure, prefixes))),
    element("h3", {}, "In the whole field"),
    element(
      "table",
      {},
      ...WHOLE.filter((figure) => read(found, figure).isKnown).map((figure) => row(figure, [""])),
    ),
    ...[...reasons].map((reason) =>
      element("p", { className: "small" }, `– means that ${reason}.`),
    ),
  ];
}

function note({ measured, corrections, study }) {
  const widths = measured.isTheModels
    ? "the image"
    : "the mask, not the image, so do not compare them with the model’s own";
  const source =
    study.spacing && !study.givenSpacing ? ` Pixel size: ${study.spacing.source}.` : "";
  const names = new Intl.ListFormat("en-GB").format(
    [measured, ...corrections].map(({ name }) => `“${name}”`),
  );
  return `Of ${names}. Widths are read from ${widths}.${source}`;
}

$("spacing").onchange = (event) => {
  setSpacing(state.study, event.target.value.trim() || null);
  state.study.sheet.masks.forEach(retryFailures);
  changed({ error: null });
};

onChange(() => {
  const sheet = currentSheet();
  if (state.tab !== "measurements") return;
  const [found, spacing] = [measurementsOf(sheet), sheet?.study.spacing];
  if (document.activeElement !== $("spacing")) $("spacing").value = sheet?.study.givenSpacing ?? "";
  $("spacing").placeholder = spacing ? `${+spacing.row_mm.toPrecision(3)} mm` : "6um or 0.2mm";
  $("spacing").disabled = $("modality").disabled = !sheet || Boolean(sheet.study.row);
  $("measured-note").textContent = sheet?.own ? note(sheet) : "";
  const [isWaiting, hadFocus] = [
    !found && sheet?.own && isAwaited(sheet.measured),
    document.activeElement === zone,
  ];
  zone.value = state.zone;
  fill($("figures"), [found, isWaiting, zone.value], () =>
    found
      ? figures(found)
      : [isWaiting && element("p", { className: "small waiting" }, "Measuring…")],
  );
  for (const button of all("#lesions button"))
    button.ariaPressed = Number(button.value) === chosen(sheet).lesion?.lesion;
  if (hadFocus) zone.focus();
});
