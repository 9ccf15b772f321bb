// A question that must be answered before the page goes on.

import { $ } from "./dom.js";

/** Resolves to null if the user cancels, and else to what they made of the `text`, if one is given. */
export async function question(title, verb, text) {
  const [dialog, input] = [$("question"), $("question-input")];
  $("question-title").textContent = title;
  $("question-yes").textContent = verb;
  $("question-no").onclick = () => dialog.close();
  Object.assign(input, { hidden: text === undefined, value: text ?? "" });
  dialog.returnValue = "";
  dialog.showModal();
  if (input.hidden) $("question-no").focus();
  else input.select();
  await new Promise((resolve) => (dialog.onclose = resolve));
  return dialog.returnValue ? input.value.trim() : null;
}
