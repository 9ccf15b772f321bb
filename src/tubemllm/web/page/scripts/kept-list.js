// Keeps the work as it is made, and lists the images that have some.

import { forget } from "./api.js";
import { question } from "./dialog.js";
import { $, element } from "./dom.js";
import { allKept, claim, discard, hasWork, keep } from "./keeping.js";
import { action, changed, onChange, state } from "./state.js";
import { closeStudy, returnAfterReload, returnTo } from "./study.js";

const NOT_KEPT =
  "This browser cannot keep your work, as its storage is full or turned off. Download your masks.";

let [writing, hasFailed, count] = [0, false, 0];

async function write(study) {
  writing++;
  await keep(study).catch(() => {
    if (!hasWork(study)) return;
    if (!hasFailed) changed({ error: new Error(NOT_KEPT) });
    hasFailed = true;
  });
  writing--;
}

const discardKept = action(async ({ id, name, digest }) => {
  $("kept").hidePopover();
  const title = `Discard your masks and conversation of “${name}”?`;
  if ((await question(title, "Discard")) === null) return;
  if (state.study?.digest === digest) closeStudy();
  const release = await claim(digest);
  await discard(digest);
  release();
  forget(id);
  await list();
});

function row(record) {
  const onclick = () => {
    $("kept").hidePopover();
    if (record.digest !== state.study?.digest) returnTo(record);
  };
  const when = new Date(record.time).toLocaleString([], {
    dateStyle: "medium",
    timeStyle: "short",
  });
  const [name, ariaLabel] = [element("bdi", {}, record.name), `Discard ${record.name}`];
  return element(
    "div",
    {},
    element("button", { onclick }, name, element("small", {}, when)),
    element("button", { ariaLabel, onclick: () => discardKept(record) }, "Discard"),
  );
}

async function list() {
  const records = await allKept().catch(() => []);
  $("kept-list").replaceChildren(...records.sort((a, b) => b.time - a.time).map(row));
  count = records.length;
  changed();
}

export function startKeeping() {
  let listedFor;
  $("kept").onbeforetoggle = (event) => event.newState === "open" && list();
  addEventListener("beforeunload", (event) => (hasFailed || writing) && event.preventDefault());
  onChange(() => {
    const study = state.study;
    if (study && !state.isDrawing) write(study);
    if (listedFor !== study) list();
    listedFor = study;
    $("show-kept").hidden = !count && !(study && hasWork(study));
  });
  returnAfterReload();
  changed();
}
