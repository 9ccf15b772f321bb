// Strings become text nodes here, and nothing in the page is ever parsed as HTML.

export const $ = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child));
  return made;
}

const drawnFrom = new WeakMap();

/** Rebuilds a part only if its inputs have changed, so that it keeps focus and is not read again. */
export function fill(parent, inputs, build) {
  const last = drawnFrom.get(parent);
  if (last && isSame(last, inputs)) return;
  drawnFrom.set(parent, inputs);
  parent.replaceChildren(...build().filter((child) => child));
}

export const isSame = (a, b) => a.length === b.length && a.every((item, i) => item === b[i]);
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
