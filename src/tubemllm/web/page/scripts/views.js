// The ways to show a mask. `look` gives any of these, or nothing while its facts are awaited:
//   layer: each pixel's label, the labels' colours, and centrelines to colour the mask along
//   mark: draws over the layer;  legend: rows of colour, text and shape;  isGrey: of the picture

import { structures } from "./api.js";
import { BLUE, CYAN, GREEN, GREY, ORANGE, PINK, VERMILION, WHITE, YELLOW } from "./colours.js";
import { counted } from "./dom.js";
import { faultsOf, measurementsOf, regionsOf } from "./facts.js";
import { landmarksOf, markLandmarks } from "./landmarks.js";
import { state } from "./state.js";

const CLEAR = "#00000000";
const SHADES = [CLEAR, BLUE, YELLOW, WHITE, VERMILION, CYAN]; // loops' labels follow these
const FILLINGS = [BLUE, ORANGE, GREEN, PINK, YELLOW].map((colour) => `${colour}b0`);
const LOOPS = [CLEAR, ...SHADES.slice(1).fill(WHITE), ...FILLINGS];
const CHANGES = [CLEAR, YELLOW, WHITE, BLUE]; // in neither, this mask, its parent, both
const KINDS = { artery: ORANGE, vein: BLUE };
const TRUNKS = Object.fromEntries(
  Object.entries(structures).map(([name, { colour }]) => [name, colour]),
);
const PLAIN = [CLEAR, CYAN];
const UNCLASSED = [CLEAR, WHITE];
const SMALLEST_SEEN = 60; // screen pixels of a loop's area; a smaller one is ringed

const plain = (mask, colours = PLAIN) => ({ labels: mask.pixels, colours });
const isRetina = ({ sheet }) => sheet.modality === "fundus" && sheet.isGradable;

export const VIEWS = {
  mask: { title: "Mask", key: 1, suits: () => true, look: () => ({}) },

  components: {
    title: "Components",
    key: 2,
    suits: () => true,
    look(mask) {
      const found = regionsOf(mask);
      if (!found) return;
      const others = found.components - 1;
      const legend = [
        [BLUE, others > 0 ? "The largest component" : counted(found.components, "component")],
      ];
      if (others > 0) legend.push([YELLOW, `${counted(others, "other")}, in changing colours`]);
      return { layer: { labels: found.labels, colours: SHADES }, legend, isGrey: true };
    },
  },

  loops: {
    title: "Loops",
    key: 3,
    suits: () => true,
    look(mask) {
      const found = regionsOf(mask);
      if (!found) return;
      return {
        layer: { labels: found.labels, colours: LOOPS },
        isGrey: true,
        legend: [
          [BLUE, `${counted(found.loops, "loop")}, filled in changing colours`],
          [YELLOW, "Too small to see at this zoom", "ring"],
        ],
        mark(marks) {
          for (const [x, y, area] of found.loop_places) {
            if (area * marks.scale ** 2 < SMALLEST_SEEN) marks.ring([x, y], YELLOW, 7);
          }
        },
      };
    },
  },

  kinds: {
    title: "Arteries and veins",
    key: 4,
    suits: (mask) => isRetina(mask) && mask.structure === "vessels",
    look({ sheet }) {
      const found = measurementsOf(sheet);
      if (!found) return;
      return {
        layer: {
          ...plain(sheet.measured, UNCLASSED),
          lines: found.centrelines,
          lineColours: KINDS,
        },
        isGrey: true,
        legend: [
          [KINDS.artery, "Artery"],
          [KINDS.vein, "Vein"],
          [WHITE, "Shared or doubtful"],
        ],
      };
    },
  },

  names: {
    title: "Arteries by name",
    key: 4,
    suits: ({ sheet, structure }) =>
      sheet.modality === "xray" && sheet.isGradable && structure === "vessels",
    look({ sheet }) {
      const found = measurementsOf(sheet);
      if (!found) return;
      const named = found.profiles.filter(({ artery }) => artery);
      found.namedLines ??= named.map(({ artery, points, diameters }) => ({
        kind: artery,
        calibre: Math.max(...diameters),
        points,
      }));
      const records = [...new Set(named.map(({ artery }) => structures[artery]))];
      const rest = named.length ? "Side branch, or not sure" : "No artery could be named";
      return {
        layer: {
          ...plain(sheet.measured, UNCLASSED),
          lines: found.namedLines,
          lineColours: TRUNKS,
        },
        legend: [...records.map(({ colour, title }) => [colour, title]), [WHITE, rest]],
        mark(marks) {
          for (const { artery, points } of named) {
            const { title, colour } = structures[artery];
            marks.label(points[(3 * points.length) >> 2], title, colour, 0, 16);
          }
        },
      };
    },
  },

  zones: {
    title: "Disc and zones",
    key: 5,
    suits: isRetina,
    look({ sheet }) {
      const { disc, fovea, zones = {} } = landmarksOf(sheet);
      if (!sheet.landmarks) return;
      const describe = ([name, [from, to]]) => [
        WHITE,
        `Zone ${name}: ${from} to ${to} disc radii`,
        "ring",
      ];
      return {
        isGrey: true,
        legend: [
          disc
            ? [YELLOW, "Optic disc: drag its middle or its rim", "ring"]
            : [GREY, "No optic disc was found"],
          fovea ? [GREEN, "Fovea: drag it", "ring"] : [GREY, "No fovea was found"],
          ...(disc ? Object.entries(zones).map(describe) : []),
        ],
        mark: (marks) => markLandmarks(marks, sheet),
      };
    },
  },

  bridges: {
    title: "Reconnected",
    key: 6,
    suits: (mask) => Boolean(mask.drawing),
    look: ({ drawing: { bridges } }) => ({
      isGrey: true,
      legend: [[YELLOW, `${counted(bridges.length, "gap")} reconnected`, "ring"]],
      mark: (marks) => bridges.forEach((point) => marks.ring(point, YELLOW)),
    }),
  },

  faults: {
    title: "Breaks",
    key: 7,
    suits: (mask) =>
      mask.origin !== "model" && mask.structure === "vessels" && mask.sheet.isGradable,
    look(mask) {
      const found = faultsOf(mask);
      if (!found) return;
      return {
        isGrey: true,
        legend: [
          [
            YELLOW,
            `${counted(found.breaks.length, "break")}, where the model’s vessel runs on`,
            "ring",
          ],
          [
            PINK,
            `${counted(found.false_bridges.length, "join")} that the model does not see`,
            "square",
          ],
        ],
        mark(marks) {
          for (const point of found.false_bridges) marks.square(point, PINK);
          for (const point of found.breaks) marks.ring(point, YELLOW);
        },
      };
    },
  },

  changes: {
    title: "Changes",
    key: 8,
    suits: (mask) => Boolean(mask.parent),
    look: (mask) => ({
      layer: { labels: mask.pixels, before: mask.parent.pixels, colours: CHANGES },
      isGrey: true,
      legend: [
        [YELLOW, "Added"],
        [WHITE, "Removed"],
        [BLUE, "Kept"],
      ],
    }),
  },
};

/** The chosen view returns when a mask that it suits is shown again. */
export const viewOf = (mask) => (VIEWS[state.view].suits(mask) ? state.view : "mask");

export const lookOf = (mask) => ({
  layer: plain(mask),
  legend: [],
  ...VIEWS[viewOf(mask)].look(mask),
});
