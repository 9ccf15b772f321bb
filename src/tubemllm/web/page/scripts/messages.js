// The entries of the conversation. They are plain data, so that they can be kept.

import { $, element } from "./dom.js";
import { changed, onChange, state } from "./state.js";
import { showFrame } from "./study.js";

const log = $("messages");
const invitation = log.firstElementChild;

/** Adds the request, and then the texts, caption and stages of its `reply`, or why that failed. */
export async function exchange(study, request, reply) {
  const place = study.messages.push({ request }) - 1;
  changed();
  const result = await reply().catch((error) => ({ texts: [error.message], hasFailed: true }));
  study.messages[place] = { request, ...result };
  changed();
}

/** A button that shows a mask in a view. */
export function stage(text, { id, sheet }, view = "mask") {
  return { text, id, frame: sheet.frame, view };
}

function stageButton({ text, id, frame, view }) {
  const onclick = () => {
    const sheet = state.study.sheets.get(frame);
    const mask = sheet?.masks.find((each) => each.id === id);
    if (!mask) return changed({ error: new Error("That mask is not in the list any more.") });
    sheet.show(mask);
    showFrame(frame);
    changed({ view, isMaskHidden: false });
  };
  return element("button", { onclick }, text);
}

function entry({ request, texts, caption, stages, hasFailed }) {
  const parts = [
    ...(texts?.map((text) => element("p", {}, text)) ?? []),
    !texts && element("small", { className: "waiting" }, "Looking…"),
    caption && element("small", {}, caption),
    stages?.length && element("div", { className: "choices" }, ...stages.map(stageButton)),
  ];
  return element(
    "div",
    { className: "exchange" },
    element("p", { className: "request", dir: "auto" }, request),
    element("div", { className: hasFailed ? "reply failed" : "reply" }, ...parts),
  );
}

let shown = [];

// Only new entries are replaced, so that a screen reader does not read the others again.
onChange(() => {
  const messages = state.study?.messages ?? [];
  if (!messages.length) log.replaceChildren(invitation);
  else if (messages[0].request !== shown[0]?.request || messages.length < shown.length) {
    log.replaceChildren();
    shown = [];
  }
  messages.forEach((message, place) => {
    if (message === shown[place]) return;
    if (log.children[place]) log.children[place].replaceWith(entry(message));
    else log.append(entry(message));
    queueMicrotask(() => (log.scrollTop = log.scrollHeight));
  });
  shown = [...messages];
});
