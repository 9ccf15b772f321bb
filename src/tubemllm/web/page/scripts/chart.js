// A profile's diameter against the distance along it.

const [LEFT, RIGHT, TOP, BOTTOM] = [58, 20, 6, 24];
const GAPS = "Shaded: no wall can be seen, so there is no diameter";

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

function ticks(last, most) {
  const power = 10 ** Math.floor(Math.log10(last / most));
  const step = power * [1, 2, 5, 10].find((multiple) => last / (multiple * power) <= most);
  return Array.from(
    { length: Math.floor(last / step) + 1 },
    (_, index) => +(index * step).toPrecision(3),
  );
}

/** The stretches without a diameter, each from the point before it to the one after. */
function gaps(diameters) {
  const marks = diameters.map((diameter) => (diameter === null ? "-" : "o")).join("");
  return [...marks.matchAll(/-+/g)].map(({ index, 0: run }) => [
    Math.max(0, index - 1),
    Math.min(diameters.length - 1, index + run.length),
  ]);
}

/** `size` is a pixel's, in `unit`. */
export function chart({ distances, diameters, reference }, lesion, { size, unit }, width, height) {
  const [longest, widest] = [
    Math.max(1, distances.at(-1)),
    1.12 * Math.max(1, ...diameters, ...reference),
  ];
  const x = (distance) => LEFT + (distance / longest) * (width - LEFT - RIGHT);
  const y = (diameter) => height - BOTTOM - (diameter / widest) * (height - TOP - BOTTOM);
  const step = (value, i, values) =>
    `${values[i - 1] == null ? "M" : "L"}${x(distances[i])} ${y(value)}`;
  const curve = (values) =>
    values.map((value, i) => (value === null ? "" : step(value, i, values))).join("");
  const top = y(lesion?.minimal_lumen_diameter_px ?? widest);
  const narrowest = lesion?.distance_px != null && `M${x(lesion.distance_px)} ${y(0)}V${top}`;
  return [
    ...gaps(diameters).map(([from, to]) => {
      const [left, right] = [x(distances[from]), x(distances[to])];
      return shape("rect", {
        class: "gap",
        x: left,
        y: TOP,
        width: right - left,
        height: y(0) - TOP,
      });
    }),
    ...ticks(widest * size, 4).flatMap((tick) => [
      shape("path", { class: "grid", d: `M${LEFT} ${y(tick / size)}H${width - RIGHT}` }),
      shape(
        "text",
        { x: LEFT - 8, y: y(tick / size) + 4, "text-anchor": "end" },
        tick ? `${tick} ${unit}` : "",
      ),
    ]),
    ...ticks(longest * size, 8).map((tick) =>
      shape(
        "text",
        { x: x(tick / size), y: height - 8, "text-anchor": "middle" },
        `${tick} ${unit}`,
      ),
    ),
    shape("path", { class: "reference", d: curve(reference) }),
    shape("path", { class: "diameter", d: curve(diameters) }),
    diameters.includes(null) &&
      shape("text", { x: width - RIGHT - 4, y: y(0) - 5, "text-anchor": "end" }, GAPS),
    narrowest && shape("path", { class: "narrowest", d: narrowest }),
  ];
}
