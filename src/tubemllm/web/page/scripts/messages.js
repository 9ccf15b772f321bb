// The entries of the conversation.

import { $, element } from "./dom.js";
import { changed, onChange, state } from "./state.js";
import { showFrame } from "./study.js";

const log = $("messages");
const invitation = log.firstElementChild;
const scrollDown = () => (log.scrollTop = log.scrollHeight);

/** Shows the request, and then the parts that `reply` resolves to, or why it failed. */
export async function exchange(request, reply) {
  const entry = element(
    "div",
    { className: "reply" },
    element("small", { className: "waiting" }, "Looking…"),
  );
  invitation.remove();
  log.append(element("p", { className: "request", dir: "auto" }, request), entry);
  scrollDown();
  try {
    entry.replaceChildren(...(await reply()).filter(Boolean));
  } catch (error) {
    entry.classList.add("failed");
    entry.replaceChildren(error.message);
  }
  changed();
  queueMicrotask(scrollDown);
}

export function maskButton(text, mask, view) {
  const onclick = () => {
    const { sheet } = mask;
    if (sheet.masks.includes(mask)) sheet.shown = mask;
    if (sheet !== sheet.study.sheet) showFrame(sheet.frame);
    changed({ view: view ?? state.view, isMaskHidden: false });
  };
  return element("button", { onclick }, text);
}

export const choices = (...buttons) => element("div", { className: "choices" }, ...buttons);

let study;

onChange(() => {
  if (study !== state.study) log.replaceChildren(invitation);
  study = state.study;
});
